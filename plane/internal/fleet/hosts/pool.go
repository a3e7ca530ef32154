package hosts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/fleet/sshdial"
	"github.com/squadplane/squad/proto/backoff"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// sshd allows ten sessions on a connection, and ten logins at a time. Two sessions are kept
	// free for ending the others.
	maxSessions, maxKills, maxLogins = 8, 2, 8
	maxHops                          = 8

	keepAlive = 30 * time.Second
)

// connection is the pool's entry for a host or a jump host. It outlives the SSH clients that it
// dials.
type connection struct {
	// name is a host's name or a destination. It is reached through the hops before it, if any.
	name   string
	before []string
	// depth is 0 for a host itself, 1 for its jump host, 2 for that one's, and so on.
	depth int
	// fingerprint is a hash of the settings and secrets that it is made with.
	fingerprint     [sha256.Size]byte
	sessions, kills chan struct{}
	life            context.Context
	end             context.CancelFunc

	// Hosts.mu guards the rest.
	client  *ssh.Client
	attempt *attempt
	err     error
	retry   *time.Timer
	delay   time.Duration
	// users counts the connections that go, or are about to go, through a jump host.
	users int
}

// attempt is one try at connecting, shared by all who wait for it.
type attempt struct {
	done   chan struct{}
	client *ssh.Client
	err    error
}

func (hs *Hosts) login(h *squadv1.HostSettings) (sshdial.Login, error) {
	var failed error
	get := func(name string) string {
		if name == "" {
			return ""
		}
		value, err := hs.Secrets.Get(name)
		failed = cmp.Or(failed, err)
		return value
	}
	login := sshdial.Login{IdentityFile: h.GetIdentityFile(), Key: get(h.GetKey()), Passphrase: get(h.GetPassphrase()), Password: get(h.GetPassword())}
	return login, failed
}

func (hs *Hosts) fingerprint(name string) [sha256.Size]byte {
	s := hs.Settings.Current()
	h, listed := s.GetHosts()[name]
	login, _ := hs.login(h) // a missing secret is reported by connecting
	return sha256.Sum256(fmt.Appendf(nil, "%t %q", listed, []any{h.GetSsh(), h.GetJump(), login, s.GetFleet().GetSshConfig()}))
}

func poolKey(name string, before []string, depth int) string {
	if depth == 0 {
		return name
	}
	return fmt.Sprintf("%d %s %s", depth, strings.Join(before, ","), name)
}

// jumpHost returns the connection to the last of hops. It is closed once the ctx of every caller
// has ended.
func (hs *Hosts) jumpHost(ctx context.Context, hops []string, depth int) *connection {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	conn := hs.connectionLocked(hops[len(hops)-1], hops[:len(hops)-1], depth)
	conn.users++
	context.AfterFunc(ctx, func() {
		hs.mu.Lock()
		defer hs.mu.Unlock()
		if conn.users--; conn.users > 0 {
			return
		}
		if key := poolKey(conn.name, conn.before, conn.depth); hs.pool[key] == conn {
			delete(hs.pool, key)
		}
		conn.end()
	})
	return conn
}

func (hs *Hosts) connectionLocked(name string, before []string, depth int) *connection {
	key := poolKey(name, before, depth)
	if hs.pool[key] == nil {
		conn := &connection{name: name, before: before, depth: depth, fingerprint: hs.fingerprint(name), sessions: make(chan struct{}, maxSessions), kills: make(chan struct{}, maxKills)}
		conn.life, conn.end = context.WithCancel(hs.tasks.Ctx)
		hs.pool[key] = conn
	}
	return hs.pool[key]
}

func (hs *Hosts) connection(host string) (*connection, error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if Kind(hs.Settings.Current(), host) != "host" {
		return nil, fault.NotFound.New("there is no host called %.80q", host)
	}
	return hs.connectionLocked(host, nil, 0), nil
}

// reconcile drops the connections whose settings have changed, and connects the hosts that are
// given to agents.
func (hs *Hosts) reconcile() {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for key, conn := range hs.pool {
		if conn.fingerprint == hs.fingerprint(conn.name) {
			continue
		}
		delete(hs.pool, key)
		// Work under way finishes on its old connection. A jump host's is closed when its last user is.
		if conn.depth == 0 {
			hs.tasks.Go(func() {
				for range maxSessions {
					_ = acquire(conn.life, conn.sessions)
				}
				conn.end()
			})
		}
	}
	if !hs.started {
		return
	}
	for _, host := range hs.assigned() {
		if conn := hs.connectionLocked(host, nil, 0); conn.client == nil && conn.err == nil {
			hs.attemptLocked(conn)
		}
	}
}

// assigned returns the hosts that some agent reaches.
func (hs *Hosts) assigned() []string {
	s := hs.Settings.Current()
	var names []string
	for _, own := range s.GetAgents() {
		names = append(names, own.GetHosts()...)
	}
	slices.Sort(names)
	return expand(s, slices.Compact(names))
}

func acquire(ctx context.Context, slots chan struct{}) error {
	select {
	case slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// connect returns the connection's SSH client, dialling one if need be.
func (hs *Hosts) connect(ctx context.Context, conn *connection) (*ssh.Client, error) {
	hs.mu.Lock()
	if client := conn.client; client != nil {
		hs.mu.Unlock()
		return client, nil
	}
	a := hs.attemptLocked(conn)
	hs.mu.Unlock()
	select {
	case <-a.done:
		return a.client, a.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-conn.life.Done():
		return nil, errors.New("the host's settings changed, or the plane is stopping")
	}
}

func (hs *Hosts) attemptLocked(conn *connection) *attempt {
	if conn.attempt != nil {
		return conn.attempt
	}
	a := &attempt{done: make(chan struct{})}
	conn.attempt = a
	hs.tasks.Go(func() {
		ctx, done := context.WithCancel(conn.life)
		defer done()
		a.client, a.err = hs.dial(ctx, conn)
		hs.mu.Lock()
		conn.attempt, conn.client, conn.err = nil, a.client, a.err
		hs.retryLocked(conn)
		hs.mu.Unlock()
		if close(a.done); a.err == nil {
			hs.keepAliveLoop(conn, a.client)
		}
	})
	return a
}

// retryLocked redials an agent's host that became unreachable, with backoff. A refused login is not
// repeated, since that can lock the account.
func (hs *Hosts) retryLocked(conn *connection) {
	if conn.retry != nil {
		conn.retry.Stop()
	}
	if !hs.started || conn.depth > 0 || !errors.Is(conn.err, sshdial.ErrUnreachable) {
		return
	}
	conn.delay = backoff.Policy{First: 500 * time.Millisecond, Longest: 5 * time.Minute}.Next(conn.delay)
	conn.retry = time.AfterFunc(conn.delay, func() {
		hs.mu.Lock()
		defer hs.mu.Unlock()
		if conn.life.Err() == nil && conn.client == nil && has(hs.assigned(), conn.name) {
			hs.attemptLocked(conn)
		}
	})
}
