// Package schedule starts jobs at set times, and wakes agents that asked for it.
package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/automation/hours"
	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxSchedules = 100
	// rotaLookahead is how many of a new schedule's times are checked against the rota.
	rotaLookahead = 200
)

var (
	table = store.Proto[squadv1.Schedule]("schedules")
	queue = store.JSON[store.Key]("schedules_due")
)

// Deps are the parts of the plane that schedules use.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Agents   *agent.Registry
	Jobs     *job.Runner
	Inbox    *inbox.Inbox
	Turns    inbox.Deliverer
	Outbox   *outbox.Outbox
	Rota     *hours.Rota
}

// schedules keeps every agent's schedules and its one wake-up.
type schedules struct {
	squadv1.UnimplementedScheduleServiceServer
	Deps
	// started tells the times that passed while the plane was down from those since.
	started              time.Time
	changed, wakeChanged broadcast.Signal
}

// New returns schedules and wake-ups, having published when each agent next acts.
func New(deps Deps) (feature.Feature, error) {
	ss := &schedules{Deps: deps, started: time.Now()}
	ss.Agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error {
		all, err := table.List(tx, store.Range{Prefix: store.Name(name)})
		err = errors.Join(err, wakes.Delete(tx, store.Name(name)))
		for _, s := range all {
			err = errors.Join(err, ss.remove(tx, s))
		}
		return err
	}})
	ss.Settings.OnChange(ss.Jobs.Changed.Fire) // the rota is part of what watchers show
	next := nextTimes{}
	err := ss.DB.View(func(tx *store.Tx) error { return next.read(tx, nil) })
	next.publish(ss.Agents)
	return feature.Feature{
		Tools: append(ss.wakeTools(), ss.tool()), Commands: []command.Command{ss.command()}, Loop: ss.run,
		Facts: []feature.Fact{
			{Label: "wake-up", Reveals: policy.Jobs, Tell: ss.describeWake},
			{Label: "schedules", Reveals: policy.Jobs, Tell: ss.describe},
		},
		Service: func(g *grpc.Server) { squadv1.RegisterScheduleServiceServer(g, ss) },
	}, err
}

func key(s *squadv1.Schedule) store.Key { return store.Name(s.GetAgent()).Name(s.GetName()) }

func dueKey(s *squadv1.Schedule) store.Key {
	return append(store.Number(uint64(s.GetNextRun().AsTime().UnixMilli())), key(s)...)
}

func ref(s *squadv1.Schedule) job.Ref {
	return job.Ref{Agent: s.GetAgent(), Channel: "schedule:" + s.GetName()}
}

func firing(s *squadv1.Schedule) *squadv1.Firing {
	return &squadv1.Firing{Agent: s.GetAgent(), Channel: ref(s).Channel, Job: s.GetJob()}
}

// put stores a schedule with a new next time, which may be zero.
func (ss *schedules) put(tx *store.Tx, s *squadv1.Schedule, next time.Time) error {
	tx.OnCommit(ss.changed.Fire)
	tx.OnCommit(ss.Jobs.Changed.Fire)
	err := queue.Delete(tx, dueKey(s))
	if s.NextRun = nil; !next.IsZero() {
		s.NextRun = timestamppb.New(next)
		err = errors.Join(err, queue.Put(tx, dueKey(s), new(key(s))))
	}
	return errors.Join(err, table.Put(tx, key(s), s), ss.publishNext(tx, s.GetAgent()))
}

func (ss *schedules) remove(tx *store.Tx, s *squadv1.Schedule) error {
	return errors.Join(ss.put(tx, s, time.Time{}), table.Delete(tx, key(s)), ss.Jobs.Forget(tx, ref(s)))
}

// check returns a schedule as it would be saved, and warnings for the operator.
func (ss *schedules) check(given *squadv1.Schedule) (s *squadv1.Schedule, t times, warnings []string, err error) {
	s = cmp.Or(proto.CloneOf(given), &squadv1.Schedule{})
	s.NextRun, s.Runs, s.Summary, s.IfMissed = nil, nil, "", strings.ToLower(strings.TrimSpace(cmp.Or(s.GetIfMissed(), runOnce)))
	s.TimeZone = cmp.Or(strings.TrimSpace(s.GetTimeZone()), ss.Rota.Location().String())
	if s.Agent, err = ss.Agents.Resolve(s.GetAgent()); err != nil {
		return nil, t, nil, err
	}
	if s.Name, err = job.Name(s.GetName()); err != nil {
		return nil, t, nil, err
	}
	if t, err = readTimes(s); err != nil {
		return nil, t, nil, err
	}
	if s.Times = t.describe(s); !t.at.IsZero() {
		s.When = &squadv1.Schedule_At{At: t.at.In(t.zone).Format(time.RFC3339Nano)}
	}
	if t.next(time.Now()).IsZero() {
		return nil, t, nil, fault.Invalid.New("it would never run (%s); it is now %s", s.GetTimes(), hours.Clock(time.Now().In(t.zone)))
	}
	if _, err := readLength(s.GetIfMissed()); err != nil && s.GetIfMissed() != runOnce && s.GetIfMissed() != skip {
		return nil, t, nil, fault.Invalid.New(`if_missed: %.40q is not "run", "skip" or a length of time such as "2h"`, s.GetIfMissed())
	}
	if warnings, err = ss.Jobs.Check(s.GetAgent(), s.GetJob()); err != nil {
		return nil, t, nil, err
	}
	return s, t, append(warnings, ss.outsideRota(s, t)...), nil
}

func (ss *schedules) outsideRota(s *squadv1.Schedule, t times) []string {
	at := t.next(time.Now())
	for n := 0; n < rotaLookahead && !at.IsZero() && !s.GetJob().GetIgnoreRota(); n, at = n+1, t.next(at) {
		if !ss.Rota.Open(at) {
			return []string{fmt.Sprintf("It falls outside the rota: the run due %s will wait until %s. With ignore_rota it would not.",
				hours.Clock(at.In(t.zone)), hours.Clock(ss.Rota.Opens(at)))}
		}
	}
	return nil
}

// create adds a schedule.
func (ss *schedules) create(given *squadv1.Schedule) (*squadv1.Schedule, []string, error) {
	s, t, warnings, err := ss.check(given)
	if err != nil {
		return nil, nil, err
	}
	var next time.Time
	if !s.GetPaused() {
		next = t.next(time.Now())
	}
	return s, warnings, ss.DB.Update(func(tx *store.Tx) error {
		if err := ss.makeRoom(tx, s); err != nil {
			return err
		}
		return ss.put(tx, s, next)
	})
}

// makeRoom removes a one-time schedule that is over, if it has the name or the last place that s needs.
func (ss *schedules) makeRoom(tx *store.Tx, s *squadv1.Schedule) error {
	all, err := table.List(tx, store.Range{Prefix: store.Name(s.GetAgent())})
	if err := cmp.Or(err, ss.Agents.Check(tx, s.GetAgent())); err != nil {
		return err
	}
	var spare *squadv1.Schedule
	for _, old := range all {
		run, err := ss.Jobs.Unfinished(tx, ref(old))
		over := run == nil && old.GetNextRun() == nil && !old.GetPaused()
		switch {
		case err != nil:
			return err
		case old.GetName() == s.GetName() && over:
			return ss.remove(tx, old)
		case old.GetName() == s.GetName():
			return fault.Exists.New("there is already a schedule called %[1]s; pick another name, or /schedule remove %[1]s", s.GetName())
		case over:
			spare = old
		}
	}
	switch {
	case len(all) < maxSchedules:
		return nil
	case spare != nil:
		return ss.remove(tx, spare)
	}
	return fault.Exhausted.New("an agent can have %d schedules; remove some first", maxSchedules)
}

// list returns the schedules in a range of keys, each with its latest run.
func (ss *schedules) list(r store.Range) ([]*squadv1.Schedule, error) {
	return ss.DB.Read(func(tx *store.Tx) ([]*squadv1.Schedule, error) {
		all, err := table.List(tx, r)
		for _, s := range all {
			if err == nil {
				s.Runs, err = ss.Jobs.Runs(tx, ref(s), true)
			}
		}
		return all, err
	})
}

// get returns a schedule with all of its runs that are on record.
func (ss *schedules) get(agent, name string) (*squadv1.Schedule, error) {
	return ss.DB.Read(func(tx *store.Tx) (*squadv1.Schedule, error) {
		s, err := job.Find(tx, table, "schedule", agent, name)
		if err == nil {
			s.Summary = ss.Jobs.Describe(s.GetJob())
			s.Runs, err = ss.Jobs.Runs(tx, ref(s), false)
		}
		return s, err
	})
}

func (ss *schedules) edit(agent, name string, fn func(*store.Tx, *squadv1.Schedule) error) error {
	return job.Edit(ss.DB, table, "schedule", agent, name, fn)
}

// pause pauses a schedule, or resumes it from now.
func (ss *schedules) pause(agent, name string, paused bool) error {
	return ss.edit(agent, name, func(tx *store.Tx, s *squadv1.Schedule) error {
		if s.GetPaused() == paused {
			return nil
		}
		if s.Paused = paused; paused {
			return errors.Join(ss.put(tx, s, time.Time{}), ss.Jobs.Cancel(tx, ref(s), "it was paused"))
		}
		t, err := readTimes(s)
		if err != nil {
			return err
		}
		return ss.put(tx, s, t.next(time.Now()))
	})
}

// runNow starts a run whatever the rota says. The schedule's next time stays.
func (ss *schedules) runNow(agent, name string) error {
	return ss.edit(agent, name, func(tx *store.Tx, s *squadv1.Schedule) error {
		run, err := ss.Jobs.Unfinished(tx, ref(s))
		if err != nil {
			return err
		}
		if run != nil && run.GetState() != job.Waiting {
			return fault.Precondition.New("the last run of %s has not finished; wait for it, or end it with `squad stop %s`", s.GetName(), agent)
		}
		return ss.Jobs.StartNow(tx, firing(s))
	})
}
