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

// link is the one connection to a host, or to a jump host, and its successors.
type link struct {
	// name is a host's name or a destination. It is reached through the hops before it, if any.
	name   string
	before []string
	// depth counts the hosts that this is a jump host for; it is 0 for a host's own link.
	depth int
	// print changes when a new connection would be made differently.
	print           [sha256.Size]byte
	sessions, kills chan struct{}
	life            context.Context
	end             context.CancelFunc

	// These are under Fleet.mu.
	client  *ssh.Client
	attempt *attempt
	err     error
	retry   *time.Timer
	delay   time.Duration
	// riders counts the connections that go, or are about to go, through a jump host.
	riders int
}

// attempt is one try at connecting, shared by all who wait for it.
type attempt struct {
	done   chan struct{}
	client *ssh.Client
	err    error
}

func (f *Fleet) login(h *squadv1.HostSettings) (sshdial.Login, error) {
	var failed error
	get := func(name string) string {
		if name == "" {
			return ""
		}
		value, err := f.Secrets.Get(name)
		failed = cmp.Or(failed, err)
		return value
	}
	login := sshdial.Login{IdentityFile: h.GetIdentityFile(), Key: get(h.GetKey()), Passphrase: get(h.GetPassphrase()), Password: get(h.GetPassword())}
	return login, failed
}

func (f *Fleet) print(name string) [sha256.Size]byte {
	s := f.Settings.Current()
	h, listed := s.GetHosts()[name]
	login, _ := f.login(h) // a missing secret is reported by connecting
	return sha256.Sum256(fmt.Appendf(nil, "%t %q", listed, []any{h.GetSsh(), h.GetJump(), login, s.GetFleet().GetSshConfig()}))
}

func linkKey(name string, before []string, depth int) string {
	if depth == 0 {
		return name
	}
	return fmt.Sprintf("%d %s %s", depth, strings.Join(before, ","), name)
}

// ride returns the link to the last of hops, which is kept until ctx ends for its last rider.
func (f *Fleet) ride(ctx context.Context, hops []string, depth int) *link {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.linkLocked(hops[len(hops)-1], hops[:len(hops)-1], depth)
	l.riders++
	context.AfterFunc(ctx, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if l.riders--; l.riders > 0 {
			return
		}
		if key := linkKey(l.name, l.before, l.depth); f.links[key] == l {
			delete(f.links, key)
		}
		l.end()
	})
	return l
}

func (f *Fleet) linkLocked(name string, before []string, depth int) *link {
	key := linkKey(name, before, depth)
	if f.links[key] == nil {
		l := &link{name: name, before: before, depth: depth, print: f.print(name), sessions: make(chan struct{}, maxSessions), kills: make(chan struct{}, maxKills)}
		l.life, l.end = context.WithCancel(f.life)
		f.links[key] = l
	}
	return f.links[key]
}

func (f *Fleet) link(host string) (*link, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if Kind(f.Settings.Current(), host) != "host" {
		return nil, fault.NotFound.New("there is no host called %.80q", host)
	}
	return f.linkLocked(host, nil, 0), nil
}

// reconcile lets go of links whose settings have changed, and connects the hosts that agents hold.
func (f *Fleet) reconcile() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, l := range f.links {
		if l.print == f.print(l.name) {
			continue
		}
		delete(f.links, key)
		// Work under way ends on the connection that it began on. A jump host's ends with its riders.
		if l.depth == 0 {
			f.goLocked(func() {
				for range maxSessions {
					_ = take(l.life, l.sessions)
				}
				l.end()
			})
		}
	}
	if !f.started {
		return
	}
	for _, host := range f.held() {
		if l := f.linkLocked(host, nil, 0); l.client == nil && l.err == nil {
			f.attemptLocked(l)
		}
	}
}

// held returns the hosts that some agent reaches.
func (f *Fleet) held() []string {
	s := f.Settings.Current()
	var names []string
	for _, own := range s.GetAgents() {
		names = append(names, own.GetHosts()...)
	}
	slices.Sort(names)
	return expand(s, slices.Compact(names))
}

func take(ctx context.Context, slots chan struct{}) error {
	select {
	case slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// connect returns the link's connection, making one if need be.
func (f *Fleet) connect(ctx context.Context, l *link) (*ssh.Client, error) {
	f.mu.Lock()
	if client := l.client; client != nil {
		f.mu.Unlock()
		return client, nil
	}
	a := f.attemptLocked(l)
	f.mu.Unlock()
	select {
	case <-a.done:
		return a.client, a.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-l.life.Done():
		return nil, errors.New("the host's settings changed, or the plane is stopping")
	}
}

func (f *Fleet) attemptLocked(l *link) *attempt {
	if l.attempt != nil {
		return l.attempt
	}
	a := &attempt{done: make(chan struct{})}
	l.attempt = a
	f.goLocked(func() {
		ctx, done := context.WithCancel(l.life)
		defer done()
		a.client, a.err = f.dial(ctx, l)
		f.mu.Lock()
		l.attempt, l.client, l.err = nil, a.client, a.err
		f.retryLocked(l)
		f.mu.Unlock()
		if close(a.done); a.err == nil {
			f.keep(l, a.client)
		}
	})
	return a
}

// retryLocked comes back to a held host that went away, ever more slowly. A refused login is not
// repeated, since that can lock the account.
func (f *Fleet) retryLocked(l *link) {
	if l.retry != nil {
		l.retry.Stop()
	}
	if !f.started || l.depth > 0 || !errors.Is(l.err, sshdial.ErrUnreachable) {
		return
	}
	l.delay = backoff.Policy{First: 500 * time.Millisecond, Longest: 5 * time.Minute}.Next(l.delay)
	l.retry = time.AfterFunc(l.delay, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if l.life.Err() == nil && l.client == nil && has(f.held(), l.name) {
			f.attemptLocked(l)
		}
	})
}
