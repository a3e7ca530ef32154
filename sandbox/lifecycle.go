package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/squadplane/squad/proto/backoff"
	"github.com/squadplane/squad/sandbox/link"
)

// Except for adopt, the methods here that take a context run as a change, so only one runs at a time.

// start leaves the box running and linked. It matches spec unless a command is running in it.
func (b *Box) start(ctx context.Context, spec Spec) error {
	if err := spec.Validate(); err != nil {
		return err
	}
	if !b.linked().alive() {
		switch err := b.relink(ctx, spec); {
		case err == nil, errors.Is(err, errAsleep):
		case errors.Is(err, ErrUnavailable), ctx.Err() != nil:
			return err
		default:
			// It runs but cannot be spoken to: another protocol, or no room for one more process.
			if err := b.end(b.m.rt.Stop(ctx, b.agent)); err != nil {
				return err
			}
			b.m.report(b.agent, fmt.Errorf("restarting the sandbox: %w", err))
		}
	}
	if c := b.linked(); c.alive() {
		if c.serves(spec) {
			return nil
		}
		if status, err := c.status(ctx); err == nil && status.Foreground {
			return nil
		}
	}
	stream, err := b.m.rt.Open(ctx, b.agent, spec, func(line string) { b.m.opts.Progress(b.agent, line) })
	if err == nil {
		var c *conn
		if c, err = connect(ctx, stream, &spec); err == nil {
			b.use(c)
			return nil
		}
		_ = b.end(b.m.rt.Stop(ctx, b.agent)) // with no link, nothing would put it to sleep
	}
	return fmt.Errorf("starting %s's sandbox: %w", b.agent, err)
}

// relink links to the box if it is running.
func (b *Box) relink(ctx context.Context, spec Spec) error {
	// For a moment after a container dies, the engine still calls it running.
	retry := backoff.Policy{First: 50 * time.Millisecond, Longest: time.Second}
	for pause := retry.First; ; pause = retry.Next(pause) {
		err := b.attach(ctx, spec)
		final := err == nil || errors.Is(err, errAsleep) || errors.Is(err, link.ErrProtocol) || errors.Is(err, ErrUnavailable)
		if final || pause == retry.Longest || !backoff.Sleep(ctx, pause) {
			return err
		}
	}
}

func (b *Box) attach(ctx context.Context, spec Spec) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	stream, current, err := b.m.rt.Attach(ctx, b.agent, spec)
	if err != nil {
		return err
	}
	if stream == nil {
		_ = b.end(nil)
		return errAsleep
	}
	matched := &spec
	if !current {
		matched = nil
	}
	c, err := connect(ctx, stream, matched)
	if err == nil {
		b.use(c)
	}
	return err
}

// adopt links to the box if it is running, so that it has egress and sleeps in due course.
func (b *Box) adopt(ctx context.Context) {
	_, err := b.acquire(ctx, asItIs)
	switch {
	case err == nil:
		b.release()
	case errors.Is(err, link.ErrProtocol):
		b.m.report(b.agent, b.Ready(ctx))
	case !errors.Is(err, errAsleep) && !errors.Is(err, ErrUnavailable): // Run reports an outage
		b.m.report(b.agent, err)
	}
}

// use makes c the box's link, and checks on the box if the link dies unexpectedly.
func (b *Box) use(c *conn) {
	b.swap(c)
	b.setAwake(true)
	go func() {
		c.serveEgress(b.agent, b.m.opts.Egress)
		// The pause keeps a guest that drops every link from making the plane spin.
		if b.linked() == c && backoff.Sleep(b.m.ctx, 200*time.Millisecond) && b.linked() == c {
			b.adopt(b.m.ctx)
		}
	}()
}

// end records that the box has stopped, unless stopping it failed.
func (b *Box) end(err error) error {
	if err == nil {
		b.swap(nil)
		b.setAwake(false)
	}
	return err
}

func (b *Box) linked() *conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.conn
}

func (b *Box) swap(c *conn) {
	b.mu.Lock()
	old := b.conn
	b.conn = c
	b.mu.Unlock()
	if old != nil {
		old.close()
	}
}

func (b *Box) setAwake(awake bool) {
	b.mu.Lock()
	changed := b.awake != awake
	b.awake = awake
	b.mu.Unlock()
	if changed {
		b.m.opts.Awake(b.agent, awake)
	}
}

func (b *Box) idleLocked() bool {
	return b.keepAwakes == 0 && b.calls == 0 && b.conn != nil && b.m.ctx.Err() == nil
}

// restartIdle starts the wait for sleep again, if nothing is using the box.
func (b *Box) restartIdle() {
	b.mu.Lock()
	idle := b.idleLocked()
	b.mu.Unlock()
	if !idle {
		return
	}
	after := b.m.opts.Spec(b.agent).SleepAfter
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.idle != nil {
		b.idle.Stop()
	}
	if after > 0 {
		b.idle = time.AfterFunc(after, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			if b.idleLocked() && b.change == nil {
				b.beginLocked(nil, b.sleep)
			}
		})
	}
}

// sleep stops the box unless something runs in it.
func (b *Box) sleep(ctx context.Context) error {
	status, err := b.linked().status(ctx)
	b.mu.Lock()
	idle := b.idleLocked()
	b.mu.Unlock()
	if err == nil && idle && !status.Busy && !status.Foreground {
		b.m.report(b.agent, b.end(b.m.rt.Stop(ctx, b.agent)))
	}
	return nil
}
