// Package squad runs squads: an orchestrator, its workers, and one pull request a round. Instructions
// go only from the orchestrator to a worker, and work comes back only as a reviewed commit.
package squad

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/plane/internal/loop/turn"
	"github.com/squadplane/squad/plane/internal/reach/repo"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Crew holds every squad.
type Crew struct {
	turns  *turn.Runner
	boxes  *sandboxes.Boxes
	repos  *repo.Repos
	outbox *outbox.Outbox
	// hushed has the workers that the squad itself is stopping or removing, which is no news to it.
	// It is not stored: after a crash, a needless word is better than a missing one.
	hushed sync.Map
}

// New loads the squads, and plugs them into the loop, the gate, the meter and the repositories.
func New(turns *turn.Runner, boxes *sandboxes.Boxes, repos *repo.Repos, out *outbox.Outbox) (*Crew, error) {
	c := &Crew{turns: turns, boxes: boxes, repos: repos, outbox: out}
	leading := []*tool.Tool{c.spawnTool(), c.listTool(), c.reviewTool(), c.messageTool(), c.mergeTool(), c.stopTool(), c.dismissTool(), c.pullTool()}
	serving := []*tool.Tool{c.requestTool(), askTool()}
	turns.Gate.AddSource(func(name string) []*tool.Tool {
		switch c.leadOf(name) {
		case "":
			return nil
		case name:
			return leading
		}
		return serving
	}, slices.Concat(leading, serving)...)
	turns.Gate.Tighten(c.floor)
	turns.MarkSending(pullName)
	turns.Settings.Check(check)
	turns.Section(c.section)
	turns.Hook(turn.Hook{Ready: c.ready, AfterWrites: c.measure, Ended: c.ended, Paused: c.paused})
	turns.Meter.OnSettle(c.charge)
	turns.Agents.Hook(agent.Hooks{Remove: c.removeWorkers, Purge: c.purge})
	repos.Restrain(c.restraint)
	return c, turns.DB.View(func(tx *store.Tx) error {
		return squads.Scan(tx, store.Range{}, func(_ store.Key, s *squad) bool {
			c.post(s.Lead, s.board())
			return true
		})
	})
}

// Orchestrator returns the agent that a worker works for, or "".
func (c *Crew) Orchestrator(name string) string { return c.turns.Agents.Get(name).GetOrchestrator() }

// leadOf returns, from memory, the orchestrator of the squad that an agent is in, or "".
func (c *Crew) leadOf(name string) string {
	a := c.turns.Agents.Get(name)
	if a.GetSquad() != nil {
		return name
	}
	return a.GetOrchestrator()
}

func (c *Crew) restraint(name string) string {
	switch c.leadOf(name) {
	case "":
		return ""
	case name:
		return "a squad is on, so only " + pullName + " pushes"
	}
	return "a worker never pushes; commit, and call request_review"
}

// charge adds a paid call to the board.
func (c *Crew) charge(tx *store.Tx, name string, cost int64) error {
	lead := c.leadOf(name)
	if lead == "" {
		return nil
	}
	return tolerate(c.edit(tx, lead, func(s *squad) error {
		s.Micros, s.Round.Micros = s.Micros+cost, s.Round.Micros+cost
		if w, _ := s.find(name); w != nil && name != lead {
			w.Micros += cost
		}
		// What was set aside for this call may be all that kept another member at the ceiling.
		if slices.ContainsFunc(append(s.names((*worker).busy), lead), func(member string) bool {
			return member != name && c.turns.Agents.Get(member).GetActivity() == squadv1.Activity_ACTIVITY_PAUSED
		}) {
			tx.OnCommit(c.turns.Unpause)
		}
		return nil
	}))
}

// removeWorkers takes an orchestrator's workers down with it.
func (c *Crew) removeWorkers(ctx context.Context, lead string, purge bool) (err error) {
	for _, w := range c.turns.Agents.Get(lead).GetSquad().GetWorkers() {
		err = errors.Join(err, c.turns.Agents.Remove(ctx, w.GetAgent(), purge))
	}
	return err
}

func (c *Crew) purge(tx *store.Tx, name string) error {
	lead := c.Orchestrator(name)
	if lead == "" {
		return squads.Delete(tx, store.Name(name))
	}
	return errors.Join(reports.Delete(tx, store.Name(name)), tolerate(c.editWorker(tx, lead, name, func(s *squad, w *worker) error {
		s.Workers = slices.DeleteFunc(s.Workers, func(other *worker) bool { return other == w })
		if w.State == starting {
			s.Round.Spawned--
		}
		s.moved()
		if err := c.withdraw(tx, s, w); err != nil || w.State == merged {
			return err
		}
		return c.tell(tx, s, w, "The operator deleted this worker, with its work. Carry on without it.", "Deleted.")
	})))
}
