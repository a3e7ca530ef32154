package client

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/squadplane/squad/proto/squad/v1"
)

// TurnWatcher is told about a turn as it happens.
type TurnWatcher interface {
	// Event gets the receipt, then each entry once and in order, with deltas between them.
	Event(*pb.WakeResponse)
	// Lost says that the plane went away and is being waited for. Deltas start over afterwards.
	Lost()
}

// TakeTurn sends a message and follows the turn that takes it to its end, across restarts of the
// plane. The message is never sent twice.
func (c *Client) TakeTurn(ctx context.Context, req *pb.WakeRequest, w TurnWatcher) (*pb.TurnEnd, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Wake(ctx, req)
	if err != nil {
		return nil, err
	}
	first, err := stream.Recv()
	if err != nil {
		if broken(ctx, err) && c.Probe() != nil {
			return nil, errors.New("the plane went away before it confirmed the message; once it is back, see with squad transcript whether it arrived")
		}
		return nil, err
	}
	w.Event(first)

	resume := &pb.WatchTurnRequest{Receipt: first.GetReceipt()}
	var end *pb.TurnEnd
	take := func(event *pb.WakeResponse) bool {
		w.Event(event)
		if e := event.GetEntry(); e != nil {
			resume.After, end = e.GetSeq(), e.GetEnd()
		}
		return end == nil
	}
	err = receive(stream, take)
	err = persist(ctx, err, w.Lost, func() error {
		stream, err := c.WatchTurn(ctx, resume, grpc.WaitForReady(true))
		if err != nil {
			return err
		}
		return receive(stream, func(r *pb.WatchTurnResponse) bool {
			if e := r.GetEntry(); e != nil {
				return take(&pb.WakeResponse{Event: &pb.WakeResponse_Entry{Entry: e}})
			}
			return take(&pb.WakeResponse{Event: &pb.WakeResponse_Delta{Delta: r.GetDelta()}})
		})
	})
	if err == nil && end == nil {
		err = errors.New("the plane ended the stream before the turn's end; see squad transcript")
	}
	return end, err
}

// FollowFeed hands over the feed in batches. If the request follows, it does so across restarts of
// the plane, with no line lost or doubled.
func (c *Client) FollowFeed(ctx context.Context, req *pb.WatchFeedRequest, take func([]*pb.FeedLine), lost func()) error {
	connected := false
	watch := func() error {
		stream, err := c.WatchFeed(ctx, req, grpc.WaitForReady(connected))
		if err != nil {
			return err
		}
		connected = true
		return receive(stream, func(r *pb.WatchFeedResponse) bool {
			if lines := r.GetLines(); len(lines) > 0 {
				take(lines)
				req = &pb.WatchFeedRequest{Agent: req.GetAgent(), Follow: req.GetFollow(), After: new(lines[len(lines)-1].GetSeq())}
			}
			return true
		})
	}
	err := watch()
	if !connected || !req.GetFollow() {
		return err
	}
	if req.After == nil && req.GetTail() > 0 {
		// No line came before the break, so every line after it is new.
		req = &pb.WatchFeedRequest{Agent: req.GetAgent(), Follow: true, After: new(uint64(0))}
	}
	return persist(ctx, err, lost, watch)
}

// Streaming is a client's method for a call that the plane answers with a stream.
type Streaming[Req, Resp any] func(context.Context, *Req, ...grpc.CallOption) (grpc.ServerStreamingClient[Resp], error)

// Stream makes a call, and passes on every message of its answer.
func Stream[Req, Resp any](ctx context.Context, call Streaming[Req, Resp], req *Req, take func(*Resp), opts ...grpc.CallOption) error {
	stream, err := call(ctx, req, opts...)
	if err != nil {
		return err
	}
	return receive(stream, func(r *Resp) bool {
		take(r)
		return true
	})
}

// receive passes on a stream's messages until it ends or take returns false.
func receive[T any](stream grpc.ServerStreamingClient[T], take func(*T) bool) error {
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || !take(msg) {
			return err
		}
	}
}

// persist repeats a call for as long as it fails because the plane went away.
func persist(ctx context.Context, err error, lost func(), again func() error) error {
	// A plane that is shutting down can refuse several attempts; that is one loss, not several.
	const pause, settled = 50 * time.Millisecond, 500 * time.Millisecond
	for lasted := settled; broken(ctx, err); {
		if lasted >= settled {
			lost()
		}
		time.Sleep(pause)
		began := time.Now()
		err = again()
		lasted = time.Since(began)
	}
	return err
}

func broken(ctx context.Context, err error) bool {
	code := status.Code(err)
	return ctx.Err() == nil && (code == codes.Unavailable || code == codes.Canceled)
}
