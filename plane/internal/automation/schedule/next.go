package schedule

import (
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// nextTimes has, by agent, when it next acts by itself: at its wake-up or at a schedule.
type nextTimes map[string]time.Time

// read takes in the wake-ups and schedules whose keys start with prefix.
func (next nextTimes) read(tx *store.Tx, prefix store.Key) error {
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

func (next nextTimes) publish(agents *agent.Registry) {
	for name, due := range next {
		agents.Set(name, func(a *squadv1.Agent) {
			if a.NextWake = nil; !due.IsZero() {
				a.NextWake = timestamppb.New(due)
			}
		})
	}
}

// publishNext tells the agent's watchers its next time, once tx is committed.
func (ss *schedules) publishNext(tx *store.Tx, name string) error {
	next := nextTimes{name: {}}
	tx.OnCommit(func() { next.publish(ss.Agents) })
	return next.read(tx, store.Name(name))
}
