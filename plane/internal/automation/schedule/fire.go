package schedule

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// The values of if_missed that are not a length of time.
const (
	runOnce = "run"
	skip    = "skip"
)

// onTime is how late a running plane may be before it is taken to have been suspended.
const onTime = 2 * time.Minute

// run starts schedules and wake-ups as they fall due, until ctx ends.
func (ss *schedules) run(ctx context.Context) {
	var waking sync.WaitGroup
	waking.Go(func() { job.Loop(ctx, &ss.wakeChanged, ss.wakeDue) })
	job.Loop(ctx, &ss.changed, ss.step)
	waking.Wait()
}

func soonest(tx *store.Tx) (*squadv1.Schedule, error) {
	first, err := queue.List(tx, store.Range{Limit: 1})
	if len(first) == 0 {
		return nil, err
	}
	return table.Get(tx, *first[0])
}

// step fires the soonest schedule if it is due, and returns when to look again.
func (ss *schedules) step(now time.Time) (time.Time, error) {
	s, err := ss.DB.Read(soonest)
	if s == nil {
		return time.Time{}, err
	}
	if due := s.GetNextRun().AsTime(); due.After(now) {
		return due, nil
	}
	return now, ss.DB.Update(func(tx *store.Tx) error {
		s, err := soonest(tx) // it may have been paused meanwhile
		if s == nil || s.GetNextRun().AsTime().After(now) {
			return err
		}
		return ss.fire(tx, s, now)
	})
}

// fire starts a run and moves the schedule on in one commit, so a crash neither loses nor repeats it.
func (ss *schedules) fire(tx *store.Tx, s *squadv1.Schedule, now time.Time) error {
	due := s.GetNextRun().AsTime()
	t, err := readTimes(s)
	if err != nil { // the machine has lost the time zone
		s.Paused = true
		return errors.Join(ss.put(tx, s, time.Time{}), ss.Jobs.RecordNotRun(tx, ref(s), job.Skipped, due, 1, "it is paused: "+err.Error()))
	}
	missed, next := t.catchUp(due, now)
	run := ss.worthRunning(s, t, now, next)
	if run {
		missed--
	}
	if missed > 0 {
		err = ss.Jobs.RecordNotRun(tx, ref(s), job.Missed, due, missed, "the plane was not running")
	}
	if err := errors.Join(err, ss.put(tx, s, next)); err != nil || !run {
		return err
	}
	switch last, err := ss.Jobs.Unfinished(tx, ref(s)); {
	case err != nil:
		return err
	case last != nil:
		return ss.Jobs.RecordOverlap(tx, ref(s), last)
	}
	if err = ss.Jobs.Start(tx, firing(s)); fault.Of(err) != "" {
		return ss.Jobs.RecordNotRun(tx, ref(s), job.Skipped, now, 1, err.Error())
	}
	return err
}

// worthRunning says whether the latest of the times that have come is recent enough to run.
func (ss *schedules) worthRunning(s *squadv1.Schedule, t times, now, next time.Time) bool {
	limit := min(now.Sub(ss.started), onTime)
	if s.GetIfMissed() != skip {
		late, err := readLength(s.GetIfMissed())
		if err != nil {
			return true
		}
		limit = max(limit, late)
	}
	return t.dueWithin(limit, now, next)
}
