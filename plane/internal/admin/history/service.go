package history

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/paging"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func (h *history) ListEntries(_ context.Context, req *squadv1.ListEntriesRequest) (*squadv1.ListEntriesResponse, error) {
	name := req.GetAgent()
	return h.DB.Read(func(tx *store.Tx) (*squadv1.ListEntriesResponse, error) {
		head, err := conversation.Head(tx, name)
		if err != nil {
			return nil, err
		}
		id := cmp.Or(req.GetConversation(), head.GetConversation())
		if err := conversation.Owned(tx, name, id); err != nil {
			return nil, err
		}
		list, err := conversation.List(tx, conversation.Span{
			Conversation: id, After: req.GetAfter(), Before: req.GetBefore(),
			Limit: paging.Size(req.GetPageSize(), 200), Bytes: paging.Bytes,
		})
		resp := &squadv1.ListEntriesResponse{Conversation: id, Entries: list}
		if len(list) > 0 && req.GetBefore() > 0 {
			slices.Reverse(list)
			resp.More = list[0].GetSeq() > 1
		} else if len(list) > 0 {
			resp.More = list[len(list)-1].GetSeq() < conversation.Length(tx, id)
		}
		return resp, err
	})
}

func (h *history) WatchConversation(req *squadv1.WatchConversationRequest, stream squadv1.ConversationService_WatchConversationServer) error {
	name, err := h.Agents.Resolve(req.GetAgent())
	if err != nil {
		return err
	}
	head, err := h.DB.Read(func(tx *store.Tx) (*squadv1.Cursor, error) { return conversation.Head(tx, name) })
	if err != nil {
		return err
	}
	from := req.GetCursor()
	if from.GetConversation() != head.GetConversation() || from.GetSeq() > head.GetSeq() {
		from = nil
	}
	type response = squadv1.WatchConversationResponse
	return h.Log.Watch(stream.Context(), name, from, conversation.Watcher{
		Tail: uint64(req.GetTail()),
		Restart: func(at *squadv1.Cursor) error {
			return stream.Send(&response{Event: &squadv1.WatchConversationResponse_Restart{Restart: at}})
		},
		Entry: func(e *squadv1.Entry) error {
			return stream.Send(&response{Event: &squadv1.WatchConversationResponse_Entry{Entry: e}})
		},
		Delta: func(d *squadv1.Delta) error {
			return stream.Send(&response{Event: &squadv1.WatchConversationResponse_Delta{Delta: d}})
		},
		Inbox: func(*squadv1.Cursor) error {
			waiting, err := h.DB.Read(func(tx *store.Tx) ([]*squadv1.Message, error) { return inbox.List(tx, name) })
			if err != nil {
				return err
			}
			return stream.Send(&response{Event: &squadv1.WatchConversationResponse_Queue{Queue: &squadv1.Queue{Messages: waiting}}})
		},
	})
}

func (h *history) ListConversations(_ context.Context, req *squadv1.ListConversationsRequest) (*squadv1.ListConversationsResponse, error) {
	before, err := paging.Position(req.GetPageToken())
	if err != nil {
		return nil, err
	}
	list, more, err := h.list(req.GetAgent(), strings.TrimSpace(req.GetQuery()), before, paging.Size(req.GetPageSize(), 50))
	resp := &squadv1.ListConversationsResponse{Conversations: list}
	if more {
		resp.NextPageToken = paging.Token(list[len(list)-1].GetId())
	}
	return resp, err
}

func (h *history) OpenConversation(ctx context.Context, req *squadv1.OpenConversationRequest) (*squadv1.OpenConversationResponse, error) {
	id, err := h.open(ctx, req.GetAgent(), req.GetConversation())
	return &squadv1.OpenConversationResponse{Conversation: id}, err
}

func (h *history) ClearConversation(ctx context.Context, req *squadv1.ClearConversationRequest) (*squadv1.ClearConversationResponse, error) {
	id, err := h.clear(ctx, req.GetAgent())
	return &squadv1.ClearConversationResponse{Conversation: id}, err
}
