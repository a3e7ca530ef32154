package client

import (
	"context"

	"google.golang.org/grpc"

	pb "github.com/squadplane/squad/proto/squad/v1"
)

// FollowLogins hands over the MCP logins under way whenever they change, across restarts of the plane.
func (c *Client) FollowLogins(ctx context.Context, take func(*pb.WatchMcpLoginsResponse)) error {
	return follow(ctx, c.WatchMcpLogins, take)
}

// FollowSettings hands over the settings at once and after each change, across restarts of the plane.
func (c *Client) FollowSettings(ctx context.Context, take func(*pb.Settings)) error {
	return follow(ctx, c.WatchSettings, func(r *pb.WatchSettingsResponse) { take(r.GetSettings()) })
}

// FollowSchedules calls changed whenever the schedules are worth listing again.
func (c *Client) FollowSchedules(ctx context.Context, changed func()) error {
	return follow(ctx, c.WatchSchedules, func(*pb.WatchSchedulesResponse) { changed() })
}

// follow keeps open a watch that needs no cursor, because each message stands alone.
func follow[Req, Resp any](ctx context.Context, open func(context.Context, *Req, ...grpc.CallOption) (grpc.ServerStreamingClient[Resp], error), take func(*Resp)) error {
	watch := func() error {
		stream, err := open(ctx, new(Req), grpc.WaitForReady(true))
		if err != nil {
			return err
		}
		return receive(stream, func(r *Resp) bool {
			take(r)
			return true
		})
	}
	return persist(ctx, watch(), func() {}, watch)
}
