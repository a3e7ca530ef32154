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
func (l *link) patience() time.Duration {
	if l.def.GetCommand() != "" {
		return 2 * time.Minute
	}
	return 20 * time.Second
}

// way is a transport, and the revision of the protocol to open with: "" for the newest that both speak.
type way struct{ transport, revision string }

func (l *link) ways() []way {
	switch {
	case l.def.GetCommand() != "":
		// An older program can die of a request that comes before initialize, or ignore it.
		return []way{{revision: handshake}, {}}
	case transport(l.def) == streamable:
		return []way{{transport: streamable}}
	case transport(l.def) == sse:
		return []way{{sse, handshake}}
	}
	return []way{{transport: streamable}, {sse, handshake}}
}

// dial opens a session by the first way that the server takes. If none, the error is the first's.
func (l *link) dial(ctx context.Context) (_ *session, first error) {
	ctx, cancel := context.WithTimeoutCause(ctx, l.patience(), silentFor(l.patience()))
	defer cancel()
	for _, w := range l.ways() {
		s, declined, err := l.open(ctx, w)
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

// open reports as declined a server that is there, and will not talk this way.
func (l *link) open(ctx context.Context, w way) (_ *session, declined bool, err error) {
	s := &session{closed: make(chan struct{})}
	s.ctx, s.stop = context.WithCancel(l.ctx)
	defer context.AfterFunc(ctx, s.stop)()
	options := &sdk.ClientOptions{
		Capabilities:           &sdk.ClientCapabilities{},
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { l.stale() },
	}
	var carrier sdk.Transport
	switch w.transport {
	case streamable:
		// No stream is kept open for news, so nothing runs between turns.
		options.ToolListChangedHandler = nil
		carrier = &sdk.StreamableClientTransport{Endpoint: l.def.GetUrl(), HTTPClient: l.client(), DisableStandaloneSSE: true, MaxEventSize: maxMessage}
	case sse:
		carrier = &sdk.SSEClientTransport{Endpoint: l.def.GetUrl(), HTTPClient: l.client(), MaxEventSize: maxMessage}
	default:
		if s.process, err = start(s.ctx, l.shelf.Boxes.Box(l.agent), l.def); err != nil {
			s.stop()
			return nil, false, err
		}
		carrier = s.process.transport()
	}
	trip := &trip{}
	client := sdk.NewClient(&sdk.Implementation{Name: "squad", Version: show.Version()}, options)
	s.client, err = client.Connect(trip.within(s.ctx), carrier, &sdk.ClientSessionOptions{ProtocolVersion: w.revision})
	l.shelf.spawn(s.attend)
	if err == nil {
		s.stateful = w.transport == sse || s.client.ID() != ""
		return s, false, nil
	}
	s.close()
	_, status, _ := trip.outcome()
	declined = status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed ||
		s.process != nil && !s.process.quit
	return nil, declined && ctx.Err() == nil, s.explain(ctx, trip, err)
}

// stale has the next turn fetch the listing again, and wait for it.
func (l *link) stale() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed = true
}

// attend clears up after a session, whichever side ends it.
func (s *session) attend() {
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
func (s *session) explain(ctx context.Context, t *trip, err error) error {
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
