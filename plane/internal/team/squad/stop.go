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

type workerFunc func(context.Context, *squad, *worker) (tool.Result, error)

// workerTool makes a tool that acts on one worker, and can safely run again after a restart.
func (c *Crew) workerTool(name, description string, writes bool, fn workerFunc) *tool.Tool {
	run := func(ctx context.Context, call tool.Call, a nameArgs) (tool.Result, error) {
		s, w, err := c.readWorker(call.Agent, a.Name)
		if err != nil {
			return tool.Result{}, err
		}
		return fn(ctx, s, w)
	}
	return tool.New(tool.Spec[nameArgs]{
		Name: name, Description: description, Effects: policy.Effects{Reads: policy.Workspace, Writes: writes},
		Run: run, Resume: run, Summary: func(a nameArgs) string { return a.Name },
	})
}

func (c *Crew) stopTool() *tool.Tool {
	return c.workerTool("stop_agent", "Stop a worker's turn. It keeps its files, and waits for you.", false,
		func(ctx context.Context, s *squad, w *worker) (tool.Result, error) {
			if err := c.stop(ctx, s, w); err != nil {
				return tool.Result{}, err
			}
			return tool.Result{Text: w.Agent + " is stopped. Review it, message it or dismiss it."}, nil
		})
}

func (c *Crew) hush(name string) (done func()) {
	c.hushed.Store(name, nil)
	return func() { c.hushed.Delete(name) }
}

// stop ends a worker's turn, and drops the messages that would start another.
func (c *Crew) stop(ctx context.Context, s *squad, w *worker) error {
	defer c.hush(w.Agent)()
	withdraw := func(tx *store.Tx) error { return c.Inbox.Withdraw(tx, w.Agent, orderChannel(s)) }
	if err := c.DB.Update(withdraw); err != nil {
		return err
	}
	return c.Turns.Interrupt(ctx, w.Agent, func(context.Context) error {
		return c.changeWorker(s.Lead, w.Agent, func(_ *store.Tx, _ *squad, w *worker) error {
			if w.State == working { // its turn had not begun
				w.State = ended
			}
			return nil
		})
	})
}

// Stop ends every turn of a squad, which then waits for the operator.
func (c *Crew) Stop(ctx context.Context, lead string) error {
	quieten := func(tx *store.Tx, s *squad) error {
		err := c.Inbox.Withdraw(tx, lead, reminderChannel)
		for _, w := range s.Workers {
			err = cmp.Or(err, c.withdraw(tx, s, w))
		}
		s.Stalled = s.owes()
		return err
	}
	// While this runs as the orchestrator's owner, no worker's ending can start a turn of its.
	return c.Turns.Interrupt(ctx, lead, func(ctx context.Context) error {
		s, err := c.read(lead)
		if err != nil {
			return err
		}
		for _, w := range s.Workers {
			err = errors.Join(err, c.stop(ctx, s, w))
		}
		return errors.Join(err, c.change(lead, quieten))
	})
}

func (c *Crew) remove(ctx context.Context, name string) error {
	defer c.hush(name)()
	return c.Agents.Remove(ctx, name, true)
}

func (c *Crew) dismissTool() *tool.Tool {
	return c.workerTool("dismiss_agent", "Delete a worker whose work you do not want, or that has nothing more to do. Merged workers need no dismissing: they go when the round ends.", false, c.dismiss)
}

// dismiss keeps what it can of the work, since a name is an easy thing to get wrong.
func (c *Crew) dismiss(ctx context.Context, s *squad, w *worker) (tool.Result, error) {
	if err := c.stop(ctx, s, w); err != nil {
		return tool.Result{}, err
	}
	said := w.Agent + " is dismissed."
	if w.State = ended; !c.safe(ctx, s, w) {
		head, err := c.cloneOf(w).commit(ctx, "keep_all")
		ref := fmt.Sprintf("refs/dismissed/%s-%s", w.Name, short(head))
		if err == nil {
			err = c.fetch(ctx, s, w, head, ref)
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
	if err := c.remove(ctx, w.Agent); err != nil {
		return tool.Result{}, err
	}
	return tool.Result{Text: said}, nil
}

// Dismiss removes a worker at the operator's word.
func (c *Crew) Dismiss(ctx context.Context, lead, name string) (said string, _ error) {
	err := c.between(ctx, lead, func(ctx context.Context) error {
		s, w, err := c.readWorker(lead, name)
		if err != nil {
			return err
		}
		result, err := c.dismiss(ctx, s, w)
		if said = result.Text; err != nil {
			return err
		}
		return c.notify(lead, 0, "The operator dismissed "+w.Agent+".")
	})
	return said, err
}
