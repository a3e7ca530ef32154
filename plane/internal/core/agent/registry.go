// Package agent knows which agents exist, and keeps in memory the state of each one that clients
// see. Features update their part of it with Set.
package agent

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

type record struct {
	Created      time.Time `json:"created"`
	Removed      bool      `json:"held,omitempty"`
	Orchestrator string    `json:"orchestrator,omitempty"`
}

var records = store.JSON[record]("agents")

type row struct {
	agent    *squadv1.Agent // replaced, never changed
	revision uint64
}

// Registry is the set of agents. Register hooks before the plane starts.
type Registry struct {
	db    *store.DB
	cfg   *settings.Store
	hooks []Hooks
	// epoch tells this run's revisions from an earlier run's.
	epoch   string
	changed broadcast.Signal

	mu       sync.RWMutex
	rows     map[string]row
	purged   map[string]uint64 // the revision at which each went
	changing map[string]bool   // being made or removed
	revision uint64
}

// Open loads the agents.
func Open(db *store.DB, cfg *settings.Store) (*Registry, error) {
	r := &Registry{
		db: db, cfg: cfg, epoch: rand.Text()[:8],
		rows: map[string]row{}, purged: map[string]uint64{}, changing: map[string]bool{},
	}
	cfg.Check(r.checkOverrides)
	return r, db.View(func(tx *store.Tx) error {
		return records.Scan(tx, store.Range{}, func(key store.Key, rec *record) bool {
			r.add(key.FirstName(), rec)
			return true
		})
	})
}

func (r *Registry) add(name string, rec *record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.purged, name)
	r.postLocked(&squadv1.Agent{Name: name, Created: timestamppb.New(rec.Created), Held: rec.Removed, Orchestrator: rec.Orchestrator, Activity: squadv1.Activity_ACTIVITY_IDLE})
}

func (r *Registry) postLocked(a *squadv1.Agent) {
	r.revision++
	r.rows[a.GetName()] = row{agent: a, revision: r.revision}
	r.changed.Fire()
}

func (r *Registry) checkOverrides(next *squadv1.Settings) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for name := range next.GetAgents() {
		if _, known := r.rows[name]; !known && !r.changing[name] {
			return fmt.Errorf("agents.%s: %w", name, r.unknownLocked(name))
		}
	}
	return nil
}

func (r *Registry) unknownLocked(name string) error {
	if len(r.rows) == 0 {
		return fault.NotFound.New("no agent is called %.64q; make one with `squad new NAME`", name)
	}
	return fault.NotFound.New("no agent is called %.64q; %s", name, show.Hint(name, slices.Sorted(maps.Keys(r.rows))))
}

// Resolve returns the agent that a client means by name. An empty name means the only agent,
// workers aside.
func (r *Registry) Resolve(name string) (string, error) {
	name = clean(name)
	r.mu.RLock()
	defer r.mu.RUnlock()
	if name == "" {
		var own []string
		for name, row := range r.rows {
			if row.agent.GetOrchestrator() == "" {
				own = append(own, name)
			}
		}
		switch len(own) {
		case 0:
			return "", fault.Precondition.New("there is no agent yet; make one with `squad new NAME`")
		case 1:
			name = own[0]
		default:
			return "", fault.Invalid.New("name the agent: %s", show.Hint("", slices.Sorted(maps.Keys(r.rows))))
		}
	}
	if _, known := r.rows[name]; !known {
		return "", r.unknownLocked(name)
	}
	if r.changing[name] {
		return "", busy(name)
	}
	return name, nil
}

// ResolveOptional is Resolve for a name that may be left out, which gives "".
func (r *Registry) ResolveOptional(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	return r.Resolve(name)
}

func clean(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

func busy(name string) error {
	return fault.Aborted.New("%s is being made or removed; try again in a moment", name)
}

// Names returns the agents' names in order.
func (r *Registry) Names() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Sorted(maps.Keys(r.rows))
}

// Get returns an agent's state, which the caller must not change, or nil if there is no such agent.
func (r *Registry) Get(name string) *squadv1.Agent {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.rows[name].agent
}

// Set changes an agent's state and tells its watchers, if it still exists. edit runs under the registry's lock.
func (r *Registry) Set(name string, edit func(*squadv1.Agent)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.rows[name].agent; old != nil {
		next := proto.CloneOf(old)
		if edit(next); !proto.Equal(old, next) {
			r.postLocked(next)
		}
	}
}

// Check fails if the agent has been purged, so that a late write leaves nothing behind.
func (r *Registry) Check(tx *store.Tx, name string) error {
	_, err := load(tx, name)
	return err
}

func load(tx *store.Tx, name string) (*record, error) {
	rec, err := records.Get(tx, store.Name(name))
	if err == nil && rec == nil {
		return nil, fault.NotFound.New("%s has been deleted", name)
	}
	return rec, err
}
