package mcp

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/squadplane/squad/proto/show"
)

const idleAfter = 10 * time.Minute

func silentFor(limit time.Duration) error {
	return fmt.Errorf("it did not answer in %s", show.Duration(limit))
}

// use calls fn with a session, for up to limit, and reports whether the server may have acted on
// the request. It tries once more, on a new session, only if the old session had ended before it
// took the request.
func (conn *connection) use(ctx context.Context, limit time.Duration, fn func(context.Context, *session) error) (acted bool, _ error) {
	select {
	case conn.busy <- struct{}{}:
		defer conn.release()
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, silentFor(limit))
	defer cancel()
	for again := true; ; again = false {
		s, err := conn.connect(ctx)
		if err != nil {
			return false, err
		}
		trace := &trace{}
		err = s.run(trace.within(ctx), fn)
		acted, status, cause := trace.outcome()
		acted = acted || s.process != nil
		// The specification has 404 for a session that the server no longer knows. Many say 400.
		lost := s.stateful && (status == http.StatusNotFound || status == http.StatusBadRequest)
		switch {
		case err == nil, answered(err) && !lost:
			return acted, err
		case s.process == nil && !lost && (ctx.Err() != nil || cause != nil || status >= http.StatusBadRequest):
			// Keep the session: it may still work, and have state that the agent is counting on.
			return acted, s.explain(ctx, trace, err)
		}
		if s.close(); acted || !again {
			return acted, s.explain(ctx, trace, err)
		}
	}
}

// release ends an exchange, and starts the timer that ends an idle session, which could keep a
// sandbox awake.
func (conn *connection) release() {
	if s := conn.session; s != nil {
		conn.idle = time.AfterFunc(idleAfter, s.stop)
	}
	<-conn.busy
}

// connect returns the session, and dials a new one if the last has ended.
func (conn *connection) connect(ctx context.Context) (_ *session, err error) {
	if conn.idle != nil {
		conn.idle.Stop()
	}
	if s := conn.session; s != nil {
		if s.ctx.Err() == nil {
			return s, nil
		}
		s.close()
	}
	conn.session, err = conn.dial(ctx)
	return conn.session, err
}
