package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/squadplane/squad/proto/show"
)

const (
	// handshake is the last revision of the protocol that begins with initialize.
	handshake = "2025-11-25"
	// maxMessage bounds one message from a server.
	maxMessage = 16 << 20
	// rejected is the code with which the SDK reports a request that its transport could not send.
	rejected = -32005
)

// session is one connection to a server.
type session struct {
	client  *sdk.ClientSession
	process *process // nil for a remote server
	// stateful says that the server knows it by an id, which it can forget.
	stateful bool
	// ctx ends when the session does, whoever ended it; closed follows once nothing of it is left.
	ctx    context.Context
	stop   context.CancelFunc
	closed chan struct{}
}

// patience is how long a server has to start. A command may first have to download itself.
func (conn *connection) patience() time.Duration {
	if conn.def.GetCommand() != "" {
		return 2 * time.Minute
	}
	return 20 * time.Second
}

// dialect is a transport, and the revision of the protocol to ask for: "" for the newest that both
// speak.
type dialect struct{ transport, revision string }

func (conn *connection) dialects() []dialect {
	switch {
	case conn.def.GetCommand() != "":
		// An older program can die of a request that comes before initialize, or ignore it.
		return []dialect{{revision: handshake}, {}}
	case transport(conn.def) == streamable:
		return []dialect{{transport: streamable}}
	case transport(conn.def) == sse:
		return []dialect{{sse, handshake}}
	}
	return []dialect{{transport: streamable}, {sse, handshake}}
}

// dial opens a session in the first dialect that the server accepts. If none, it returns the first
// error.
func (conn *connection) dial(ctx context.Context) (_ *session, first error) {
	ctx, cancel := context.WithTimeoutCause(ctx, conn.patience(), silentFor(conn.patience()))
	defer cancel()
	for _, d := range conn.dialects() {
		s, declined, err := conn.open(ctx, d)
		if err == nil {
			return s, nil
		}
		if _, login := errors.AsType[*needsLogin](err); first == nil || login {
			first = err
		}
		if !declined {
			break
		}
	}
	return nil, first
}

// open tries one dialect. declined says that the server answered, but does not speak it.
func (conn *connection) open(ctx context.Context, d dialect) (_ *session, declined bool, err error) {
	s := &session{closed: make(chan struct{})}
	s.ctx, s.stop = context.WithCancel(conn.ctx)
	defer context.AfterFunc(ctx, s.stop)()
	options := &sdk.ClientOptions{
		Capabilities:           &sdk.ClientCapabilities{},
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { conn.stale() },
	}
	var carrier sdk.Transport
	switch d.transport {
	case streamable:
		// No stream is kept open for notifications, so nothing runs between turns.
		options.ToolListChangedHandler = nil
		carrier = &sdk.StreamableClientTransport{Endpoint: conn.def.GetUrl(), HTTPClient: conn.client(), DisableStandaloneSSE: true, MaxEventSize: maxMessage}
	case sse:
		carrier = &sdk.SSEClientTransport{Endpoint: conn.def.GetUrl(), HTTPClient: conn.client(), MaxEventSize: maxMessage}
	default:
		if s.process, err = start(s.ctx, conn.shelf.Boxes.Box(conn.agent), conn.def); err != nil {
			s.stop()
			return nil, false, err
		}
		carrier = &sdk.IOTransport{Reader: s.process, Writer: s.process, MaxLineLength: maxMessage}
	}
	trace := &trace{}
	client := sdk.NewClient(&sdk.Implementation{Name: "squad", Version: show.Version()}, options)
	s.client, err = client.Connect(trace.within(s.ctx), carrier, &sdk.ClientSessionOptions{ProtocolVersion: d.revision})
	conn.shelf.spawn(s.cleanUp)
	if err == nil {
		s.stateful = d.transport == sse || s.client.ID() != ""
		return s, false, nil
	}
	s.close()
	_, status, _ := trace.outcome()
	declined = status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed ||
		s.process != nil && !s.process.quit
	return nil, declined && ctx.Err() == nil, s.explain(ctx, trace, err)
}

// stale has the next turn fetch the listing again, and wait for it.
func (conn *connection) stale() {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	conn.changed = true
}

// cleanUp waits for either side to end the session, and frees what is left of it.
func (s *session) cleanUp() {
	defer close(s.closed)
	if s.client != nil {
		defer context.AfterFunc(s.ctx, func() { _ = s.client.Close() })()
		_ = s.client.Wait() // the requests that it cut short report why
		defer s.client.Close()
	}
	s.stop()
	if s.process != nil {
		<-s.process.ended
	}
}

// close ends the session. A command's processes are dead when it returns.
func (s *session) close() {
	if s.stop(); s.process != nil {
		<-s.closed
	}
}

// run calls fn, which ends with the session. A command that is interrupted is killed, since
// nothing else makes sure that its work has stopped.
func (s *session) run(ctx context.Context, fn func(context.Context, *session) error) error {
	if s.process != nil {
		defer context.AfterFunc(ctx, s.stop)()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	return fn(ctx, s)
}

// answered reports whether an error is the server's own answer to a request.
func answered(err error) bool {
	wire, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && wire.Code != rejected
}

// explain gives the nearest cause of a failure. A command's session must have been closed.
func (s *session) explain(ctx context.Context, t *trace, err error) error {
	_, status, cause := t.outcome()
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case cause != nil:
		return cause
	case status >= http.StatusBadRequest && !answered(err):
		return fmt.Errorf("it answered HTTP %d %s; check its url, and that it is up", status, http.StatusText(status))
	case errors.Is(err, context.Canceled):
		err = errors.New("the connection ended")
	}
	if s.process != nil {
		return s.process.explain(err)
	}
	return err
}
