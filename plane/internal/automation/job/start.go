package job

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/automation/hours"
	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// maxWaiting bounds the runs of one job that wait for the rota.
	maxWaiting = 1000
	// Retry is the wait after the store, or a full inbox, has refused something that is due.
	Retry = 30 * time.Second
	// longestSleep is short because timers stand still while the machine is suspended.
	longestSleep = time.Minute
)

var waiting = store.Proto[squadv1.Firing]("job_waiting")

func (r *Runner) say(tx *store.Tx, ref Ref, said string, failed bool) error {
	kind, name, _ := strings.Cut(ref.Channel, ":")
	return r.Feed.Add(tx, feed.Line{Agent: ref.Agent, Label: kind, Text: name + " " + said, Failed: failed})
}

// Start begins a run in tx, or makes it wait until the rota opens. If it is refused
// (the error has a fault class), it has recorded nothing.
func (r *Runner) Start(tx *store.Tx, f *squadv1.Firing) error {
	ref, now := refOf(f), time.Now()
	ahead := len(waiting.Keys(tx, store.Range{Prefix: ref.key()}))
	if ahead >= maxWaiting {
		return fault.Exhausted.New("%d runs of %s already wait for the rota to open", ahead, ref.Channel)
	}
	run := &squadv1.JobRun{Time: timestamppb.New(now), State: Waiting}
	if err := r.add(tx, ref, run); err != nil {
		return err
	}
	f.Run = run.GetId()
	key := ref.key().Number(f.GetRun())
	if f.GetJob().GetIgnoreRota() || r.Rota.Open(now) {
		if err := r.begin(tx, f); err != nil {
			return errors.Join(err, runs.Delete(tx, key))
		}
		return nil
	}
	tx.OnCommit(r.due.Fire)
	if err := waiting.Put(tx, key, f); err != nil || ahead > 0 {
		return err
	}
	return r.say(tx, ref, "waits for the rota, which opens "+hours.Clock(r.Rota.Opens(now)), false)
}

// StartNow is Start for the operator, and ignores the rota. If a run waits, it starts that one.
func (r *Runner) StartNow(tx *store.Tx, f *squadv1.Firing) error {
	for _, key := range waiting.Keys(tx, store.Range{Prefix: refOf(f).key(), Limit: 1}) {
		return r.release(tx, key)
	}
	f = proto.CloneOf(f)
	f.Job.IgnoreRota = true
	return r.Start(tx, f)
}

func (r *Runner) begin(tx *store.Tx, f *squadv1.Firing) error {
	a, err := r.action(f.GetJob())
	if err != nil {
		return err
	}
	message, err := a.Start(tx, f)
	if errors.Is(err, ErrCannotRun) {
		return r.Report(tx, f, Failed, err.Error())
	}
	if err != nil {
		return err
	}
	return r.edit(tx, refOf(f), func(run *squadv1.JobRun) bool {
		if run.State, run.MessageId = Queued, message; message == 0 {
			run.State = Running
		}
		return run.GetId() == f.GetRun()
	})
}

func (r *Runner) release(tx *store.Tx, key store.Key) error {
	f, err := waiting.Get(tx, key)
	if f == nil {
		return err
	}
	// A full inbox is tried again. Any other refusal fails the run.
	err = r.begin(tx, f)
	if class := fault.Of(err); class != "" && class != fault.Exhausted {
		err = errors.Join(r.Finish(tx, f, Failed, err.Error()), r.say(tx, refOf(f), err.Error(), true))
	}
	if err != nil {
		return err
	}
	return waiting.Delete(tx, key)
}

// Cancel drops a job's runs that have not begun, recording why.
func (r *Runner) Cancel(tx *store.Tx, ref Ref, why string) error {
	err := r.edit(tx, ref, func(run *squadv1.JobRun) bool {
		unbegun := run.GetState() == Waiting || run.GetState() == Queued && inbox.Waiting(tx, ref.Agent, run.GetMessageId())
		run.State, run.Detail = Skipped, why
		return unbegun
	})
	for _, a := range r.actions {
		if a.Cancel != nil {
			err = errors.Join(err, a.Cancel(tx, ref, why))
		}
	}
	tx.OnCommit(r.Changed.Fire)
	return errors.Join(err, waiting.DeleteAll(tx, ref.key()), r.Inbox.Withdraw(tx, ref.Agent, ref.Channel))
}

// Forget is Cancel for a job that is removed.
func (r *Runner) Forget(tx *store.Tx, ref Ref) error {
	return errors.Join(r.Cancel(tx, ref, ""), runs.DeleteAll(tx, ref.key()))
}

// releaseAll starts the waiting runs if the rota is open, and returns when to look again.
func (r *Runner) releaseAll(now time.Time) (next time.Time, _ error) {
	keys, err := r.DB.Read(func(tx *store.Tx) ([]store.Key, error) {
		if !r.Rota.Open(now) {
			return waiting.Keys(tx, store.Range{Limit: 1}), nil
		}
		return waiting.Keys(tx, store.Range{}), nil
	})
	if len(keys) == 0 {
		return time.Time{}, err
	}
	if !r.Rota.Open(now) {
		return r.Rota.Opens(now), nil
	}
	// In the order in which they came, and in one commit, so that one turn can take many of them.
	slices.SortFunc(keys, func(a, b store.Key) int { return cmp.Compare(a.LastNumber(), b.LastNumber()) })
	err = r.DB.Update(func(tx *store.Tx) error {
		for _, key := range keys {
			if err := r.release(tx, key); errors.Is(err, fault.Exhausted) {
				next = now.Add(Retry)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	return next, err
}

// Loop calls step now, whenever changed fires, and at the time that step last returned, until ctx
// ends. After a zero time, nothing runs until changed fires.
func Loop(ctx context.Context, changed *broadcast.Signal, step func(now time.Time) (next time.Time, err error)) {
	for ctx.Err() == nil {
		woken := changed.Next()
		next, err := step(time.Now())
		if err != nil {
			slog.Error("what is due could not be started, and will be tried again", "error", err)
			next = time.Now().Add(Retry)
		}
		sleepUntil(ctx, woken, next.Round(0))
	}
}

func sleepUntil(ctx context.Context, woken <-chan struct{}, next time.Time) {
	for next.IsZero() || time.Now().Before(next) {
		var tick <-chan time.Time
		if !next.IsZero() {
			tick = time.After(min(time.Until(next), longestSleep))
		}
		select {
		case <-tick:
		case <-woken:
			return
		case <-ctx.Done():
			return
		}
	}
}
