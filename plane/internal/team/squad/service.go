package squad

import (
	"context"

	"google.golang.org/grpc"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves SquadService.
func (c *Crew) Register(g *grpc.Server) { squadv1.RegisterSquadServiceServer(g, service{crew: c}) }

type service struct {
	squadv1.UnimplementedSquadServiceServer
	crew *Crew
}

// at calls fn for the agent that a request names.
func (s service) at(agent string, fn func(lead string) error) error {
	lead, err := s.crew.Agents.Resolve(agent)
	if err != nil {
		return err
	}
	return fn(lead)
}

func (s service) StartSquad(ctx context.Context, req *squadv1.StartSquadRequest) (*squadv1.StartSquadResponse, error) {
	resp := &squadv1.StartSquadResponse{}
	return resp, s.at(req.GetAgent(), func(lead string) error {
		err := s.crew.Start(ctx, lead, req.GetRepo(), req.GetBase())
		resp.Squad = s.crew.Agents.Get(lead).GetSquad()
		return err
	})
}

func (s service) NextRound(ctx context.Context, req *squadv1.NextRoundRequest) (*squadv1.NextRoundResponse, error) {
	resp := &squadv1.NextRoundResponse{}
	return resp, s.at(req.GetAgent(), func(lead string) (err error) {
		resp.Summary, err = s.crew.NextRound(ctx, lead)
		return err
	})
}

func (s service) SyncSquad(ctx context.Context, req *squadv1.SyncSquadRequest) (*squadv1.SyncSquadResponse, error) {
	resp := &squadv1.SyncSquadResponse{}
	return resp, s.at(req.GetAgent(), func(lead string) (err error) {
		resp.Summary, err = s.crew.Sync(ctx, lead)
		return err
	})
}

func (s service) StopSquad(ctx context.Context, req *squadv1.StopSquadRequest) (*squadv1.StopSquadResponse, error) {
	return &squadv1.StopSquadResponse{}, s.at(req.GetAgent(), func(lead string) error { return s.crew.Stop(ctx, lead) })
}

func (s service) DismissWorker(ctx context.Context, req *squadv1.DismissWorkerRequest) (*squadv1.DismissWorkerResponse, error) {
	resp := &squadv1.DismissWorkerResponse{}
	return resp, s.at(req.GetAgent(), func(lead string) (err error) {
		resp.Summary, err = s.crew.Dismiss(ctx, lead, req.GetWorker())
		return err
	})
}

func (s service) EndSquad(ctx context.Context, req *squadv1.EndSquadRequest) (*squadv1.EndSquadResponse, error) {
	return &squadv1.EndSquadResponse{}, s.at(req.GetAgent(), func(lead string) error { return s.crew.End(ctx, lead) })
}
