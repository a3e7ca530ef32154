package turn

import (
	"context"
	"errors"
	"math"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves TurnService.
func (r *Runner) Register(g *grpc.Server) { squadv1.RegisterTurnServiceServer(g, service{turns: r}) }

type service struct {
	squadv1.UnimplementedTurnServiceServer
	turns *Runner
}

func (s service) send(agent, said string) (*squadv1.Receipt, error) {
	if err := s.turns.standbyError(); err != nil {
		return nil, err
	}
	name, err := s.turns.Agents.Resolve(agent)
	if err != nil {
		return nil, err
	}
	origin := &squadv1.Origin{Channel: squadv1.SocketChannel, Trust: squadv1.Trust_TRUST_OPERATOR}
	return s.turns.Send(inbox.Event{Agent: name, Origin: origin, Text: said, Typed: true})
}

func (s service) SendMessage(_ context.Context, req *squadv1.SendMessageRequest) (*squadv1.SendMessageResponse, error) {
	receipt, err := s.send(req.GetAgent(), req.GetText())
	return &squadv1.SendMessageResponse{Receipt: receipt}, err
}

func (s service) Wake(req *squadv1.WakeRequest, stream squadv1.TurnService_WakeServer) error {
	receipt, err := s.send(req.GetAgent(), req.GetText())
	if err != nil {
		return err
	}
	if err := stream.Send(&squadv1.WakeResponse{Event: &squadv1.WakeResponse_Receipt{Receipt: receipt}}); err != nil {
		return err
	}
	return s.turns.Follow(stream.Context(), receipt, 0, func(e *squadv1.Entry) error {
		return stream.Send(&squadv1.WakeResponse{Event: &squadv1.WakeResponse_Entry{Entry: e}})
	}, func(d *squadv1.Delta) error {
		return stream.Send(&squadv1.WakeResponse{Event: &squadv1.WakeResponse_Delta{Delta: d}})
	})
}

func (s service) WatchTurn(req *squadv1.WatchTurnRequest, stream squadv1.TurnService_WatchTurnServer) error {
	receipt := req.GetReceipt()
	if receipt.GetMessageId() == 0 || receipt.GetCursor() == nil {
		return fault.Invalid.New("pass the receipt that Wake or SendMessage gave")
	}
	name, err := s.turns.Agents.Resolve(receipt.GetAgent())
	if err != nil {
		return err
	}
	receipt.Agent = name
	return s.turns.Follow(stream.Context(), receipt, req.GetAfter(), func(e *squadv1.Entry) error {
		return stream.Send(&squadv1.WatchTurnResponse{Event: &squadv1.WatchTurnResponse_Entry{Entry: e}})
	}, func(d *squadv1.Delta) error {
		return stream.Send(&squadv1.WatchTurnResponse{Event: &squadv1.WatchTurnResponse_Delta{Delta: d}})
	})
}

func (s service) StopTurn(ctx context.Context, req *squadv1.StopTurnRequest) (*squadv1.StopTurnResponse, error) {
	name, err := s.turns.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	had, err := s.turns.Stop(ctx, name)
	return &squadv1.StopTurnResponse{Agent: name, Stopped: had}, err
}

var errEnded = errors.New("the turn has ended")

// Follow passes on the turn that takes a message, from the entry after the seq after, until its end.
func (r *Runner) Follow(ctx context.Context, receipt *squadv1.Receipt, after uint64, entry func(*squadv1.Entry) error, delta func(*squadv1.Delta) error) error {
	name := receipt.GetAgent()
	gone := fault.Aborted.New("the conversation that had this message was cleared")
	var turn uint64
	err := r.Log.Watch(ctx, name, receipt.GetCursor(), conversation.Watcher{
		Tail: math.MaxUint64,
		Restart: func(*squadv1.Cursor) error {
			if turn != 0 {
				return gone
			}
			return nil
		},
		Entry: func(e *squadv1.Entry) error {
			if e.GetMessage().GetId() == receipt.GetMessageId() {
				turn = e.GetTurn()
			}
			// What the agent asks for is logged like any command, outside the turn.
			if turn == 0 || e.GetTurn() != turn && !e.GetCommand().GetAsked() {
				return nil
			}
			if e.GetSeq() > after {
				if err := entry(e); err != nil {
					return err
				}
			}
			if e.GetEnd() != nil {
				return errEnded
			}
			return nil
		},
		Delta: func(d *squadv1.Delta) error {
			if turn == 0 {
				return nil
			}
			return delta(d)
		},
		// A message that is neither in the inbox nor ahead in the log would be waited for for ever.
		Inbox: func(at *squadv1.Cursor) error {
			if turn != 0 {
				return nil
			}
			return r.DB.View(func(tx *store.Tx) error {
				head, err := conversation.Head(tx, name)
				if err == nil && head.GetConversation() == at.GetConversation() && head.GetSeq() <= at.GetSeq() && !inbox.Waiting(tx, name, receipt.GetMessageId()) {
					return gone
				}
				return err
			})
		},
	})
	switch {
	case errors.Is(err, errEnded):
		return nil
	case errors.Is(err, fault.NotFound):
		return fault.Aborted.New("%w", err)
	}
	return err
}
