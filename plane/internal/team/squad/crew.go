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
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/plane/internal/reach/repo"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Turns is the loop, as squads need it.
type Turns interface {
	inbox.Deliverer
	Between(ctx context.Context, agent string, fn func(context.Context) error) error
	Interrupt(ctx context.Context, agent string, fn func(context.Context) error) error
	Unpause()
	Progress(agent, line string)
}

// Deps are the parts of the plane that squads use.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Agents   *agent.Registry
	Log      *conversation.Log
	Inbox    *inbox.Inbox
	Feed     *feed.Feed
	Meter    *spend.Meter
	Gate     *tool.Gate
	Turns    Turns
	Outbox   *outbox.Outbox
	Boxes    *sandboxes.Boxes
	Repos    *repo.Repos
}

// Crew holds every squad.
type Crew struct {
	Deps
	// hushed has the workers that the squad itself is stopping or removing, which is no news to it.
	// It is not stored: after a crash, a needless word is better than a missing one.
	hushed sync.Map
}

// New loads the squads.
func New(deps Deps) (feature.Feature, error) {
	c := &Crew{Deps: deps}
	c.Settings.Check(check)
	c.Meter.OnSettle(c.charge)
	c.Agents.Hook(agent.Hooks{Remove: c.removeWorkers, Purge: c.purge})
	c.Repos.Restrain(c.restraint)
	err := c.DB.View(func(tx *store.Tx) error {
		return squads.Scan(tx, store.Range{}, func(_ store.Key, s *squad) bool {
			c.post(s.Lead, s.board())
			return true
		})
	})
	return feature.Feature{
		Sources: []tool.Source{
			tool.When(func(name string) bool { return c.Agents.Get(name).GetSquad() != nil },
				c.spawnTool(), c.listTool(), c.reviewTool(), c.messageTool(), c.mergeTool(), c.stopTool(), c.dismissTool(), c.pullTool()),
			tool.When(func(name string) bool { return c.orchestrator(name) != "" }, c.requestTool(), askTool()),
		},
		Floor: c.floor, Commands: []command.Command{c.Command()}, Section: feature.Section{Reveals: policy.Workspace, Text: c.section},
		Hooks: feature.Hooks{Ready: c.ready, AfterWrites: c.measure, Ended: c.ended, Paused: c.paused},
		Facts: []feature.Fact{{Label: "squad", Reveals: policy.Workspace, Tell: c.Describe}}, Service: c.Register,
	}, err
}

func (c *Crew) orchestrator(name string) string { return c.Agents.Get(name).GetOrchestrator() }

// leadOf returns, from memory, the orchestrator of the squad that an agent is in, or "".
func (c *Crew) leadOf(name string) string {
	a := c.Agents.Get(name)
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
			return member != name && c.Agents.Get(member).GetActivity() == squadv1.Activity_ACTIVITY_PAUSED
		}) {
			tx.OnCommit(c.Turns.Unpause)
		}
		return nil
	}))
}

// removeWorkers takes an orchestrator's workers down with it.
func (c *Crew) removeWorkers(ctx context.Context, lead string, purge bool) (err error) {
	for _, w := range c.Agents.Get(lead).GetSquad().GetWorkers() {
		err = errors.Join(err, c.Agents.Remove(ctx, w.GetAgent(), purge))
	}
	return err
}

func (c *Crew) purge(tx *store.Tx, name string) error {
	lead := c.orchestrator(name)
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
