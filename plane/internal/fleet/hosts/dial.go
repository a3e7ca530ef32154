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

func (hs *Hosts) connectTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	limit, _, _ := timeouts(hs.Settings.Current()) // checked when they were set
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer in %s", limit))
}

// dial connects. ctx lasts as long as the connection is wanted.
func (hs *Hosts) dial(ctx context.Context, conn *connection) (*ssh.Client, error) {
	if conn.depth > maxHops {
		return nil, fmt.Errorf("the jump hosts go round in a circle, or are more than %d", maxHops)
	}
	s := hs.Settings.Current()
	h := s.GetHosts()[conn.name]
	destination, err := sshdial.Parse(cmp.Or(h.GetSsh(), conn.name))
	if err != nil {
		return nil, err
	}
	login, err := hs.login(h)
	if err != nil {
		return nil, err
	}
	var route *sshdial.Route
	err = hs.admit(ctx, "", func(ctx context.Context) (err error) {
		route, err = sshdial.Resolve(ctx, s.GetFleet().GetSshConfig(), destination)
		return err
	})
	if err != nil {
		return nil, err
	}
	before := conn.before
	if len(before) == 0 {
		before = Hops(cmp.Or(h.GetJump(), route.Jump))
	}
	var via, client *ssh.Client
	if len(before) > 0 {
		jump := hs.jumpHost(ctx, before, conn.depth+1)
		if via, err = hs.connect(ctx, jump); err != nil && conn.depth == 0 {
			return nil, fmt.Errorf("by way of %s: %w", jump.name, err)
		} else if err != nil {
			return nil, err
		}
	}
	err = hs.admit(ctx, strings.Join(before, ",")+" "+route.Address(), func(ctx context.Context) (err error) {
		client, err = sshdial.Open(ctx, route, login, &hs.known, via)
		return err
	})
	return client, err
}

// admit runs fn within the connect timeout, and at most maxLogins at a time for one address.
func (hs *Hosts) admit(ctx context.Context, address string, fn func(context.Context) error) error {
	hs.mu.Lock()
	if hs.logins[address] == nil {
		hs.logins[address] = make(chan struct{}, maxLogins)
	}
	slots := hs.logins[address]
	hs.mu.Unlock()
	if err := acquire(ctx, slots); err != nil {
		return err
	}
	defer func() { <-slots }()
	ctx, cancel := hs.connectTimeout(ctx)
	defer cancel()
	return fn(ctx)
}

// keepAliveLoop pings a connection until it ends.
func (hs *Hosts) keepAliveLoop(conn *connection, client *ssh.Client) {
	ctx, lost := context.WithCancel(conn.life)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() {
		_ = client.Wait() // however it ended, it is gone
		lost()
	})
	if conn.depth == 0 && hs.onConnect != nil {
		helpers.Go(func() { hs.onConnect(conn.name) })
	}
	for {
		select {
		case <-ctx.Done():
			hs.drop(conn, client)
			return
		case <-time.After(keepAlive):
			// The wait is long, since the answer may queue behind a transfer.
			wait, cancel := context.WithTimeout(ctx, 2*keepAlive)
			if ping(wait, client) != nil {
				lost()
			}
			cancel()
			hs.mu.Lock()
			conn.delay = 0
			hs.mu.Unlock()
		}
	}
}

// ping returns errLost unless the server answers. Any answer will do.
func ping(ctx context.Context, client *ssh.Client) error {
	answered := make(chan error, 1)
	go func() {
		_, _, err := client.SendRequest("keepalive@openssh.com", true, nil)
		answered <- err
	}()
	select {
	case err := <-answered:
		if err == nil {
			return nil
		}
	case <-ctx.Done():
	}
	return errLost
}

var errLost = fmt.Errorf("%w: the connection was lost", sshdial.ErrUnreachable)

func (hs *Hosts) drop(conn *connection, client *ssh.Client) {
	client.Close()
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if conn.client == client {
		conn.client, conn.err = nil, errLost
		hs.retryLocked(conn)
	}
}

// Connect makes sure that a host answers now.
func (hs *Hosts) Connect(ctx context.Context, host string) error {
	conn, err := hs.connection(host)
	if err != nil {
		return err
	}
	return hs.use(ctx, conn, ping)
}

// use calls try, which must have no effect on the host if it fails. A connection can die silently,
// so one that does not answer in time is replaced, once.
func (hs *Hosts) use(ctx context.Context, conn *connection, try func(context.Context, *ssh.Client) error) (err error) {
	for range 2 {
		var client *ssh.Client
		if client, err = hs.connect(ctx, conn); err != nil {
			return err
		}
		wait, cancel := hs.connectTimeout(ctx)
		err = try(wait, client)
		cancel()
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); err == nil || refused {
			return err
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		hs.drop(conn, client)
	}
	return err
}
