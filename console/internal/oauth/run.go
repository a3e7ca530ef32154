package oauth

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/console/internal/client"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// Run handles every login that begins on the plane, whether the operator or an agent started it, until ctx
// ends. tell gets a line on how each one went, from any goroutine. Clean it before you print it.
func Run(ctx context.Context, plane *client.Client, tell func(line string)) error {
	var attending sync.WaitGroup
	defer attending.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var before *pb.WatchMcpLoginsResponse
	return client.Follow(ctx, plane.WatchMcpLogins, func(now *pb.WatchMcpLoginsResponse) {
		for _, login := range now.GetLogins() {
			if !waiting(before, login) {
				attending.Go(func() { attend(ctx, plane, login, tell) })
			}
		}
		before = now
	})
}

func attend(ctx context.Context, plane *client.Client, login *pb.McpLogin, tell func(string)) {
	callback, err := Listen(plane, login)
	if err != nil {
		// Most likely another client on this machine has it, and has opened the page.
		tell(fmt.Sprintf("the login to %s cannot come back to this console (%v); paste its last address with /mcp login ADDRESS", login.GetServer(), err))
		return
	}
	Open(login)
	switch server, err := callback.Wait(ctx); {
	case err == nil:
		tell(server.GetName() + ": " + server.GetSummary())
	case ctx.Err() == nil && !errors.Is(err, ErrOver):
		tell(status.Convert(err).Message())
	}
}
