package agent

import (
	"context"
	"regexp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const maxAgents = 10_000

var validName = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,30}[a-z0-9])?$`)

// ValidName reports whether an agent can have this name.
func ValidName(name string) bool { return validName.MatchString(name) }

// Stored returns the agents' names as tx has them.
func Stored(tx *store.Tx) (names []string) {
	for _, key := range records.Keys(tx, store.Range{}) {
		names = append(names, key.FirstName())
	}
	return names
}

// Hooks are a feature's part in the making and removing of agents. Any may be nil.
type Hooks struct {
	// Create writes the feature's first records, in the commit that makes the agent.
	Create func(tx *store.Tx, name string) error
	// Created sets the feature's part of a new agent's state, after that commit.
	Created func(name string)
	// Halt ends work in progress. Every Halt returns before any Remove is called.
	Halt func(ctx context.Context, name string) error
	// Remove frees what the agent has outside the store, such as its container; with purge, its data too.
	Remove func(ctx context.Context, name string, purge bool) error
	// Purge deletes the feature's records, in the commit that deletes the agent.
	Purge func(tx *store.Tx, name string) error
}

// Hook adds a feature's hooks.
func (r *Registry) Hook(h Hooks) { r.hooks = append(r.hooks, h) }

// claim gives one caller at a time the right to make or remove an agent.
func (r *Registry) claim(name string, exists bool) (release func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch _, known := r.rows[name]; {
	case r.changing[name]:
		return nil, busy(name)
	case exists && !known:
		return nil, r.unknownLocked(name)
	case !exists && known:
		return nil, fault.Exists.New("there is already an agent called %[1]s; pick another name, or delete it with `squad rm %[1]s --purge`", name)
	case !exists && len(r.rows) >= maxAgents:
		return nil, fault.Exhausted.New("a plane can have %d agents; purge some first", maxAgents)
	}
	r.changing[name] = true
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.changing, name)
	}, nil
}

// Create makes an agent. overrides may be nil.
func (r *Registry) Create(name string, overrides *squadv1.AgentSettings) (*squadv1.Agent, error) {
	return r.CreateWorker(name, "", overrides, func(*store.Tx) error { return nil })
}

// CreateWorker makes an agent that works for another, with other writes in the same commit.
func (r *Registry) CreateWorker(name, orchestrator string, overrides *squadv1.AgentSettings, also func(*store.Tx) error) (*squadv1.Agent, error) {
	if name = clean(name); !validName.MatchString(name) {
		return nil, fault.Invalid.New("%.64q cannot be an agent's name: use up to 32 letters, digits and hyphens, starting with a letter, like scout or build-2", name)
	}
	release, err := r.claim(name, false)
	if err != nil {
		return nil, err
	}
	defer release()
	rec := &record{Created: time.Now(), Orchestrator: orchestrator}
	err = r.cfg.UpdateWith(func(next *squadv1.Settings) error {
		if proto.Size(overrides) > 0 {
			proto.Merge(settings.Overrides(next, name), overrides)
		}
		return nil
	}, func(tx *store.Tx) error {
		tx.OnCommit(func() { r.add(name, rec) })
		if err := records.Put(tx, store.Name(name), rec); err != nil {
			return err
		}
		if err := also(tx); err != nil {
			return err
		}
		return r.each(func(h Hooks) error { return write(h.Create, tx, name) })
	})
	if err != nil {
		return nil, err
	}
	for _, h := range r.hooks {
		if h.Created != nil {
			h.Created(name)
		}
	}
	return r.Get(name), nil
}

// Remove stops an agent from taking turns, ends its work and removes its container. With purge, everything
// else goes too, the record last, so that a purge that fails can be asked for again.
func (r *Registry) Remove(ctx context.Context, name string, purge bool) error {
	release, err := r.claim(name, true)
	if err != nil {
		return err
	}
	defer release()
	if err := r.db.Update(func(tx *store.Tx) error { return r.markRemoved(tx, name, true) }); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	err = r.each(func(h Hooks) error {
		if h.Halt == nil {
			return nil
		}
		return h.Halt(ctx, name)
	})
	if err != nil {
		return err
	}
	err = r.each(func(h Hooks) error {
		if h.Remove == nil {
			return nil
		}
		return h.Remove(ctx, name, purge)
	})
	if err != nil || !purge {
		return err
	}
	return r.cfg.UpdateWith(func(next *squadv1.Settings) error {
		delete(next.Agents, name)
		return nil
	}, func(tx *store.Tx) error {
		tx.OnCommit(func() { r.forget(name) })
		if err := r.each(func(h Hooks) error { return write(h.Purge, tx, name) }); err != nil {
			return err
		}
		return records.Delete(tx, store.Name(name))
	})
}

func (r *Registry) each(fn func(Hooks) error) error {
	for _, h := range r.hooks {
		if err := fn(h); err != nil {
			return err
		}
	}
	return nil
}

func write(hook func(*store.Tx, string) error, tx *store.Tx, name string) error {
	if hook == nil {
		return nil
	}
	return hook(tx, name)
}

func (r *Registry) forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.revision++
	r.purged[name] = r.revision
	delete(r.rows, name)
	r.changed.Fire()
}

// Reactivate lets a removed agent take turns again, because the operator has spoken to it.
func (r *Registry) Reactivate(tx *store.Tx, name string) error {
	r.mu.RLock()
	changing := r.changing[name]
	r.mu.RUnlock()
	if changing {
		return busy(name)
	}
	return r.markRemoved(tx, name, false)
}

// markRemoved sets what the API calls held: events for the agent wait in its inbox.
func (r *Registry) markRemoved(tx *store.Tx, name string, removed bool) error {
	rec, err := load(tx, name)
	if err != nil || rec.Removed == removed {
		return err
	}
	rec.Removed = removed
	tx.OnCommit(func() { r.Set(name, func(a *squadv1.Agent) { a.Held = removed }) })
	return records.Put(tx, store.Name(name), rec)
}
