// Package turn is the loop: it takes an agent's messages in order and works on them, one visible
// move at a time. It knows features only by their tools, prompt sections and hooks.
package turn

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/model/catalog"
	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/plane/internal/model/prompt"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// storeRetry is the wait before a turn is tried again after the store refused a write.
const storeRetry = 10 * time.Second

var errStopped = errors.New("stopped by the operator")

// Sender makes one request to a model.
type Sender interface {
	Send(context.Context, *llm.Thread, llm.Request) (llm.Reply, error)
}

// Deps are the parts of the plane that the loop uses.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Log      *conversation.Log
	Inbox    *inbox.Inbox
	Feed     *feed.Feed
	Meter    *spend.Meter
	Desk     *approval.Desk
	Gate     *tool.Gate
	Models   *catalog.Catalog
	Sender   Sender
	// Audience names the outside thread that reads the answer of a turn from an origin, or returns "".
	Audience func(*store.Tx, *squadv1.Origin) string
}

// Runner gives each agent with work to do one goroutine, its owner.
type Runner struct {
	Deps
	hooks    []feature.Hooks
	sections []feature.Section
	windows  prompt.Cache
	// retrying says that the timer for turns whose account is empty is set.
	retrying atomic.Bool

	ctx     context.Context
	suspend context.CancelCauseFunc
	running sync.WaitGroup

	mu      sync.Mutex
	owners  map[string]*owner
	standby standby
}

type owner struct {
	again  bool   // there may be a turn to take
	tasks  []task // these go before any turn
	cancel context.CancelCauseFunc
}

// task is something other than a turn that an owner does.
type task struct {
	fn   func(context.Context) error
	done chan error
}

// New returns a runner that takes no turn until Start.
func New(deps Deps) *Runner {
	r := &Runner{Deps: deps, owners: map[string]*owner{}}
	r.ctx, r.suspend = context.WithCancelCause(context.Background())
	r.Settings.Check(func(next *squadv1.Settings) error {
		_, err := readLimits(next)
		return err
	})
	r.Settings.OnChange(r.Unpause)
	r.Secrets.OnChange(r.Unpause)
	r.Meter.OnNewDay(r.Unpause)
	r.Desk.Handle(prompt.CallCard, approval.Kind{Edit: r.editCall, Decided: r.decided})
	r.Desk.Handle(prompt.ResultCard, approval.Kind{Decided: r.decided})
	r.Agents.Hook(agent.Hooks{
		Halt: func(ctx context.Context, name string) error {
			return r.Interrupt(ctx, name, func(context.Context) error {
				r.windows.Take(name)
				return nil
			})
		},
		Purge: func(tx *store.Tx, name string) error { return records.Delete(tx, store.Name(name)) },
	})
	return r
}

// Install adds a feature's hooks and its sections of the system prompt. Call it before Start.
func (r *Runner) Install(f feature.Feature) {
	r.hooks, r.sections = append(r.hooks, f.Hooks), append(r.sections, f.Sections...)
}

// Start takes up the turns and messages that the last run of the plane left.
func (r *Runner) Start() error {
	unfinished, err := r.recover()
	if err != nil {
		return err
	}
	for _, name := range r.Agents.Names() {
		if unfinished[name] || r.Agents.Get(name).GetQueued() > 0 {
			r.kick(name)
		}
	}
	return nil
}

// Close sets every turn aside for the next Start. Commands in sandboxes keep running.
func (r *Runner) Close() {
	r.mu.Lock()
	r.suspend(tool.ErrSuspended)
	r.mu.Unlock()
	r.running.Wait()
}

// Unpause has every paused turn look again at what it waits for.
func (r *Runner) Unpause() {
	r.mu.Lock()
	// A turn that is just now pausing may have read the state from before the change.
	for _, o := range r.owners {
		o.again = true
	}
	r.mu.Unlock()
	for _, name := range r.Agents.Names() {
		if r.Agents.Get(name).GetActivity() == squadv1.Activity_ACTIVITY_PAUSED {
			r.kick(name)
		}
	}
}

// Progress shows a line about the sandbox to those who watch an agent's turn.
func (r *Runner) Progress(name, line string) {
	if r.Agents.Get(name).GetActivity() == squadv1.Activity_ACTIVITY_WORKING {
		r.Log.Stream(name, squadv1.DeltaKind_DELTA_KIND_PROGRESS, validLine(line))
	}
}

// with changes an agent's owner, starting one if need be. It reports false after Close.
func (r *Runner) with(name string, fn func(*owner)) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return false
	}
	o := r.owners[name]
	if o == nil {
		o = &owner{cancel: func(error) {}}
		r.owners[name] = o
		r.running.Go(func() {
			for step := r.next(name, o); step != nil; step = r.next(name, o) {
				step()
			}
		})
	}
	fn(o)
	return true
}

func (r *Runner) kick(name string) { r.with(name, func(o *owner) { o.again = true }) }

// next returns what the owner is to do next, or retires it and returns nil.
func (r *Runner) next(name string, o *owner) func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	o.cancel(nil)
	if o.again && r.standby.why != nil {
		o.again, r.standby.waiting[name] = false, true
	}
	if len(o.tasks) == 0 && (!o.again || r.ctx.Err() != nil) {
		delete(r.owners, name)
		return nil
	}
	ctx, cancel := context.WithCancelCause(r.ctx)
	o.cancel = cancel
	if len(o.tasks) > 0 {
		j := o.tasks[0]
		o.tasks = o.tasks[1:]
		return func() { j.done <- j.fn(ctx) }
	}
	o.again = false
	return func() {
		if err := r.work(ctx, name); err != nil {
			slog.Error("a turn could not be stored, and will be tried again", "agent", name, "error", err)
			time.AfterFunc(storeRetry, func() { r.kick(name) })
		}
	}
}

// do has the agent's owner run fn before its next turn.
func (r *Runner) do(ctx context.Context, name string, interrupt bool, fn func(context.Context) error) error {
	j := task{fn: fn, done: make(chan error, 1)}
	accepted := r.with(name, func(o *owner) {
		o.tasks, o.again = append(o.tasks, j), true
		if interrupt {
			o.cancel(errStopped)
		}
	})
	if !accepted {
		return fault.Unavailable.New("%w", tool.ErrSuspended)
	}
	select {
	case err := <-j.done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Interrupt stops the agent's turn, if it has one, and runs fn before another can begin.
func (r *Runner) Interrupt(ctx context.Context, name string, fn func(context.Context) error) error {
	return r.do(ctx, name, true, func(ctx context.Context) error {
		// A running turn has ended itself by now; a parked one has not.
		t, err := r.resume(name)
		if t != nil {
			err = t.finish(ctx, stopped("%s", errStopped))
		}
		if err != nil {
			return err
		}
		return fn(ctx)
	})
}

// Stop ends the agent's turn, and reports whether there was one.
func (r *Runner) Stop(ctx context.Context, name string) (bool, error) {
	had := r.Agents.Get(name).GetActivity() != squadv1.Activity_ACTIVITY_IDLE
	for _, h := range r.hooks {
		had = h.Stop != nil && h.Stop(name) || had
	}
	return had, r.Interrupt(ctx, name, func(context.Context) error { return nil })
}

// Between runs fn while the agent is between turns, and refuses if it is in one. Whatever changes
// what the model sees, or the files under it, goes through here.
func (r *Runner) Between(ctx context.Context, name string, fn func(context.Context) error) error {
	idle := func() error {
		if r.Agents.Get(name).GetActivity() != squadv1.Activity_ACTIVITY_IDLE {
			return fault.Precondition.New("%[1]s is in a turn; wait for it, or end it with `squad stop %[1]s`", name)
		}
		return nil
	}
	if err := idle(); err != nil {
		return err
	}
	return r.do(ctx, name, false, func(own context.Context) error {
		if err := errors.Join(context.Cause(ctx), idle()); err != nil {
			return err
		}
		return fn(own)
	})
}
