package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/squadplane/squad/plane/internal/fleet/sshdial"
)

func (f *Fleet) connectTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	limit, _, _ := timeouts(f.Settings.Current()) // checked when they were set
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer in %s", limit))
}

// dial connects. ctx lasts as long as the connection is wanted.
func (f *Fleet) dial(ctx context.Context, l *link) (*ssh.Client, error) {
	if l.depth > maxHops {
		return nil, fmt.Errorf("the jump hosts go round in a circle, or are more than %d", maxHops)
	}
	s := f.Settings.Current()
	h := s.GetHosts()[l.name]
	destination, err := sshdial.Parse(cmp.Or(h.GetSsh(), l.name))
	if err != nil {
		return nil, err
	}
	login, err := f.login(h)
	if err != nil {
		return nil, err
	}
	var route *sshdial.Route
	err = f.admit(ctx, "", func(ctx context.Context) (err error) {
		route, err = sshdial.Resolve(ctx, s.GetFleet().GetSshConfig(), destination)
		return err
	})
	if err != nil {
		return nil, err
	}
	before := l.before
	if len(before) == 0 {
		before = Hops(cmp.Or(h.GetJump(), route.Jump))
	}
	var via, client *ssh.Client
	if len(before) > 0 {
		jump := f.ride(ctx, before, l.depth+1)
		if via, err = f.connect(ctx, jump); err != nil && l.depth == 0 {
			return nil, fmt.Errorf("by way of %s: %w", jump.name, err)
		} else if err != nil {
			return nil, err
		}
	}
	err = f.admit(ctx, strings.Join(before, ",")+" "+route.Address(), func(ctx context.Context) (err error) {
		client, err = sshdial.Open(ctx, route, login, &f.known, via)
		return err
	})
	return client, err
}

// admit runs one of a few at a time behind the same door, with the time that connecting may take.
func (f *Fleet) admit(ctx context.Context, door string, fn func(context.Context) error) error {
	f.mu.Lock()
	if f.doors[door] == nil {
		f.doors[door] = make(chan struct{}, maxLogins)
	}
	slots := f.doors[door]
	f.mu.Unlock()
	if err := take(ctx, slots); err != nil {
		return err
	}
	defer func() { <-slots }()
	ctx, cancel := f.connectTimeout(ctx)
	defer cancel()
	return fn(ctx)
}

// keep looks after a connection until it ends.
func (f *Fleet) keep(l *link, client *ssh.Client) {
	ctx, lost := context.WithCancel(l.life)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() {
		_ = client.Wait() // however it ended, it is gone
		lost()
	})
	if l.depth == 0 {
		for _, hook := range f.onConnect {
			helpers.Go(func() { hook(ctx, l.name) })
		}
	}
	for {
		select {
		case <-ctx.Done():
			f.drop(l, client)
			return
		case <-time.After(keepAlive):
			// Patience, since the answer may queue behind a transfer.
			wait, cancel := context.WithTimeout(ctx, 2*keepAlive)
			if !ping(wait, client) {
				lost()
			}
			cancel()
			f.mu.Lock()
			l.delay = 0
			f.mu.Unlock()
		}
	}
}

// ping reports whether the server answers. Any answer will do.
func ping(ctx context.Context, client *ssh.Client) bool {
	answered := make(chan bool, 1)
	go func() {
		_, _, err := client.SendRequest("keepalive@openssh.com", true, nil)
		answered <- err == nil
	}()
	select {
	case ok := <-answered:
		return ok
	case <-ctx.Done():
		return false
	}
}

var errLost = fmt.Errorf("%w: the connection was lost", sshdial.ErrUnreachable)

func (f *Fleet) drop(l *link, client *ssh.Client) {
	client.Close()
	f.mu.Lock()
	defer f.mu.Unlock()
	if l.client == client {
		l.client, l.err = nil, errLost
		f.retryLocked(l)
	}
}

// Connect makes sure that a host answers now.
func (f *Fleet) Connect(ctx context.Context, host string) error {
	l, err := f.link(host)
	if err != nil {
		return err
	}
	return f.use(ctx, l, func(ctx context.Context, client *ssh.Client) error {
		if !ping(ctx, client) {
			return errLost
		}
		return nil
	})
}

// use calls try, which must have no effect on the host if it fails. A connection can die without a
// word, so one that fails to answer in time is replaced, once.
func (f *Fleet) use(ctx context.Context, l *link, try func(context.Context, *ssh.Client) error) (err error) {
	for range 2 {
		var client *ssh.Client
		if client, err = f.connect(ctx, l); err != nil {
			return err
		}
		wait, cancel := f.connectTimeout(ctx)
		err = try(wait, client)
		cancel()
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); err == nil || refused {
			return err
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		f.drop(l, client)
	}
	return err
}
