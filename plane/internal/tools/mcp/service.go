package mcp

import (
	"context"
	"strings"

	"google.golang.org/grpc"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func (s *shelf) ListMcpServers(_ context.Context, req *squadv1.ListMcpServersRequest) (*squadv1.ListMcpServersResponse, error) {
	return &squadv1.ListMcpServersResponse{Servers: s.list(req.GetAgent())}, nil
}

func (s *shelf) CheckMcpServer(ctx context.Context, req *squadv1.CheckMcpServerRequest) (*squadv1.CheckMcpServerResponse, error) {
	server, err := s.check(ctx, req.GetAgent(), req.GetName())
	return &squadv1.CheckMcpServerResponse{Server: server}, err
}

func (s *shelf) AddMcpServer(ctx context.Context, req *squadv1.AddMcpServerRequest) (*squadv1.AddMcpServerResponse, error) {
	name := strings.ToLower(strings.TrimSpace(req.GetName()))
	notes, err := s.shelve(map[string]*squadv1.McpServerSettings{name: req.GetSettings()}, req.GetAgent(), req.GetReplace())
	if err != nil {
		return nil, err
	}
	server, err := s.inspect(ctx, req.GetAgent(), name)
	return &squadv1.AddMcpServerResponse{Server: server, Notes: notes}, err
}

func (s *shelf) ImportMcpServers(_ context.Context, req *squadv1.ImportMcpServersRequest) (*squadv1.ImportMcpServersResponse, error) {
	names, notes, err := s.importFile(req.GetJson(), req.GetAgent(), req.GetReplace())
	return &squadv1.ImportMcpServersResponse{Names: names, Notes: notes}, err
}

func (s *shelf) HoldMcpServer(ctx context.Context, req *squadv1.HoldMcpServerRequest) (*squadv1.HoldMcpServerResponse, error) {
	agent, err := s.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	server, err := s.take(ctx, agent, req.GetName())
	return &squadv1.HoldMcpServerResponse{Server: server}, err
}

func (s *shelf) DropMcpServer(_ context.Context, req *squadv1.DropMcpServerRequest) (*squadv1.DropMcpServerResponse, error) {
	agent, err := s.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.DropMcpServerResponse{}, s.drop(agent, req.GetName())
}

func (s *shelf) ForgetMcpServer(_ context.Context, req *squadv1.ForgetMcpServerRequest) (*squadv1.ForgetMcpServerResponse, error) {
	return &squadv1.ForgetMcpServerResponse{}, s.forget(req.GetName())
}

func (s *shelf) StartMcpLogin(ctx context.Context, req *squadv1.StartMcpLoginRequest) (*squadv1.StartMcpLoginResponse, error) {
	page, err := s.startLogin(ctx, "", req.GetName())
	return &squadv1.StartMcpLoginResponse{Login: page}, err
}

func (s *shelf) FinishMcpLogin(ctx context.Context, req *squadv1.FinishMcpLoginRequest) (*squadv1.FinishMcpLoginResponse, error) {
	server, err := s.finishLogin(ctx, req.GetCallbackUrl())
	return &squadv1.FinishMcpLoginResponse{Server: server}, err
}

func (s *shelf) WatchMcpLogins(_ *squadv1.WatchMcpLoginsRequest, stream grpc.ServerStreamingServer[squadv1.WatchMcpLoginsResponse]) error {
	return s.loginsChanged.Each(stream.Context(), func() error {
		return stream.Send(&squadv1.WatchMcpLoginsResponse{Logins: s.pendingLogins()})
	})
}

func (s *shelf) LogoutMcpServer(_ context.Context, req *squadv1.LogoutMcpServerRequest) (*squadv1.LogoutMcpServerResponse, error) {
	return &squadv1.LogoutMcpServerResponse{}, s.logout(req.GetName())
}
