// Package runnable offers what hosts have installed with runspec: as tools, as /run, and as the
// action of a job. It finds them, decides a call's level, runs it, and keeps the denylist.
package runnable

import (
	"context"
	"errors"
	"sync"

	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/core/tool/search"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

var errStopped = errors.New("the operator stopped it")

// Deps are the parts of the plane that runnables use.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Gate     *tool.Gate
	Hosts    *hosts.Fleet
	Jobs     *job.Runner
}

// Runnables is every host's runnables.
type Runnables struct {
	Deps

	life context.Context
	end  context.CancelCauseFunc
	work sync.WaitGroup
	// due fires when a job's run may be able to begin.
	due broadcast.Signal

	mu      sync.Mutex
	shelves map[string]*shelf
	// offers are by the hosts that an agent has, and hold for the settings in offered.
	offers  map[string]*offer
	offered *squadv1.Settings
	// outside holds what runs outside turns, for squad stop.
	outside map[*task]bool
}

type task struct {
	agent string
	stop  context.CancelCauseFunc
}

// New returns the runnables' tools and commands, and lets jobs run a runnable.
func New(deps Deps) feature.Feature {
	rs := &Runnables{Deps: deps, shelves: map[string]*shelf{}, outside: map[*task]bool{}}
	rs.life, rs.end = context.WithCancelCause(context.Background())
	rs.Settings.Check(rs.checkSettings)
	rs.Settings.OnChange(rs.forgetRemoved)
	rs.Secrets.InUse(rs.secrets)
	rs.Hosts.OnConnect(func(_ context.Context, host string) { rs.discover(host) })
	rs.handleJobs()
	return feature.Feature{
		Sources: []tool.Source{
			tool.When(func(agent string) bool { return len(rs.installed(agent)) > 0 }, rs.listTool(), rs.denylistTool()),
			search.New(rs.Gate, rs.Settings, search.Options{
				Search: "search_runnables", Describe: "describe_runnable", Run: "run_runnable", Of: "the runnables on your hosts",
				Filters: map[string]string{"host": "Only those on this host", "group": "Only those on this group's hosts, or in this environment"},
				Beside:  map[string]string{"host": "The host or group to run it on", "command": "Its subcommand"},
				Reveals: policy.Hosts,
				Items:   func(agent string) []search.Item { return rs.offer(agent).items },
			}),
		},
		Commands: rs.Commands(), Hooks: feature.Hooks{Ready: rs.ready, Stop: rs.stop}, Loop: rs.Run, Close: rs.Close,
	}
}

// Close ends what is running, while the connections are still there to do it.
func (rs *Runnables) Close() {
	rs.mu.Lock()
	rs.end(tool.ErrSuspended)
	rs.mu.Unlock()
	rs.work.Wait()
}

// goLocked runs fn where Close waits for it, and reports false if that has begun.
func (rs *Runnables) goLocked(fn func()) bool {
	if rs.life.Err() != nil {
		return false
	}
	rs.work.Go(fn)
	return true
}

// stoppable returns a context that stopping the agent ends, until done is called.
func (rs *Runnables) stoppable(parent context.Context, agent string) (_ context.Context, done func()) {
	ctx, stop := context.WithCancelCause(parent)
	t := &task{agent, stop}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.outside[t] = true
	return ctx, func() {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		delete(rs.outside, t)
		stop(nil)
	}
}

func (rs *Runnables) stop(agent string) (had bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for t := range rs.outside {
		if t.agent == agent {
			t.stop(errStopped)
			had = true
		}
	}
	return had
}
