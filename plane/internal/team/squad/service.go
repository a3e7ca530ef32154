package squad

import (
	"context"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func (m *manager) StartSquad(ctx context.Context, req *squadv1.StartSquadRequest) (*squadv1.StartSquadResponse, error) {
	err := m.start(ctx, req.GetAgent(), req.GetRepo(), req.GetBase())
	return &squadv1.StartSquadResponse{Squad: m.Agents.Get(req.GetAgent()).GetSquad()}, err
}

func (m *manager) NextRound(ctx context.Context, req *squadv1.NextRoundRequest) (*squadv1.NextRoundResponse, error) {
	said, err := m.endRound(ctx, req.GetAgent())
	return &squadv1.NextRoundResponse{Summary: said}, err
}

func (m *manager) SyncSquad(ctx context.Context, req *squadv1.SyncSquadRequest) (*squadv1.SyncSquadResponse, error) {
	said, err := m.syncPull(ctx, req.GetAgent())
	return &squadv1.SyncSquadResponse{Summary: said}, err
}

func (m *manager) StopSquad(ctx context.Context, req *squadv1.StopSquadRequest) (*squadv1.StopSquadResponse, error) {
	return &squadv1.StopSquadResponse{}, m.stopAll(ctx, req.GetAgent())
}

func (m *manager) DismissWorker(ctx context.Context, req *squadv1.DismissWorkerRequest) (*squadv1.DismissWorkerResponse, error) {
	said, err := m.dismissByName(ctx, req.GetAgent(), req.GetWorker())
	return &squadv1.DismissWorkerResponse{Summary: said}, err
}

func (m *manager) EndSquad(ctx context.Context, req *squadv1.EndSquadRequest) (*squadv1.EndSquadResponse, error) {
	return &squadv1.EndSquadResponse{}, m.end(ctx, req.GetAgent())
}
