package runnable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/internal/fleet/runspec"
	"github.com/squadplane/squad/proto/backoff"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const maxQueued = 1000

var queued, begun = store.Proto[squadv1.Firing]("runnable_queued"), store.Proto[squadv1.Firing]("runnable_begun")

func jobKey(agent, channel string) store.Key { return store.Name(agent).Name(channel) }

func runKey(f *squadv1.Firing) store.Key {
	return jobKey(f.GetAgent(), f.GetChannel()).Number(f.GetRun())
}

func (rs *runnables) handleJobs() {
	rs.Agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error {
		tx.OnCommit(func() { go rs.stop(name) })
		return errors.Join(queued.DeleteAll(tx, store.Name(name)), begun.DeleteAll(tx, store.Name(name)))
	}})
	rs.Jobs.Handle("runnable", job.Action{
		Check: func(agent string, j *squadv1.Job) error {
			if _, err := rs.plan(agent, j.GetRunnable(), nil); err != nil {
				return fault.Invalid.New("%w", err)
			}
			return nil
		},
		Describe: func(j *squadv1.Job) string {
			call := j.GetRunnable()
			values, _ := runspec.ReadValues(call.GetArguments())
			where := "on " + strings.Join(call.GetHosts(), ", ")
			if call.GetAny() {
				where = "on the first reachable of " + strings.Join(call.GetHosts(), ", ")
			}
			return strings.TrimSpace(fmt.Sprintf("runs %s %s, without asking %s", strings.TrimSpace(call.GetRunnable()+" "+call.GetCommand()), where, values))
		},
		Start: func(tx *store.Tx, f *squadv1.Firing) (uint64, error) {
			if len(queued.Keys(tx, store.Range{Prefix: jobKey(f.GetAgent(), f.GetChannel())})) >= maxQueued {
				return 0, fault.Exhausted.New("%d runs of %s already wait their turn", maxQueued, f.GetChannel())
			}
			tx.OnCommit(rs.due.Fire)
			return 0, queued.Put(tx, runKey(f), f)
		},
		Cancel: func(tx *store.Tx, ref job.Ref, why string) error {
			key := jobKey(ref.Agent, ref.Channel)
			waiting, err := queued.List(tx, store.Range{Prefix: key})
			for _, f := range waiting {
				err = errors.Join(err, rs.Jobs.Finish(tx, f, job.Skipped, why))
			}
			return errors.Join(err, queued.DeleteAll(tx, key))
		},
	})
}

// plan reads a job's call, with the fields of the item that set it off if there is one yet, and
// checks that the agent may have it run with nobody asked.
func (rs *runnables) plan(agent string, call *squadv1.RunnableCall, f *squadv1.Firing) (req request, err error) {
	req = request{agent: agent, command: call.GetCommand(), env: provenance(f.GetChannel())}
	if len(call.GetHosts()) == 0 {
		return req, errors.New("say where it runs, with on or any_of")
	}
	if req.hosts, err = rs.Hosts.Resolve(agent, call.GetHosts()...); err != nil {
		return req, err
	}
	if req.entry, err = find(rs.offer(agent).entries, call.GetRunnable()); err != nil {
		return req, err
	}
	if req.values, err = runspec.ReadValues(call.GetArguments()); err != nil {
		return req, err
	}
	for name, values := range req.values {
		for i, value := range values {
			if values[i] = text.Fill(value, f.GetFields()); f == nil && len(text.Placeholders(value)) > 0 {
				req.later = append(req.later, name)
			}
		}
	}
	level, err := rs.judge(req)
	if err != nil {
		return req, err
	}
	t, err := rs.Gate.Find(agent, req.entry.id)
	if err != nil {
		return req, err
	}
	if level = max(level, rs.Gate.Level(agent, t)); level >= policy.Manual {
		return req, fmt.Errorf("this call of %s is %s: only the operator may make it, with /run", req.entry.name, level)
	}
	return req, nil
}

// loop begins the runs of jobs as they come, each job's one at a time, until ctx ends.
func (rs *runnables) loop(ctx context.Context) {
	var busy sync.Map
	settle := sync.OnceFunc(rs.settleInterrupted)
	job.Loop(ctx, &rs.due, func(time.Time) (time.Time, error) {
		settle()
		keys, err := rs.DB.Read(func(tx *store.Tx) ([]store.Key, error) { return queued.Keys(tx, store.Range{}), nil })
		for _, key := range keys {
			which := key[:len(key)-len(store.Number(0))]
			if _, was := busy.LoadOrStore(string(which), true); was {
				continue
			}
			rs.tasks.Go(func() {
				if err := rs.next(which); err != nil {
					slog.Error("a runnable's run could not be recorded", "error", err)
					backoff.Sleep(rs.tasks.Ctx, job.Retry)
				}
				busy.Delete(string(which))
				rs.due.Fire()
			})
		}
		return time.Time{}, err
	})
}

// settleInterrupted reports the runs that a crash cut short. They are never run again.
func (rs *runnables) settleInterrupted() {
	cut, err := rs.DB.Read(func(tx *store.Tx) ([]*squadv1.Firing, error) { return begun.List(tx, store.Range{}) })
	for _, f := range cut {
		err = errors.Join(err, rs.finish(f, job.Failed, "squadd died during this run, so its outcome is unknown. It was not run again."))
	}
	if err != nil {
		slog.Error("an interrupted run could not be recorded", "error", err)
	}
}

func (rs *runnables) finish(f *squadv1.Firing, state squadv1.RunState, output string) error {
	return rs.DB.Update(func(tx *store.Tx) error {
		return errors.Join(begun.Delete(tx, runKey(f)), rs.Jobs.Report(tx, f, state, output))
	})
}

// next runs the first run that waits under a job's key. It is noted as begun before anything is sent.
func (rs *runnables) next(which store.Key) error {
	var first []*squadv1.Firing
	err := rs.DB.Update(func(tx *store.Tx) (err error) {
		if first, err = queued.List(tx, store.Range{Prefix: which, Limit: 1}); len(first) == 0 {
			return err
		}
		return errors.Join(queued.Delete(tx, runKey(first[0])), begun.Put(tx, runKey(first[0]), first[0]))
	})
	if err != nil || len(first) == 0 {
		return err
	}
	f := first[0]
	if rs.Agents.Get(f.GetAgent()).GetHeld() {
		return rs.finish(f, job.Skipped, f.GetAgent()+" was removed, and waits to be spoken to")
	}
	ctx, done := rs.stoppable(rs.tasks.Ctx, f.GetAgent())
	defer done()
	result, err := rs.fire(ctx, f)
	state := job.Done
	if err != nil || result.Failed {
		state = job.Failed
	}
	if state == job.Failed && ctx.Err() != nil {
		state = job.Stopped
	}
	if err != nil {
		result.Text = cmp.Or(result.Text, err.Error())
	}
	return rs.finish(f, state, result.Text)
}

func (rs *runnables) fire(ctx context.Context, f *squadv1.Firing) (tool.Result, error) {
	call, by := f.GetJob().GetRunnable(), hosts.By(f.GetAgent())
	req, err := rs.plan(f.GetAgent(), call, f)
	if err != nil && req.hosts != nil {
		// What is known of the hosts may be out of date, and no turn comes to look again.
		rs.refresh(ctx, by, req.hosts, false)
		req, err = rs.plan(f.GetAgent(), call, f)
	}
	if err != nil {
		return tool.Result{}, fmt.Errorf("not run: %w", err)
	}
	if !call.GetAny() {
		return rs.run(ctx, by, req, policy.Supervised)
	}
	// Only one host is tried once the run has begun, because a run that failed may still have acted.
	var able []string
	for _, host := range req.hosts {
		if c, _ := rs.known(host); c == nil && disabled(rs.Settings.Current(), host, req.entry.name) == nil || rs.available(req, host, req.entry.on[host]) == nil {
			able = append(able, host)
		}
	}
	host, err := rs.Hosts.Reachable(ctx, able)
	if err != nil {
		return tool.Result{}, fmt.Errorf("not run: %w", err)
	}
	req.hosts = []string{host}
	result, err := rs.run(ctx, by, req, policy.Supervised)
	result.Text = "on " + host + ": " + result.Text
	return result, err
}
