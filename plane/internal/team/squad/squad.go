// Package squad runs squads: an orchestrator, its workers, and one pull request a round. Instructions
// go only from the orchestrator to a worker, and work comes back only as a reviewed commit.
package squad

import (
	"context"
	"errors"
	"slices"
	"sync"

	"google.golang.org/grpc"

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

// manager runs every squad.
type manager struct {
	squadv1.UnimplementedSquadServiceServer
	agent.Scoped
	Deps
	// silenced has the workers that the squad itself is stopping or removing, whose endings must not
	// wake the orchestrator. It is not stored: after a crash, a needless wake-up is better than a
	// missed one.
	silenced sync.Map
}

// New loads the squads.
func New(deps Deps) (feature.Feature, error) {
	m := &manager{Deps: deps}
	m.Settings.Check(check)
	m.Meter.OnSettle(m.charge)
	m.Agents.Hook(agent.Hooks{Remove: m.removeWorkers, Purge: m.purge})
	m.Repos.Restrain(m.restraint)
	err := m.DB.View(func(tx *store.Tx) error {
		return squads.Scan(tx, store.Range{}, func(_ store.Key, s *squad) bool {
			m.publishBoard(s.Lead, s.board())
			return true
		})
	})
	return feature.Feature{
		Sources: []tool.Source{
			tool.When(func(name string) bool { return m.Agents.Get(name).GetSquad() != nil },
				m.spawnTool(), m.listTool(), m.reviewTool(), m.messageTool(), m.mergeTool(), m.stopTool(), m.dismissTool(), m.pullTool()),
			tool.When(func(name string) bool { return m.orchestrator(name) != "" }, m.requestTool(), askTool()),
		},
		Floor: m.floor, Commands: []command.Command{m.command()}, Sections: []feature.Section{{Reveals: policy.Workspace, Text: m.section}},
		Hooks:   feature.Hooks{Ready: m.ready, AfterWrites: m.measure, Ended: m.ended, Paused: m.paused},
		Facts:   []feature.Fact{{Label: "squad", Reveals: policy.Workspace, Tell: m.fact}},
		Service: func(g *grpc.Server) { squadv1.RegisterSquadServiceServer(g, m) },
	}, err
}

func (m *manager) orchestrator(name string) string { return m.Agents.Get(name).GetOrchestrator() }

// leadOf returns, from memory, the orchestrator of the squad that an agent is in, or "".
func (m *manager) leadOf(name string) string {
	a := m.Agents.Get(name)
	if a.GetSquad() != nil {
		return name
	}
	return a.GetOrchestrator()
}

func (m *manager) restraint(name string) string {
	switch m.leadOf(name) {
	case "":
		return ""
	case name:
		return "a squad is on, so only " + pullName + " pushes"
	}
	return "a worker never pushes; commit, and call request_review"
}

// charge adds a paid call to the board.
func (m *manager) charge(tx *store.Tx, name string, cost int64) error {
	lead := m.leadOf(name)
	if lead == "" {
		return nil
	}
	return tolerate(m.edit(tx, lead, func(s *squad) error {
		s.Micros, s.Round.Micros = s.Micros+cost, s.Round.Micros+cost
		if w, _ := s.find(name); w != nil && name != lead {
			w.Micros += cost
		}
		// This call's reservation is now free, and may be all that had paused another member at the
		// ceiling.
		if slices.ContainsFunc(append(s.names((*worker).busy), lead), func(member string) bool {
			return member != name && m.Agents.Get(member).GetActivity() == squadv1.Activity_ACTIVITY_PAUSED
		}) {
			tx.OnCommit(m.Turns.Unpause)
		}
		return nil
	}))
}

// removeWorkers takes an orchestrator's workers down with it.
func (m *manager) removeWorkers(ctx context.Context, lead string, purge bool) (err error) {
	for _, w := range m.Agents.Get(lead).GetSquad().GetWorkers() {
		err = errors.Join(err, m.Agents.Remove(ctx, w.GetAgent(), purge))
	}
	return err
}

func (m *manager) purge(tx *store.Tx, name string) error {
	lead := m.orchestrator(name)
	if lead == "" {
		return squads.Delete(tx, store.Name(name))
	}
	return errors.Join(reports.Delete(tx, store.Name(name)), tolerate(m.editWorker(tx, lead, name, func(s *squad, w *worker) error {
		s.Workers = slices.DeleteFunc(s.Workers, func(other *worker) bool { return other == w })
		if w.State == starting {
			s.Round.Spawned--
		}
		s.moved()
		if err := m.withdraw(tx, s, w); err != nil || w.State == merged {
			return err
		}
		return m.tell(tx, s, w, "The operator deleted this worker, with its work. Carry on without it.", "Deleted.")
	})))
}
