// Package boxtest gives tests an agent with a real sandbox, and the parts of a plane around it.
package boxtest

import (
	"context"
	"io"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/docker"
	"github.com/squadplane/squad/sandbox/sandboxtest"
)

// Agent is the name of the one agent.
const Agent = "scout"

// Plane is what sandboxes are wired to.
type Plane struct {
	Boxes    *sandboxes.Boxes
	Agents   *agent.Registry
	Settings *settings.Store
	Feed     *feed.Feed
}

// Docker returns a runtime whose containers and volumes are removed when the test ends.
func Docker(t testing.TB) sandbox.Runtime {
	return docker.New(sandboxtest.PlaneID(t), sandboxtest.GuestDir(t))
}

// New returns a plane with one agent, closed when the test ends.
func New(t testing.TB, rt sandbox.Runtime) (p Plane) {
	t.Helper()
	db, err := store.Open(t.TempDir())
	check(t, err)
	t.Cleanup(func() { db.Close() })
	p.Settings, err = settings.Open(db)
	check(t, err)
	p.Agents, err = agent.Open(db, p.Settings)
	check(t, err)
	p.Feed = feed.New(db, p.Agents)
	p.Boxes = sandboxes.New(rt, p.Settings, p.Agents, p.Feed, nil)
	t.Cleanup(p.Boxes.Close)
	_, err = p.Agents.Create(Agent, nil)
	check(t, err)
	return p
}

// Serve returns a connection to a service, served in memory until the test ends.
func Serve(t testing.TB, register func(*grpc.Server)) *grpc.ClientConn {
	t.Helper()
	listener, server := bufconn.Listen(1<<20), grpc.NewServer(grpc.WaitForHandlers(true))
	register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient("passthrough:test", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// Narrated is a runtime that reports two lines of progress whenever it opens a sandbox.
type Narrated struct{ sandbox.Runtime }

// Open opens the sandbox after the two lines.
func (n Narrated) Open(ctx context.Context, agent string, spec sandbox.Spec, progress func(string)) (io.ReadWriteCloser, error) {
	progress("building")
	progress("step \xff")
	return n.Runtime.Open(ctx, agent, spec, progress)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
