package agent

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func TestAScopedServiceGetsTheAgentResolved(t *testing.T) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	db, err := store.Open(t.TempDir())
	must(err)
	defer db.Close()
	cfg, err := settings.Open(db)
	must(err)
	agents, err := Open(db, cfg)
	must(err)
	_, err = agents.Create("scout", nil)
	must(err)

	for _, c := range []struct {
		service     any
		typed, want string
		err         error
	}{
		{Scoped{}, " Scout", "scout", nil},
		{Scoped{}, "", "scout", nil},
		{Scoped{}, "nobody", "not called", fault.NotFound},
		{OptionallyScoped{}, " Scout", "scout", nil},
		{OptionallyScoped{}, "", "", nil},
		{OptionallyScoped{}, "nobody", "not called", fault.NotFound},
		{struct{}{}, "nobody", "nobody", nil},
	} {
		got, req := "not called", &squadv1.ListNotesRequest{Agent: c.typed}
		_, err := agents.Intercept(t.Context(), req, &grpc.UnaryServerInfo{Server: c.service}, func(context.Context, any) (any, error) {
			got = req.GetAgent()
			return nil, nil
		})
		if got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%T with %q: got %q, %v", c.service, c.typed, got, err)
		}
	}
}
