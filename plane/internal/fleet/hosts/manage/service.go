package manage

import (
	"context"

	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// named returns the hosts that the operator names, or all of them.
func (m *manager) named(names []string) ([]string, error) {
	if len(names) == 0 {
		names = m.Hosts.Given(hosts.Operator)
	}
	return m.Hosts.Resolve(hosts.Operator, names...)
}

// ListHosts implements HostService.
func (m *manager) ListHosts(context.Context, *squadv1.ListHostsRequest) (*squadv1.ListHostsResponse, error) {
	return &squadv1.ListHostsResponse{Hosts: m.Hosts.Views(m.Hosts.Given(hosts.Operator))}, nil
}

// CheckHosts implements HostService.
func (m *manager) CheckHosts(ctx context.Context, req *squadv1.CheckHostsRequest) (*squadv1.CheckHostsResponse, error) {
	hostNames, err := m.named(req.GetNames())
	return &squadv1.CheckHostsResponse{Hosts: m.check(ctx, hosts.By(hosts.Operator), hostNames)}, err
}

// AddHost implements HostService.
func (m *manager) AddHost(ctx context.Context, req *squadv1.AddHostRequest) (*squadv1.AddHostResponse, error) {
	name := tidy(req.GetName())
	if err := m.Settings.Update(add(name, req.GetSettings(), req.GetGroups(), req.GetAgent(), req.GetReplace())); err != nil {
		return nil, err
	}
	return &squadv1.AddHostResponse{Host: m.check(ctx, hosts.By(hosts.Operator), []string{name})[0]}, nil
}

// ImportHosts implements HostService.
func (m *manager) ImportHosts(ctx context.Context, req *squadv1.ImportHostsRequest) (*squadv1.ImportHostsResponse, error) {
	if req.Toml == nil {
		return m.importAliases(ctx, req.GetAgent())
	}
	return m.importFile(req.GetToml(), req.GetAgent())
}

// TrustHostKeys implements HostService.
func (m *manager) TrustHostKeys(ctx context.Context, req *squadv1.TrustHostKeysRequest) (*squadv1.TrustHostKeysResponse, error) {
	hostNames, err := m.Hosts.Trust(req.GetKeys())
	return &squadv1.TrustHostKeysResponse{Hosts: m.check(ctx, hosts.By(hosts.Operator), hostNames)}, err
}

func (m *manager) hand(agent, name string, how func(agent string, names ...string) edit) error {
	agent, err := m.Agents.Resolve(agent)
	if err != nil {
		return err
	}
	return m.Settings.Update(how(agent, tidy(name)))
}

// GiveHost implements HostService.
func (m *manager) GiveHost(_ context.Context, req *squadv1.GiveHostRequest) (*squadv1.GiveHostResponse, error) {
	return &squadv1.GiveHostResponse{}, m.hand(req.GetAgent(), req.GetName(), give)
}

// TakeHost implements HostService.
func (m *manager) TakeHost(_ context.Context, req *squadv1.TakeHostRequest) (*squadv1.TakeHostResponse, error) {
	return &squadv1.TakeHostResponse{}, m.hand(req.GetAgent(), req.GetName(), take)
}

// RemoveHost implements HostService.
func (m *manager) RemoveHost(_ context.Context, req *squadv1.RemoveHostRequest) (*squadv1.RemoveHostResponse, error) {
	return &squadv1.RemoveHostResponse{}, m.Settings.Update(remove(tidy(req.GetName())))
}
