// Package notes lets agents write to each other, through one-way doors that only the operator opens.
package notes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// spoken lists the channels on which a line is the operator's own. A schedule's may be an agent's.
var spoken = []string{squadv1.SocketChannel, "telegram", "email"}

// Deps are the parts of the plane that notes use.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Agents   *agent.Registry
	Meter    *spend.Meter
	Desk     *approval.Desk
	Turns    inbox.Deliverer
	Outbox   *outbox.Outbox
}

// Team holds the doors and carries the notes.
type Team struct {
	squadv1.UnimplementedTeamServiceServer
	Deps
}

// New returns send_to and /team, and has the outbox carry answers back to the agent that asked.
func New(deps Deps) feature.Feature {
	t := &Team{Deps: deps}
	t.Settings.Check(t.check)
	t.Outbox.Handle(channel, outbox.Channel{Send: t.answer, Audience: t.audience})
	// A later agent of the same name is not the one that the door was opened to.
	t.Agents.Hook(agent.Hooks{Remove: func(_ context.Context, name string, purge bool) error {
		if !purge {
			return nil
		}
		return t.Settings.Update(func(next *squadv1.Settings) error {
			for _, own := range next.GetAgents() {
				own.Team = slices.DeleteFunc(own.Team, func(peer string) bool { return peer == name })
			}
			return nil
		})
	}})
	return feature.Feature{
		Tools: []*tool.Tool{t.Tool()}, Commands: []command.Command{t.Command()}, Hooks: feature.Hooks{Ended: charge}, Service: t.Register,
		Facts: []feature.Fact{{Label: "may write to", Reveals: policy.Settings, Tell: func(agent string) string { return strings.Join(t.Doors(agent), ", ") }}},
	}
}

func (t *Team) check(next *squadv1.Settings) error {
	for name, own := range next.GetAgents() {
		for _, peer := range own.GetTeam() {
			if slices.Contains(t.Doors(name), peer) {
				continue
			}
			switch found, err := t.peer(name, peer); {
			case err != nil:
				return fmt.Errorf("agents.%s.team: %w", name, err)
			case found != peer:
				return fmt.Errorf("agents.%s.team: write %q as %q", name, peer, found)
			}
		}
	}
	return nil
}

// Doors returns the agents that one may write to.
func (t *Team) Doors(name string) []string { return t.Settings.Agent(name).GetTeam() }

// Set opens or closes a door.
func (t *Team) Set(name, peer string, open bool) error {
	peer, err := t.peer(name, peer)
	if err != nil {
		return err
	}
	return t.Settings.Update(func(next *squadv1.Settings) error {
		own := settings.Overrides(next, name)
		if own.Team = slices.DeleteFunc(own.Team, func(other string) bool { return other == peer }); open {
			own.Team = append(own.Team, peer)
			slices.Sort(own.Team)
		}
		return nil
	})
}

// open says whether an agent has a door to a peer, or was given one for its present turn.
func (t *Team) open(turn policy.Turn, peer string) bool {
	if slices.Contains(t.Doors(turn.Agent), peer) {
		return true
	}
	opening, _ := store.Read(t.DB, func(tx *store.Tx) ([]*squadv1.Message, error) { return conversation.Opening(tx, turn) })
	return slices.ContainsFunc(opening, func(m *squadv1.Message) bool {
		return m.GetOrigin().Instructs() && slices.Contains(spoken, m.GetOrigin().GetChannel()) && mentions(text.Unfenced(m.GetText()), peer)
	})
}

// mentions wants a word of its own, unlike those in a mail address or a package's name.
func mentions(line, peer string) bool {
	for word := range strings.FieldsSeq(strings.ToLower(line)) {
		if strings.TrimFunc(word, func(r rune) bool { return r != '@' && unicode.IsPunct(r) }) == "@"+peer {
			return true
		}
	}
	return false
}

// Command returns /team.
func (t *Team) Command() command.Command {
	return command.Command{
		Name: "team", Usage: "[name|drop name]", Summary: "the agents it may write to, and what it has asked to write to",
		Run: t.run,
		Complete: func(c command.Call) []*squadv1.Completion {
			switch {
			case len(c.Args) == 0:
				return command.Words(append(slices.DeleteFunc(t.Agents.Names(), func(name string) bool { return name == c.Agent }), "drop")...)
			case len(c.Args) == 1 && c.Arg(0) == "drop":
				return command.Words(t.Doors(c.Agent)...)
			}
			return nil
		},
	}
}

func (t *Team) run(_ context.Context, c command.Call) (_ string, err error) {
	switch {
	case len(c.Args) == 2 && c.Arg(0) == "drop":
		err = t.Set(c.Agent, c.Args[1], false)
	case len(c.Args) == 1:
		err = t.Set(c.Agent, c.Args[0], true)
	case len(c.Args) > 1:
		err = command.ErrUsage
	}
	if err != nil {
		return "", err
	}
	said := c.Agent + " may write to nobody without asking; `/team NAME` opens a door."
	if doors := t.Doors(c.Agent); len(doors) > 0 {
		said = c.Agent + " may write to " + strings.Join(doors, ", ") + "."
	}
	cards, err := store.Read(t.DB, func(tx *store.Tx) ([]*squadv1.Approval, error) { return t.Desk.Pending(tx, c.Agent) })
	for _, card := range cards {
		if card.GetCall().GetTool() == toolName {
			said += fmt.Sprintf("\nIt asks to %s (squad approve %s)", card.GetTitle(), card.GetId())
		}
	}
	return said, err
}

// Register serves TeamService.
func (t *Team) Register(g *grpc.Server) { squadv1.RegisterTeamServiceServer(g, t) }

// ListDoors implements TeamService.
func (t *Team) ListDoors(_ context.Context, req *squadv1.ListDoorsRequest) (*squadv1.ListDoorsResponse, error) {
	name, err := t.Agents.Resolve(req.GetAgent())
	return &squadv1.ListDoorsResponse{Peers: t.Doors(name)}, err
}

// SetDoor implements TeamService.
func (t *Team) SetDoor(_ context.Context, req *squadv1.SetDoorRequest) (*squadv1.SetDoorResponse, error) {
	name, err := t.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.SetDoorResponse{}, t.Set(name, req.GetPeer(), req.GetOpen())
}
