package client

import (
	"context"
	"sync"

	"google.golang.org/grpc"

	pb "github.com/squadplane/squad/proto/squad/v1"
)

// Follow repeats a call across restarts of the plane. It suits a watch in which each message stands alone.
func Follow[Req, Resp any](ctx context.Context, call Streaming[Req, Resp], take func(*Resp)) error {
	watch := func() error { return Stream(ctx, call, new(Req), take, grpc.WaitForReady(true)) }
	return persist(ctx, watch(), func() {}, watch)
}

// FollowAgents hands over every agent and then each change, across restarts of the plane.
func (c *Client) FollowAgents(ctx context.Context, take func(*pb.WatchAgentsResponse), lost func()) error {
	var cursor string
	watch := func() error {
		return Stream(ctx, c.WatchAgents, &pb.WatchAgentsRequest{Cursor: cursor}, func(r *pb.WatchAgentsResponse) {
			cursor = r.GetCursor()
			take(r)
		}, grpc.WaitForReady(true))
	}
	return persist(ctx, watch(), lost, watch)
}

// FollowConversation passes on an agent's conversation across restarts of the plane, with no entry lost or
// doubled. Each new stream repeats the text that is still streaming, so opened is called before its first
// event.
func (c *Client) FollowConversation(ctx context.Context, req *pb.WatchConversationRequest, opened func(), take func(*pb.WatchConversationResponse)) error {
	at := req.GetCursor()
	watch := func() error {
		begin := sync.OnceFunc(opened)
		next := &pb.WatchConversationRequest{Agent: req.GetAgent(), Tail: req.GetTail(), Cursor: at}
		return Stream(ctx, c.WatchConversation, next, func(r *pb.WatchConversationResponse) {
			begin()
			if restart := r.GetRestart(); restart != nil {
				at = restart
			} else if e := r.GetEntry(); e != nil {
				at = &pb.Cursor{Conversation: at.GetConversation(), Seq: e.GetSeq()}
			}
			take(r)
		}, grpc.WaitForReady(true))
	}
	return persist(ctx, watch(), func() {}, watch)
}
