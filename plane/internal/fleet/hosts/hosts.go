// Package hosts has the plane's SSH hosts: which agent reaches which, one pooled connection to
// each, and commands run over them. Hosts are settings, and trusted keys go to the operator's
// known_hosts.
package hosts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/tasks"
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

// Deps are the parts of the plane that hosts use.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Log      *conversation.Log
	Desk     *approval.Desk
	Turns    inbox.Deliverer
}

// Hosts is every SSH host, and the pool of connections to them.
type Hosts struct {
	Deps
	Feature   feature.Feature
	known     sshdial.Known
	onConnect func(host string)

	tasks *tasks.Group

	mu      sync.Mutex
	started bool
	// pool has the connections by host name, or by route for jump hosts.
	pool map[string]*connection
	// logins has a semaphore for each address, which bounds the logins under way there.
	logins map[string]chan struct{}
}

// New returns the hosts. It connects to nothing until its loop starts, or until a host is used.
func New(deps Deps) *Hosts {
	hs := &Hosts{Deps: deps, tasks: tasks.New(), pool: map[string]*connection{}, logins: map[string]chan struct{}{}}
	hs.Settings.Check(Check)
	hs.Settings.OnChange(hs.reconcile)
	hs.Secrets.OnChange(hs.reconcile)
	hs.Secrets.InUse(hs.secrets)
	hs.Desk.Handle(keyCard, approval.Kind{Decided: hs.decided})
	hs.Agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error { return shown.DeleteAll(tx, store.Name(name)) }})
	hs.Feature = feature.Feature{
		Facts: []feature.Fact{{Label: "hosts", Reveals: policy.Hosts, Tell: hs.Describe}}, Checks: []doctor.Check{{Name: "hosts", Run: hs.healthCheck}},
		Problem: hs.Problem, Loop: func(context.Context) { hs.Start() }, Close: hs.Close,
	}
	return hs
}

// OnConnect sets the one function that is called, in a goroutine of its own, each time a host has
// been connected to. Call it before the plane starts.
func (hs *Hosts) OnConnect(fn func(host string)) { hs.onConnect = fn }

// Start keeps the hosts that are given to some agent connected from now on. It does not wait for
// them.
func (hs *Hosts) Start() {
	hs.mu.Lock()
	hs.started = true
	hs.mu.Unlock()
	hs.reconcile()
}

// Close ends every connection.
func (hs *Hosts) Close() { hs.tasks.Close() }

// Host returns a host's settings, or nil if there is no such host.
func (hs *Hosts) Host(name string) *squadv1.HostSettings {
	return hs.Settings.Current().GetHosts()[name]
}

func (hs *Hosts) secrets() (names []string) {
	for _, host := range hs.Settings.Current().GetHosts() {
		names = append(names, host.GetKey(), host.GetPassphrase(), host.GetPassword())
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// Result is how one host's part of a fan-out ended.
type Result[T any] struct {
	Host  string
	Value T
	Err   error
}

// Each calls fn for every host at the same time, and returns the results in the order of hosts.
// If some of them then wait for their keys to be trusted, it calls AskAboutKeys.
func Each[T any](ctx context.Context, hs *Hosts, by tool.Call, hosts []string, fn func(ctx context.Context, host string) (T, error)) []Result[T] {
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
	if card := hs.AskAboutKeys(by, hosts...); card != "" {
		for i, r := range results {
			if unknownKey(r.Err) != nil {
				results[i].Err = fmt.Errorf("%w; %s", r.Err, Asked(by, card))
			}
		}
	}
	return results
}

// ConnectAll is Connect for hosts at the same time, as by Each. It returns those that failed.
func (hs *Hosts) ConnectAll(ctx context.Context, by tool.Call, hosts ...string) (failed []error) {
	connect := func(ctx context.Context, host string) (struct{}, error) { return struct{}{}, hs.Connect(ctx, host) }
	for _, r := range Each(ctx, hs, by, hosts, connect) {
		if r.Err != nil {
			failed = append(failed, fmt.Errorf("%s: %w", r.Host, r.Err))
		}
	}
	return failed
}

// Reachable returns the first of hosts, in their order, that answers now. All are tried at once.
func (hs *Hosts) Reachable(ctx context.Context, hosts []string) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make([]chan error, len(hosts))
	for i, host := range hosts {
		answers[i] = make(chan error, 1)
		go func() { answers[i] <- hs.Connect(ctx, host) }()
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
