package manage

import (
	"context"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves HostService.
func (m *Manager) Register(g *grpc.Server) { squadv1.RegisterHostServiceServer(g, m) }

// anyAgent resolves the name of an agent that may be left out.
func (m *Manager) anyAgent(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	return m.Agents.Resolve(name)
}

// named returns the hosts that the operator names, or all of them.
func (m *Manager) named(names []string) ([]string, error) {
	if len(names) == 0 {
		names = m.Hosts.Given(hosts.Operator)
	}
	return m.Hosts.Resolve(hosts.Operator, names...)
}

// ListHosts implements HostService.
func (m *Manager) ListHosts(context.Context, *squadv1.ListHostsRequest) (*squadv1.ListHostsResponse, error) {
	return &squadv1.ListHostsResponse{Hosts: m.Hosts.Views(m.Hosts.Given(hosts.Operator))}, nil
}

// CheckHosts implements HostService.
func (m *Manager) CheckHosts(ctx context.Context, req *squadv1.CheckHostsRequest) (*squadv1.CheckHostsResponse, error) {
	hostNames, err := m.named(req.GetNames())
	return &squadv1.CheckHostsResponse{Hosts: m.check(ctx, hosts.ByOperator(), hostNames)}, err
}

// AddHost implements HostService.
func (m *Manager) AddHost(ctx context.Context, req *squadv1.AddHostRequest) (*squadv1.AddHostResponse, error) {
	agent, err := m.anyAgent(req.GetAgent())
	if err != nil {
		return nil, err
	}
	name := tidy(req.GetName())
	if err := m.Settings.Update(add(name, req.GetSettings(), req.GetGroups(), agent, req.GetReplace())); err != nil {
		return nil, err
	}
	return &squadv1.AddHostResponse{Host: m.check(ctx, hosts.ByOperator(), []string{name})[0]}, nil
}

// ImportHosts implements HostService.
func (m *Manager) ImportHosts(ctx context.Context, req *squadv1.ImportHostsRequest) (*squadv1.ImportHostsResponse, error) {
	agent, err := m.anyAgent(req.GetAgent())
	if err != nil {
		return nil, err
	}
	if req.Toml == nil {
		return m.importAliases(ctx, agent)
	}
	return m.importFile(req.GetToml(), agent)
}

// TrustHostKeys implements HostService.
func (m *Manager) TrustHostKeys(ctx context.Context, req *squadv1.TrustHostKeysRequest) (*squadv1.TrustHostKeysResponse, error) {
	hostNames, err := m.Hosts.Trust(req.GetKeys())
	return &squadv1.TrustHostKeysResponse{Hosts: m.check(ctx, hosts.ByOperator(), hostNames)}, err
}

func (m *Manager) hand(agent, name string, how func(agent string, names ...string) edit) error {
	agent, err := m.Agents.Resolve(agent)
	if err != nil {
		return err
	}
	return m.Settings.Update(how(agent, tidy(name)))
}

// GiveHost implements HostService.
func (m *Manager) GiveHost(_ context.Context, req *squadv1.GiveHostRequest) (*squadv1.GiveHostResponse, error) {
	return &squadv1.GiveHostResponse{}, m.hand(req.GetAgent(), req.GetName(), give)
}

// TakeHost implements HostService.
func (m *Manager) TakeHost(_ context.Context, req *squadv1.TakeHostRequest) (*squadv1.TakeHostResponse, error) {
	return &squadv1.TakeHostResponse{}, m.hand(req.GetAgent(), req.GetName(), take)
}

// RemoveHost implements HostService.
func (m *Manager) RemoveHost(_ context.Context, req *squadv1.RemoveHostRequest) (*squadv1.RemoveHostResponse, error) {
	return &squadv1.RemoveHostResponse{}, m.Settings.Update(remove(tidy(req.GetName())))
}
