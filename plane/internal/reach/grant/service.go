package grant

import (
	"context"

	"google.golang.org/grpc"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves ReachService.
func (g *Grants) Register(s *grpc.Server) { squadv1.RegisterReachServiceServer(s, service{grants: g}) }

type service struct {
	squadv1.UnimplementedReachServiceServer
	grants *Grants
}

// whom leaves an empty name empty, for every agent.
func (s service) whom(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	return s.grants.Agents.Resolve(name)
}

func (s service) messages(list []*Grant) []*squadv1.Grant {
	out := make([]*squadv1.Grant, len(list))
	for i, g := range list {
		out[i] = &squadv1.Grant{Name: g.Name, Settings: g.settings(), Summary: g.Summary(), Problem: s.grants.problem(g)}
	}
	return out
}

func (s service) ListGrants(_ context.Context, req *squadv1.ListGrantsRequest) (*squadv1.ListGrantsResponse, error) {
	agent, err := s.whom(req.GetAgent())
	list := s.grants.all()
	if agent != "" {
		list = s.grants.held(agent)
	}
	return &squadv1.ListGrantsResponse{Grants: s.messages(list), Presets: presetNames()}, err
}

func (s service) OpenGrant(_ context.Context, req *squadv1.OpenGrantRequest) (*squadv1.OpenGrantResponse, error) {
	agent, err := s.whom(req.GetAgent())
	if err != nil {
		return nil, err
	}
	opened, err := s.grants.Open(Opening{Agent: agent, Target: req.GetTarget(), ReadOnly: req.GetReadOnly(), Private: req.GetPrivate()})
	return &squadv1.OpenGrantResponse{Grants: s.messages(opened)}, err
}

func (s service) CloseGrant(_ context.Context, req *squadv1.CloseGrantRequest) (*squadv1.CloseGrantResponse, error) {
	agent, err := s.whom(req.GetAgent())
	if err != nil {
		return nil, err
	}
	names, err := s.grants.Close(agent, req.GetTarget())
	return &squadv1.CloseGrantResponse{Names: names}, err
}
