package memory

import (
	"context"

	"github.com/squadplane/squad/plane/internal/base/paging"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func (m *memory) ListNotes(_ context.Context, req *squadv1.ListNotesRequest) (*squadv1.ListNotesResponse, error) {
	if req.GetPinned() {
		list, err := m.pinned(req.GetAgent())
		return &squadv1.ListNotesResponse{Notes: list}, err
	}
	before, err := paging.Position(req.GetPageToken())
	if err != nil {
		return nil, err
	}
	list, more, err := m.list(req.GetAgent(), before, paging.Size(req.GetPageSize(), 200))
	resp := &squadv1.ListNotesResponse{Notes: list}
	if more {
		resp.NextPageToken = paging.Token(list[len(list)-1].GetId())
	}
	return resp, err
}

func (m *memory) SearchNotes(_ context.Context, req *squadv1.SearchNotesRequest) (*squadv1.SearchNotesResponse, error) {
	list, err := m.search(req.GetAgent(), req.GetQuery(), req.GetLimit())
	return &squadv1.SearchNotesResponse{Notes: list}, err
}

func (m *memory) AddNote(_ context.Context, req *squadv1.AddNoteRequest) (*squadv1.AddNoteResponse, error) {
	note, err := m.add(req.GetAgent(), req.GetText(), req.GetPinned())
	return &squadv1.AddNoteResponse{Note: note}, err
}

func (m *memory) PinNotes(_ context.Context, req *squadv1.PinNotesRequest) (*squadv1.PinNotesResponse, error) {
	return &squadv1.PinNotesResponse{}, m.pin(req.GetAgent(), req.GetIds(), req.GetPinned())
}

func (m *memory) ForgetNotes(_ context.Context, req *squadv1.ForgetNotesRequest) (*squadv1.ForgetNotesResponse, error) {
	return &squadv1.ForgetNotesResponse{}, m.forget(req.GetAgent(), req.GetIds())
}
