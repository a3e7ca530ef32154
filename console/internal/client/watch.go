package client

import (
	"context"

	"google.golang.org/grpc"

	pb "github.com/squadplane/squad/proto/squad/v1"
)

// FollowAgents hands over every agent and then each change, across restarts of the plane.
func (c *Client) FollowAgents(ctx context.Context, take func(*pb.WatchAgentsResponse), lost func()) error {
	var cursor string
	watch := func() error {
		stream, err := c.WatchAgents(ctx, &pb.WatchAgentsRequest{Cursor: cursor}, grpc.WaitForReady(true))
		if err != nil {
			return err
		}
		return receive(stream, func(r *pb.WatchAgentsResponse) bool {
			cursor = r.GetCursor()
			take(r)
			return true
		})
	}
	return persist(ctx, watch(), lost, watch)
}

// FollowConversation passes on an agent's conversation across restarts of the plane, with no entry lost or
// doubled. Each new stream repeats the text that is still streaming, so opened is called before its first
// event.
func (c *Client) FollowConversation(ctx context.Context, req *pb.WatchConversationRequest, opened func(), take func(*pb.WatchConversationResponse)) error {
	at := req.GetCursor()
	watch := func() error {
		stream, err := c.WatchConversation(ctx, &pb.WatchConversationRequest{Agent: req.GetAgent(), Tail: req.GetTail(), Cursor: at}, grpc.WaitForReady(true))
		if err != nil {
			return err
		}
		opened()
		return receive(stream, func(r *pb.WatchConversationResponse) bool {
			if restart := r.GetRestart(); restart != nil {
				at = restart
			} else if e := r.GetEntry(); e != nil {
				at = &pb.Cursor{Conversation: at.GetConversation(), Seq: e.GetSeq()}
			}
			take(r)
			return true
		})
	}
	return persist(ctx, watch(), func() {}, watch)
}
