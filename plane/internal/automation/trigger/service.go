package trigger

import (
	"context"

	"google.golang.org/grpc"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves TriggerService.
func (ts *Triggers) Register(g *grpc.Server) {
	squadv1.RegisterTriggerServiceServer(g, service{ts: ts})
}

type service struct {
	squadv1.UnimplementedTriggerServiceServer
	ts *Triggers
}

func (s service) SaveTrigger(_ context.Context, req *squadv1.SaveTriggerRequest) (*squadv1.SaveTriggerResponse, error) {
	t, warnings, err := s.ts.Save(req.GetTrigger())
	return &squadv1.SaveTriggerResponse{Trigger: t, Warnings: warnings}, err
}

func (s service) ListTriggers(_ context.Context, req *squadv1.ListTriggersRequest) (*squadv1.ListTriggersResponse, error) {
	name, err := s.ts.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	all, err := s.ts.List(name)
	return &squadv1.ListTriggersResponse{Triggers: all}, err
}

func (s service) PauseTrigger(_ context.Context, req *squadv1.PauseTriggerRequest) (*squadv1.PauseTriggerResponse, error) {
	name, err := s.ts.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.PauseTriggerResponse{}, s.ts.Pause(name, req.GetName(), req.GetPaused())
}

func (s service) DeleteTrigger(_ context.Context, req *squadv1.DeleteTriggerRequest) (*squadv1.DeleteTriggerResponse, error) {
	name, err := s.ts.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.DeleteTriggerResponse{}, s.ts.Delete(name, req.GetName())
}
