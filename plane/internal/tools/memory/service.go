package memory

import (
	"context"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/paging"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves MemoryService.
func (m *Memory) Register(g *grpc.Server) { squadv1.RegisterMemoryServiceServer(g, service{m: m}) }

type service struct {
	squadv1.UnimplementedMemoryServiceServer
	m *Memory
}

func (s service) ListNotes(_ context.Context, req *squadv1.ListNotesRequest) (*squadv1.ListNotesResponse, error) {
	name, err := s.m.agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	if req.GetPinned() {
		list, err := s.m.Pinned(name)
		return &squadv1.ListNotesResponse{Notes: list}, err
	}
	before, err := paging.Position(req.GetPageToken())
	if err != nil {
		return nil, err
	}
	list, more, err := s.m.List(name, before, paging.Size(req.GetPageSize(), 200))
	resp := &squadv1.ListNotesResponse{Notes: list}
	if more {
		resp.NextPageToken = paging.Token(list[len(list)-1].GetId())
	}
	return resp, err
}

func (s service) SearchNotes(_ context.Context, req *squadv1.SearchNotesRequest) (*squadv1.SearchNotesResponse, error) {
	name, err := s.m.agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	list, err := s.m.Search(name, req.GetQuery(), req.GetLimit())
	return &squadv1.SearchNotesResponse{Notes: list}, err
}

func (s service) AddNote(_ context.Context, req *squadv1.AddNoteRequest) (*squadv1.AddNoteResponse, error) {
	name, err := s.m.agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	note, err := s.m.Add(name, req.GetText(), req.GetPinned())
	return &squadv1.AddNoteResponse{Note: note}, err
}

func (s service) PinNotes(_ context.Context, req *squadv1.PinNotesRequest) (*squadv1.PinNotesResponse, error) {
	name, err := s.m.agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.PinNotesResponse{}, s.m.Pin(name, req.GetIds(), req.GetPinned())
}

func (s service) ForgetNotes(_ context.Context, req *squadv1.ForgetNotesRequest) (*squadv1.ForgetNotesResponse, error) {
	name, err := s.m.agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.ForgetNotesResponse{}, s.m.Forget(name, req.GetIds())
}
