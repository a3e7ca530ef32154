package job

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/automation/hours"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool/spill"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// maxRuns is how many of a job's runs are on record.
	maxRuns = 20
	// These bound the output of a run that took no turn: in the conversation, and in the message sent.
	maxLogged, maxDelivered = 256 << 10, 8 << 10
)

// The states of a run.
const (
	Waiting     = squadv1.RunState_RUN_STATE_WAITING
	Queued      = squadv1.RunState_RUN_STATE_QUEUED
	Running     = squadv1.RunState_RUN_STATE_RUNNING
	Done        = squadv1.RunState_RUN_STATE_DONE
	Failed      = squadv1.RunState_RUN_STATE_FAILED
	Stopped     = squadv1.RunState_RUN_STATE_STOPPED
	Undelivered = squadv1.RunState_RUN_STATE_UNDELIVERED
	Missed      = squadv1.RunState_RUN_STATE_MISSED
	Skipped     = squadv1.RunState_RUN_STATE_SKIPPED
)

var runs = store.Proto[squadv1.JobRun]("job_runs")

// Ref names a job.
type Ref struct{ Agent, Channel string }

func (ref Ref) key() store.Key { return store.Name(ref.Agent).Name(ref.Channel) }

func refOf(f *squadv1.Firing) Ref { return Ref{f.GetAgent(), f.GetChannel()} }

func (ref Ref) runs(tx *store.Tx) ([]*squadv1.JobRun, error) {
	return runs.List(tx, store.Range{Prefix: ref.key(), Backwards: true})
}

// add records a new run, and forgets the oldest.
func (r *Runner) add(tx *store.Tx, ref Ref, run *squadv1.JobRun) (err error) {
	if run.Id, err = runs.Next(tx); err != nil {
		return err
	}
	tx.OnCommit(r.Changed.Fire)
	keys := runs.Keys(tx, store.Range{Prefix: ref.key()})
	return errors.Join(runs.DeleteKeys(tx, keys[:max(0, len(keys)+1-maxRuns)]), runs.Put(tx, ref.key().Number(run.GetId()), run))
}

// edit changes the runs on record for which fn returns true, newest first.
func (r *Runner) edit(tx *store.Tx, ref Ref, fn func(*squadv1.JobRun) bool) error {
	list, err := ref.runs(tx)
	for _, run := range list {
		if fn(run) {
			tx.OnCommit(r.Changed.Fire)
			err = errors.Join(err, runs.Put(tx, ref.key().Number(run.GetId()), run))
		}
	}
	return err
}

// RecordNotRun records count times, from due on, that were Missed or Skipped. Those since the last
// real run share one record, so that they do not push that run off the list.
func (r *Runner) RecordNotRun(tx *store.Tx, ref Ref, state squadv1.RunState, due time.Time, count int, why string) error {
	list, err := ref.runs(tx)
	if err != nil {
		return err
	}
	for _, run := range list {
		if run.GetCount() == 0 {
			break
		}
		if run.GetState() == state && run.GetDetail() == why {
			run.Count += uint32(count)
			tx.OnCommit(r.Changed.Fire)
			return runs.Put(tx, ref.key().Number(run.GetId()), run)
		}
	}
	run := &squadv1.JobRun{Time: timestamppb.New(due), State: state, Count: uint32(count), Detail: why}
	return errors.Join(r.add(tx, ref, run), r.say(tx, ref, outcome(run), true))
}

// Why a time is skipped while a run is unfinished.
const (
	behindRota = "a run already waited for the rota"
	behindRun  = "the run before had not finished"
)

func overlapped(run *squadv1.JobRun) bool {
	return run.GetState() == Skipped && (run.GetDetail() == behindRota || run.GetDetail() == behindRun)
}

// RecordOverlap records a time that is skipped because a run is unfinished.
func (r *Runner) RecordOverlap(tx *store.Tx, ref Ref, unfinished *squadv1.JobRun) error {
	if unfinished.GetState() == Waiting {
		return r.RecordNotRun(tx, ref, Skipped, time.Now(), 1, behindRota)
	}
	return r.RecordNotRun(tx, ref, Skipped, time.Now(), 1, behindRun)
}

// Finish records the end of a run that took no turn.
func (r *Runner) Finish(tx *store.Tx, f *squadv1.Firing, state squadv1.RunState, detail string) error {
	return r.edit(tx, refOf(f), func(run *squadv1.JobRun) bool {
		run.State, run.Detail = state, text.Line(detail, 300)
		return run.GetId() == f.GetRun()
	})
}

// Report is Finish for a run that has output, which goes where a turn's answer would.
func (r *Runner) Report(tx *store.Tx, f *squadv1.Firing, state squadv1.RunState, output string) error {
	output = text.Valid(output)
	detail, line := output, f.GetChannel()+": "+r.Describe(f.GetJob())
	if to, _ := destination(f.GetJob().GetDeliver()); to != nil { // checked when it was saved
		item := outbox.Item{Agent: f.GetAgent(), To: to, Kind: outbox.Answer, From: f.GetChannel(), Turn: f.GetRun()}
		// Indented, it stays text where Markdown is drawn.
		item.Text = "    " + strings.ReplaceAll(strings.ReplaceAll(line+"\n"+spill.Excerpt(output, maxDelivered), "\r", ""), "\n", "\n    ")
		if err := r.Outbox.Put(tx, item); fault.Of(err) != "" && state == Done {
			state, detail = Undelivered, err.Error()
		} else if err != nil && fault.Of(err) == "" {
			return err
		}
	}
	ran := &squadv1.CommandRun{Line: line, Output: spill.Excerpt(output, maxLogged), Failed: state != Done}
	err := r.Log.Append(tx, f.GetAgent(), &squadv1.Entry{Body: &squadv1.Entry_Command{Command: ran}})
	if errors.Is(err, fault.NotFound) { // the agent was purged meanwhile
		return nil
	}
	return errors.Join(err, r.Finish(tx, f, state, detail), r.say(tx, refOf(f), outcome(&squadv1.JobRun{State: state, Detail: detail}), state != Done))
}

// inTurn says whether a run's message has been taken by a turn that has not ended.
func inTurn(tx *store.Tx, ref Ref, run *squadv1.JobRun) bool {
	return run.GetState() == Queued && !inbox.Waiting(tx, ref.Agent, run.GetMessageId())
}

func (r *Runner) hooks() feature.Hooks {
	ours := func(t policy.Turn) bool { return strings.Contains(t.Origin.GetChannel(), ":") }
	return feature.Hooks{
		Begin: func(t policy.Turn) func() {
			if !ours(t) {
				return func() {}
			}
			r.Changed.Fire()
			return r.Changed.Fire
		},
		Ended: func(tx *store.Tx, t policy.Turn, end *squadv1.TurnEnd) error {
			if !ours(t) {
				return nil
			}
			state, detail := Done, text.Line(end.GetAnswer()+end.GetReason(), 300)
			switch {
			case end.GetOutcome() == squadv1.TurnOutcome_TURN_OUTCOME_FAILED:
				state = Failed
			case end.GetOutcome() == squadv1.TurnOutcome_TURN_OUTCOME_STOPPED:
				state = Stopped
			case len(end.GetSent()) < len(t.Origin.GetTerms().GetDeliver()):
				state, detail = Undelivered, "the outbox could not take it; the conversation says why"
			}
			ref := Ref{t.Agent, t.Origin.GetChannel()}
			return r.edit(tx, ref, func(run *squadv1.JobRun) bool {
				taken := inTurn(tx, ref, run)
				run.State, run.Detail, run.Conversation, run.Turn = state, detail, t.Conversation, t.Seq
				return taken
			})
		},
	}
}

// undelivered corrects the runs whose answer has been given up.
func (r *Runner) undelivered(tx *store.Tx, item *outbox.Item, cause error) error {
	return r.edit(tx, Ref{item.Agent, item.From}, func(run *squadv1.JobRun) bool {
		lost := run.GetState() == Done && item.Kind == outbox.Answer && run.GetConversation() == item.Conversation && cmp.Or(run.GetTurn(), run.GetId()) == item.Turn
		run.State, run.Detail = Undelivered, text.Line(cause.Error(), 300)
		return lost
	})
}

// Runs returns a job's runs, newest first, as they stand now. Given last, it returns only the
// newest, passing over times that were skipped because that run was unfinished.
func (r *Runner) Runs(tx *store.Tx, ref Ref, last bool) ([]*squadv1.JobRun, error) {
	list, err := ref.runs(tx)
	if last {
		i := max(0, slices.IndexFunc(list, func(run *squadv1.JobRun) bool { return !overlapped(run) }))
		list = list[i:min(i+1, len(list))]
	}
	a := r.Agents.Get(ref.Agent)
	for _, run := range list {
		switch {
		case run.GetState() == Waiting:
			run.Detail = "the rota opens " + hours.Clock(r.Rota.Opens(time.Now()))
		case inTurn(tx, ref, run) && a.GetActivity() == squadv1.Activity_ACTIVITY_BLOCKED:
			run.State, run.Detail = Running, "it waits on a card"
		case inTurn(tx, ref, run):
			run.State, run.Detail = Running, a.GetPauseReason()
		case run.GetState() == Queued && a.GetHeld():
			run.Detail = ref.Agent + " was removed, and waits to be spoken to"
		}
	}
	return list, err
}

// Unfinished returns a job's latest run that is waiting, queued or running, or nil.
func (r *Runner) Unfinished(tx *store.Tx, ref Ref) (*squadv1.JobRun, error) {
	list, err := ref.runs(tx)
	for _, run := range list {
		if run.GetState() <= Running {
			return run, err
		}
	}
	return nil, err
}

// outcome describes a run's state, such as "missed ×3: the plane was not running".
func outcome(run *squadv1.JobRun) string {
	return strings.TrimSuffix(show.RunState(run)+": "+text.Line(run.GetDetail(), 100), ": ")
}

// History lists runs, one a line, with their times in a zone.
func History(list []*squadv1.JobRun, zone *time.Location) string {
	lines := make([]string, len(list))
	for i, run := range list {
		lines[i] = hours.Clock(run.GetTime().AsTime().In(zone)) + "  " + outcome(run)
	}
	return cmp.Or(strings.Join(lines, "\n"), "never run")
}

// Latest describes the newest run for a model. The detail of one that ended stays out, because a
// stranger may have had a part in it.
func Latest(list []*squadv1.JobRun, zone *time.Location) string {
	if len(list) == 0 {
		return History(nil, zone)
	}
	run := list[0]
	bare := &squadv1.JobRun{Time: run.GetTime(), State: run.GetState(), Count: run.GetCount()}
	if run.GetState() == Waiting {
		bare.Detail = run.GetDetail()
	}
	return "last " + History([]*squadv1.JobRun{bare}, zone)
}
