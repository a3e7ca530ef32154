package schedule

import (
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// soonestOf holds, by agent, when each next acts by itself: at its wake-up or at a schedule.
type soonestOf map[string]time.Time

// read takes in the wake-ups and schedules whose keys start with prefix.
func (next soonestOf) read(tx *store.Tx, prefix store.Key) error {
	offer := func(name string, due time.Time) {
		if next[name].IsZero() || !due.IsZero() && due.Before(next[name]) {
			next[name] = due
		}
	}
	return errors.Join(
		wakes.Scan(tx, store.Range{Prefix: prefix}, func(key store.Key, pending *wake) bool {
			offer(key.FirstName(), pending.Due)
			return true
		}),
		table.Scan(tx, store.Range{Prefix: prefix}, func(_ store.Key, s *squadv1.Schedule) bool {
			if s.GetNextRun() != nil {
				offer(s.GetAgent(), s.GetNextRun().AsTime())
			}
			return true
		}))
}

func (next soonestOf) post(agents *agent.Registry) {
	for name, due := range next {
		agents.Set(name, func(a *squadv1.Agent) {
			if a.NextWake = nil; !due.IsZero() {
				a.NextWake = timestamppb.New(due)
			}
		})
	}
}

// postNext has the agent's watchers told of its next time, once tx is committed.
func postNext(tx *store.Tx, agents *agent.Registry, name string) error {
	next := soonestOf{name: {}}
	tx.OnCommit(func() { next.post(agents) })
	return next.read(tx, store.Name(name))
}
