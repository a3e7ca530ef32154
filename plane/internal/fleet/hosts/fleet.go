// Package hosts holds the plane's SSH connections: which agent reaches which host, one pooled
// connection to each, and commands run over them. Hosts are settings, and trusted keys go to the
// operator's known_hosts.
package hosts

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/doctor"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/sshdial"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Operator stands in place of an agent's name, and reaches every host.
const Operator = ""

// Deps are the parts of the plane that the fleet uses.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Log      *conversation.Log
	Desk     *approval.Desk
	Turns    inbox.Deliverer
}

// Fleet is every host. Add hooks while wiring, before it is used.
type Fleet struct {
	Deps
	Feature   feature.Feature
	known     sshdial.Known
	onConnect []func(ctx context.Context, host string)

	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	mu      sync.Mutex
	started bool
	// links are by host name, or by route for jump hosts.
	links map[string]*link
	// doors bound the logins under way at each address.
	doors map[string]chan struct{}
}

// New returns the fleet. It connects to nothing until its loop starts, or until a host is used.
func New(deps Deps) *Fleet {
	f := &Fleet{Deps: deps, links: map[string]*link{}, doors: map[string]chan struct{}{}}
	f.life, f.end = context.WithCancel(context.Background())
	f.Settings.Check(Check)
	f.Settings.OnChange(f.reconcile)
	f.Secrets.OnChange(f.reconcile)
	f.Secrets.InUse(f.secrets)
	f.Desk.Handle(keyCard, approval.Kind{Decided: f.decided})
	f.Agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error { return shown.DeleteAll(tx, store.Name(name)) }})
	f.Feature = feature.Feature{
		Facts: []feature.Fact{{Label: "hosts", Reveals: policy.Hosts, Tell: f.Describe}}, Checks: []doctor.Check{{Name: "hosts", Run: f.Examine}},
		Problem: f.Problem, Loop: func(context.Context) { f.Start() }, Close: f.Close,
	}
	return f
}

// OnConnect calls fn, in a goroutine of its own, each time a host has been connected to. ctx ends
// with that connection.
func (f *Fleet) OnConnect(fn func(ctx context.Context, host string)) {
	f.onConnect = append(f.onConnect, fn)
}

// Start keeps the hosts that some agent holds connected from now on. It does not wait for them.
func (f *Fleet) Start() {
	f.mu.Lock()
	f.started = true
	f.mu.Unlock()
	f.reconcile()
}

// Close ends every connection.
func (f *Fleet) Close() {
	f.mu.Lock()
	f.end()
	f.mu.Unlock()
	f.tasks.Wait()
}

// goLocked runs fn until Close, unless that has begun.
func (f *Fleet) goLocked(fn func()) {
	if f.life.Err() == nil {
		f.tasks.Go(fn)
	}
}

// Host returns a host's settings, or nil if there is no such host.
func (f *Fleet) Host(name string) *squadv1.HostSettings {
	return f.Settings.Current().GetHosts()[name]
}

func (f *Fleet) secrets() (names []string) {
	for _, host := range f.Settings.Current().GetHosts() {
		for _, name := range []string{host.GetKey(), host.GetPassphrase(), host.GetPassword()} {
			if name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}

// Result is how one host's part of a fan-out ended.
type Result[T any] struct {
	Host  string
	Value T
	Err   error
}

// Each calls fn for every host at the same time, and returns the results in the order of hosts.
// If some of them then wait for their keys to be trusted, it calls AskAboutKeys.
func Each[T any](ctx context.Context, f *Fleet, by tool.Call, hosts []string, fn func(ctx context.Context, host string) (T, error)) []Result[T] {
	results := make([]Result[T], len(hosts))
	var all sync.WaitGroup
	for i, host := range hosts {
		all.Go(func() {
			results[i].Host = host
			defer fault.Recover(&results[i].Err)
			results[i].Value, results[i].Err = fn(ctx, host)
		})
	}
	all.Wait()
	if card := f.AskAboutKeys(by, hosts...); card != "" {
		for i, r := range results {
			if unknownKey(r.Err) != nil {
				results[i].Err = fmt.Errorf("%w; %s", r.Err, Asked(by, card))
			}
		}
	}
	return results
}

// ConnectAll is Connect for hosts at the same time, as by Each. It returns those that failed.
func (f *Fleet) ConnectAll(ctx context.Context, by tool.Call, hosts ...string) (failed []error) {
	connect := func(ctx context.Context, host string) (struct{}, error) { return struct{}{}, f.Connect(ctx, host) }
	for _, r := range Each(ctx, f, by, hosts, connect) {
		if r.Err != nil {
			failed = append(failed, fmt.Errorf("%s: %w", r.Host, r.Err))
		}
	}
	return failed
}

// Reachable returns the first of hosts, in their order, that answers now. All are tried at once.
func (f *Fleet) Reachable(ctx context.Context, hosts []string) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make([]chan error, len(hosts))
	for i, host := range hosts {
		answers[i] = make(chan error, 1)
		go func() { answers[i] <- f.Connect(ctx, host) }()
	}
	var why []string
	for i, host := range hosts {
		err := <-answers[i]
		if err == nil {
			return host, nil
		}
		why = append(why, host+": "+err.Error())
	}
	return "", fault.Unavailable.New("none of the hosts is reachable: %s", strings.Join(why, "; "))
}
