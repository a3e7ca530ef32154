package mcp

import (
	"context"
	"strings"

	"google.golang.org/grpc"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves McpService.
func (s *Shelf) Register(g *grpc.Server) { squadv1.RegisterMcpServiceServer(g, service{shelf: s}) }

type service struct {
	squadv1.UnimplementedMcpServiceServer
	shelf *Shelf
}

// optional resolves the name of an agent that need not be given.
func (s service) optional(agent string) (string, error) {
	if agent == "" {
		return "", nil
	}
	return s.shelf.Agents.Resolve(agent)
}

func (s service) ListMcpServers(_ context.Context, req *squadv1.ListMcpServersRequest) (*squadv1.ListMcpServersResponse, error) {
	agent, err := s.optional(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.ListMcpServersResponse{Servers: s.shelf.list(agent)}, nil
}

func (s service) CheckMcpServer(ctx context.Context, req *squadv1.CheckMcpServerRequest) (*squadv1.CheckMcpServerResponse, error) {
	agent, err := s.optional(req.GetAgent())
	if err != nil {
		return nil, err
	}
	server, err := s.shelf.check(ctx, agent, req.GetName())
	return &squadv1.CheckMcpServerResponse{Server: server}, err
}

func (s service) AddMcpServer(ctx context.Context, req *squadv1.AddMcpServerRequest) (*squadv1.AddMcpServerResponse, error) {
	agent, err := s.optional(req.GetAgent())
	if err != nil {
		return nil, err
	}
	name := strings.ToLower(strings.TrimSpace(req.GetName()))
	resp := &squadv1.AddMcpServerResponse{}
	if resp.Notes, err = s.shelf.shelve(map[string]*squadv1.McpServerSettings{name: req.GetSettings()}, agent, req.GetReplace()); err != nil {
		return nil, err
	}
	resp.Server, err = s.shelf.inspect(ctx, agent, name)
	return resp, err
}

func (s service) ImportMcpServers(_ context.Context, req *squadv1.ImportMcpServersRequest) (*squadv1.ImportMcpServersResponse, error) {
	agent, err := s.optional(req.GetAgent())
	if err != nil {
		return nil, err
	}
	names, notes, err := s.shelf.importFile(req.GetJson(), agent, req.GetReplace())
	return &squadv1.ImportMcpServersResponse{Names: names, Notes: notes}, err
}

func (s service) HoldMcpServer(ctx context.Context, req *squadv1.HoldMcpServerRequest) (*squadv1.HoldMcpServerResponse, error) {
	agent, err := s.shelf.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	server, err := s.shelf.take(ctx, agent, req.GetName())
	return &squadv1.HoldMcpServerResponse{Server: server}, err
}

func (s service) DropMcpServer(_ context.Context, req *squadv1.DropMcpServerRequest) (*squadv1.DropMcpServerResponse, error) {
	agent, err := s.shelf.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.DropMcpServerResponse{}, s.shelf.drop(agent, req.GetName())
}

func (s service) ForgetMcpServer(_ context.Context, req *squadv1.ForgetMcpServerRequest) (*squadv1.ForgetMcpServerResponse, error) {
	return &squadv1.ForgetMcpServerResponse{}, s.shelf.forget(req.GetName())
}

func (s service) StartMcpLogin(ctx context.Context, req *squadv1.StartMcpLoginRequest) (*squadv1.StartMcpLoginResponse, error) {
	page, err := s.shelf.startLogin(ctx, "", req.GetName())
	return &squadv1.StartMcpLoginResponse{Login: page}, err
}

func (s service) FinishMcpLogin(ctx context.Context, req *squadv1.FinishMcpLoginRequest) (*squadv1.FinishMcpLoginResponse, error) {
	server, err := s.shelf.finishLogin(ctx, req.GetCallbackUrl())
	return &squadv1.FinishMcpLoginResponse{Server: server}, err
}

func (s service) WatchMcpLogins(_ *squadv1.WatchMcpLoginsRequest, stream grpc.ServerStreamingServer[squadv1.WatchMcpLoginsResponse]) error {
	return s.shelf.loginsChanged.Each(stream.Context(), func() error {
		return stream.Send(&squadv1.WatchMcpLoginsResponse{Logins: s.shelf.pendingLogins()})
	})
}

func (s service) LogoutMcpServer(_ context.Context, req *squadv1.LogoutMcpServerRequest) (*squadv1.LogoutMcpServerResponse, error) {
	return &squadv1.LogoutMcpServerResponse{}, s.shelf.logout(req.GetName())
}
