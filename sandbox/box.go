package sandbox

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Box is one agent's sandbox. It is safe for concurrent use.
type Box struct {
	m     *Manager
	agent string

	mu         sync.Mutex
	conn       *conn   // the last link, which may have died since
	change     *change // at most one at a time
	awake      bool
	keepAwakes int // KeepAwake calls that are not yet released
	calls      int // requests in flight, which also keep it from being replaced
	idle       *time.Timer
	// prepared says that the guest may have shells waiting for commands.
	prepared bool
}

// A change starts, stops or removes a box. It runs under the manager's context, so a caller that gives up
// does not abort it for the others.
type change struct {
	want   *Spec // set if it ends with a box running for this spec
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// errAsleep is the answer to a caller that only wanted a box that was running already.
var errAsleep = errors.New("the sandbox is not running")

// need says what a caller wants of a box that is not linked.
type need bool

const (
	asItIs  need = false // link to it if it runs
	started need = true  // make it run, with the current Spec
)

func (b *Box) beginLocked(want *Spec, do func(context.Context) error) *change {
	ctx, cancel := context.WithCancel(b.m.ctx)
	c := &change{want: want, cancel: cancel, done: make(chan struct{})}
	b.change = c
	go func() {
		defer cancel()
		c.err = do(ctx)
		b.mu.Lock()
		b.change = nil
		b.mu.Unlock()
		close(c.done)
		b.restartIdle()
	}()
	return c
}

func (c *change) wait(ctx context.Context) error {
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// acquire returns a live link, to be given back with release.
func (b *Box) acquire(ctx context.Context, n need) (*conn, error) {
	spec := b.m.opts.Spec(b.agent)
	for settled := false; ; {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		b.mu.Lock()
		if b.m.ctx.Err() != nil {
			b.mu.Unlock()
			return nil, ErrClosed
		}
		c, mine := b.change, false
		if c == nil {
			if live := b.conn; live.alive() && (n == asItIs || settled || b.calls > 0 || live.serves(spec)) {
				b.calls++
				b.mu.Unlock()
				return live, nil
			}
			if settled {
				b.mu.Unlock()
				return nil, errors.New("the sandbox stopped as soon as it started; check sandbox.image and sandbox.memory")
			}
			mine = true
			if n == started {
				c = b.beginLocked(&spec, func(ctx context.Context) error { return b.start(ctx, spec) })
			} else {
				c = b.beginLocked(nil, func(ctx context.Context) error { return b.relink(ctx, spec) })
			}
		}
		b.mu.Unlock()
		if err := c.wait(ctx); err != nil {
			return nil, err
		}
		same := n == started && c.want != nil && c.want.sameBox(spec)
		if (mine || same) && c.err != nil && b.m.ctx.Err() == nil {
			return nil, c.err
		}
		settled = same
	}
}

func (b *Box) release() {
	b.mu.Lock()
	b.calls--
	b.mu.Unlock()
	b.restartIdle()
}

// Ready starts the sandbox if need be, and returns once it can take a command.
func (b *Box) Ready(ctx context.Context) error {
	_, err := b.acquire(ctx, started)
	if err == nil {
		b.release()
	}
	return err
}

// KeepAwake keeps the sandbox from sleeping until release is called, and starts it in the background.
func (b *Box) KeepAwake() (release func()) {
	spec := b.m.opts.Spec(b.agent)
	ctx, cancel := context.WithCancel(b.m.ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.keepAwakes++
	ready := b.conn.alive() && b.conn.serves(spec)
	switch {
	case b.change != nil && b.change.want == nil:
		go func() { b.m.report(b.agent, b.Ready(ctx)) }()
	case b.change == nil && !ready && b.calls == 0:
		// Begun here rather than in a goroutine, so that a Remove that follows finds it.
		b.beginLocked(&spec, func(ctx context.Context) error {
			err := b.start(ctx, spec)
			b.m.report(b.agent, err)
			return err
		})
	}
	return sync.OnceFunc(func() {
		cancel()
		b.mu.Lock()
		if b.keepAwakes--; b.keepAwakes == 0 && b.prepared && b.conn.alive() {
			// A status request ends the shells that were started ahead. If it fails, the check before sleeping does.
			go func(c *conn) { _, _ = c.status(b.m.ctx) }(b.conn)
			b.prepared = false
		}
		b.mu.Unlock()
		b.restartIdle()
	})
}

// Remove deletes the container, ending whatever runs in it, and with purge the volumes too.
// The Box stays usable: its next command makes a new container.
func (b *Box) Remove(ctx context.Context, purge bool) error {
	for {
		b.mu.Lock()
		c := b.change
		mine := c == nil
		if mine {
			c = b.beginLocked(nil, func(ctx context.Context) error {
				return b.end(b.m.rt.Remove(ctx, b.agent, purge))
			})
		}
		b.mu.Unlock()
		// The engine may finish a cancelled request after the removal. So a start is cancelled only if it
		// is slow enough to be a pull or a build.
		if !mine && c.want != nil {
			defer time.AfterFunc(5*time.Second, c.cancel).Stop()
		}
		if err := c.wait(ctx); err != nil {
			return err
		}
		if mine {
			return c.err
		}
	}
}

func (b *Box) inUse() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.change != nil || b.conn.alive()
}

// lost reports whether the box was last known to be running but has no link.
func (b *Box) lost() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.awake && !b.conn.alive()
}

func (b *Box) close() {
	b.mu.Lock()
	c := b.change
	if b.idle != nil {
		b.idle.Stop()
	}
	b.mu.Unlock()
	if c != nil {
		<-c.done
	}
	b.swap(nil)
}
