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

// use gives fn a session for up to limit, and reports whether the server may have acted on it. A
// request is sent again, on a new session, only if the old one turns out to have ended before taking it.
func (l *link) use(ctx context.Context, limit time.Duration, fn func(context.Context, *session) error) (acted bool, _ error) {
	select {
	case l.busy <- struct{}{}:
		defer l.release()
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, silentFor(limit))
	defer cancel()
	for again := true; ; again = false {
		s, err := l.connect(ctx)
		if err != nil {
			return false, err
		}
		trip := &trip{}
		err = s.run(trip.within(ctx), fn)
		acted, status, cause := trip.outcome()
		acted = acted || s.process != nil
		// The specification has 404 for a session that the server no longer knows. Many say 400.
		lost := s.stateful && (status == http.StatusNotFound || status == http.StatusBadRequest)
		switch {
		case err == nil, answered(err) && !lost:
			return acted, err
		case s.process == nil && !lost && (ctx.Err() != nil || cause != nil || status >= http.StatusBadRequest):
			// The session may be sound, and can hold state that the agent is counting on.
			return acted, s.explain(ctx, trip, err)
		}
		if s.close(); acted || !again {
			return acted, s.explain(ctx, trip, err)
		}
	}
}

// release ends an exchange. An idle session is ended too, since it can keep a sandbox awake.
func (l *link) release() {
	if s := l.session; s != nil {
		l.idle = time.AfterFunc(idleAfter, s.stop)
	}
	<-l.busy
}

// connect returns the link's session, making one if the last has ended.
func (l *link) connect(ctx context.Context) (_ *session, err error) {
	if l.idle != nil {
		l.idle.Stop()
	}
	if s := l.session; s != nil {
		if s.ctx.Err() == nil {
			return s, nil
		}
		s.close()
	}
	l.session, err = l.dial(ctx)
	return l.session, err
}
