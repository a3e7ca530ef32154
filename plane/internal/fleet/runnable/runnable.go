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
	"github.com/squadplane/squad/plane/internal/base/tasks"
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
	Hosts    *hosts.Hosts
	Jobs     *job.Runner
}

// runnables is every host's runnables.
type runnables struct {
	Deps

	tasks *tasks.Group
	// due fires when a job's run may be able to begin.
	due broadcast.Signal

	mu    sync.Mutex
	cache map[string]*cached
	// offers caches an offer for each set of hosts, and is valid for the settings in offered.
	offers  map[string]*offer
	offered *squadv1.Settings
	// stoppers ends what runs outside turns, for `squad stop`. The values are the agents.
	stoppers map[*context.CancelCauseFunc]string
}

// New returns the runnables' tools and commands, and lets jobs run a runnable.
func New(deps Deps) feature.Feature {
	rs := &runnables{Deps: deps, tasks: tasks.New(), cache: map[string]*cached{}, stoppers: map[*context.CancelCauseFunc]string{}}
	rs.Settings.Check(rs.checkSettings)
	rs.Settings.OnChange(rs.forgetRemoved)
	rs.Secrets.InUse(rs.secrets)
	rs.Hosts.OnConnect(func(host string) { rs.discover(host) })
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
		Commands: rs.commands(), Hooks: feature.Hooks{Ready: rs.ready, Stop: rs.stop}, Loop: rs.loop, Close: rs.tasks.Close,
	}
}

// stoppable returns a context that stopping the agent ends, until done is called.
func (rs *runnables) stoppable(parent context.Context, agent string) (_ context.Context, done func()) {
	ctx, stop := context.WithCancelCause(parent)
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.stoppers[&stop] = agent
	return ctx, func() {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		delete(rs.stoppers, &stop)
		stop(nil)
	}
}

func (rs *runnables) stop(agent string) (had bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for stop, owner := range rs.stoppers {
		if owner == agent {
			(*stop)(errStopped)
			had = true
		}
	}
	return had
}
