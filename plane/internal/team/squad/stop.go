package squad

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
)

type nameArgs struct {
	Name string `json:"name"`
}

// workerTool makes a tool that acts on one worker. fn must be safe to run again after a restart.
func (m *manager) workerTool(name, description string, effects policy.Effects, fn func(context.Context, *squad, *worker) (tool.Result, error)) *tool.Tool {
	run := func(ctx context.Context, call tool.Call, a nameArgs) (tool.Result, error) {
		s, w, err := m.readWorker(call.Agent, a.Name)
		if err != nil {
			return tool.Result{}, err
		}
		return fn(ctx, s, w)
	}
	return tool.New(tool.Spec[nameArgs]{
		Name: name, Description: description, Effects: effects,
		Run: run, Resume: run, Summary: func(a nameArgs) string { return a.Name },
	})
}

// changesWorkers are the effects of a tool that makes, stops or deletes a worker.
var changesWorkers = policy.Effects{Reads: policy.Workspace, Acts: true}

func (m *manager) stopTool() *tool.Tool {
	return m.workerTool("stop_agent", "Stop a worker's turn. It keeps its files, and waits for you.", changesWorkers,
		func(ctx context.Context, s *squad, w *worker) (tool.Result, error) {
			if err := m.stop(ctx, s, w); err != nil {
				return tool.Result{}, err
			}
			return tool.Result{Text: w.Agent + " is stopped. Review it, message it or dismiss it."}, nil
		})
}

func (m *manager) silence(name string) (done func()) {
	m.silenced.Store(name, nil)
	return func() { m.silenced.Delete(name) }
}

// stop ends a worker's turn, and drops the messages that would start another.
func (m *manager) stop(ctx context.Context, s *squad, w *worker) error {
	defer m.silence(w.Agent)()
	withdraw := func(tx *store.Tx) error { return m.Inbox.Withdraw(tx, w.Agent, orderChannel(s)) }
	if err := m.DB.Update(withdraw); err != nil {
		return err
	}
	return m.Turns.Interrupt(ctx, w.Agent, func(context.Context) error {
		return m.updateWorker(s.Lead, w.Agent, func(w *worker) {
			if w.State == working { // its turn had not begun
				w.State = ended
			}
		})
	})
}

// stopAll ends every turn of a squad, which then waits for the operator.
func (m *manager) stopAll(ctx context.Context, lead string) error {
	quieten := func(tx *store.Tx, s *squad) error {
		err := m.Inbox.Withdraw(tx, lead, reminderChannel)
		for _, w := range s.Workers {
			err = cmp.Or(err, m.withdraw(tx, s, w))
		}
		s.Stalled = s.owes()
		return err
	}
	// This runs on the orchestrator's own goroutine, so no worker's ending can start a turn meanwhile.
	return m.Turns.Interrupt(ctx, lead, func(ctx context.Context) error {
		s, err := m.read(lead)
		if err != nil {
			return err
		}
		for _, w := range s.Workers {
			err = errors.Join(err, m.stop(ctx, s, w))
		}
		return errors.Join(err, m.change(lead, quieten))
	})
}

func (m *manager) remove(ctx context.Context, name string) error {
	defer m.silence(name)()
	return m.Agents.Remove(ctx, name, true)
}

func (m *manager) dismissTool() *tool.Tool {
	return m.workerTool("dismiss_agent", "Delete a worker whose work you do not want, or that has nothing more to do. Merged workers need no dismissing: they go when the round ends.", changesWorkers, m.dismiss)
}

// dismiss removes a worker. It first saves any unmerged work under a ref, in case the wrong one was
// named.
func (m *manager) dismiss(ctx context.Context, s *squad, w *worker) (tool.Result, error) {
	if err := m.stop(ctx, s, w); err != nil {
		return tool.Result{}, err
	}
	said := w.Agent + " is dismissed."
	if w.State = ended; !m.safe(ctx, s, w) {
		head, err := m.cloneOf(w).commit(ctx, "keep_all")
		ref := fmt.Sprintf("refs/dismissed/%s-%s", w.Name, short(head))
		if err == nil {
			err = m.fetch(ctx, s, w, head, ref)
		}
		switch {
		case ctx.Err() != nil:
			return tool.Result{}, context.Cause(ctx)
		case err != nil:
			said += fmt.Sprintf(" Its work could not be kept: %q", text.Line(err.Error(), 300))
		default:
			said += fmt.Sprintf(" Its work is not merged, and is kept as %s in %s.", ref, s.path())
		}
	}
	if err := m.remove(ctx, w.Agent); err != nil {
		return tool.Result{}, err
	}
	return tool.Result{Text: said}, nil
}

// dismissByName removes a worker because the operator asked.
func (m *manager) dismissByName(ctx context.Context, lead, name string) (said string, _ error) {
	err := m.between(ctx, lead, func(ctx context.Context) error {
		s, w, err := m.readWorker(lead, name)
		if err != nil {
			return err
		}
		result, err := m.dismiss(ctx, s, w)
		if said = result.Text; err != nil {
			return err
		}
		return m.notify(lead, 0, "The operator dismissed "+w.Agent+".")
	})
	return said, err
}
