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

// typedOn lists the channels whose instructions the operator typed. A schedule's may have been
// written by an agent.
var typedOn = []string{squadv1.SocketChannel, "telegram", "email"}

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

// messenger keeps the doors, and carries notes and their answers.
type messenger struct {
	squadv1.UnimplementedTeamServiceServer
	agent.Scoped
	Deps
}

// New returns send_to and /team, and has the outbox carry answers back to the agent that asked.
func New(deps Deps) feature.Feature {
	m := &messenger{Deps: deps}
	m.Settings.Check(m.check)
	m.Outbox.Handle(channel, outbox.Channel{Send: m.answer, Audience: m.audience})
	// Close the doors to a purged agent, so that a new agent of that name does not inherit them.
	m.Agents.Hook(agent.Hooks{Remove: func(_ context.Context, name string, purge bool) error {
		if !purge {
			return nil
		}
		return m.Settings.Update(func(next *squadv1.Settings) error {
			for _, own := range next.GetAgents() {
				own.Team = slices.DeleteFunc(own.Team, func(peer string) bool { return peer == name })
			}
			return nil
		})
	}})
	return feature.Feature{
		Tools: []*tool.Tool{m.tool()}, Commands: []command.Command{m.command()}, Hooks: feature.Hooks{Ended: charge},
		Service: func(g *grpc.Server) { squadv1.RegisterTeamServiceServer(g, m) },
		Facts:   []feature.Fact{{Label: "may write to", Reveals: policy.Settings, Tell: func(agent string) string { return strings.Join(m.doors(agent), ", ") }}},
	}
}

func (m *messenger) check(next *squadv1.Settings) error {
	for name, own := range next.GetAgents() {
		for _, peer := range own.GetTeam() {
			if slices.Contains(m.doors(name), peer) {
				continue
			}
			switch found, err := m.peer(name, peer); {
			case err != nil:
				return fmt.Errorf("agents.%s.team: %w", name, err)
			case found != peer:
				return fmt.Errorf("agents.%s.team: write %q as %q", name, peer, found)
			}
		}
	}
	return nil
}

// doors returns the agents that one may write to.
func (m *messenger) doors(name string) []string { return m.Settings.Agent(name).GetTeam() }

// setDoor opens or closes a door.
func (m *messenger) setDoor(name, peer string, open bool) error {
	peer, err := m.peer(name, peer)
	if err != nil {
		return err
	}
	return m.Settings.UpdateAgent(name, func(own *squadv1.AgentSettings) error {
		if own.Team = slices.DeleteFunc(own.Team, func(other string) bool { return other == peer }); open {
			own.Team = append(own.Team, peer)
			slices.Sort(own.Team)
		}
		return nil
	})
}

// mayWrite reports whether an agent has a door to a peer, or the operator @-mentioned the peer in
// this turn.
func (m *messenger) mayWrite(turn policy.Turn, peer string) bool {
	if slices.Contains(m.doors(turn.Agent), peer) {
		return true
	}
	opening, _ := m.DB.Read(func(tx *store.Tx) ([]*squadv1.Message, error) { return conversation.Opening(tx, turn) })
	return slices.ContainsFunc(opening, func(said *squadv1.Message) bool {
		return said.GetOrigin().Instructs() && slices.Contains(typedOn, said.GetOrigin().GetChannel()) && mentions(text.Unfenced(said.GetText()), peer)
	})
}

// mentions looks for @peer as a whole word, so not within a mail address or a package's name.
func mentions(line, peer string) bool {
	for word := range strings.FieldsSeq(strings.ToLower(line)) {
		if strings.TrimFunc(word, func(r rune) bool { return r != '@' && unicode.IsPunct(r) }) == "@"+peer {
			return true
		}
	}
	return false
}

// command returns /team.
func (m *messenger) command() command.Command {
	return command.Command{
		Name: "team", Usage: "[name|drop name]", Summary: "the agents it may write to, and what it has asked to write to",
		Run: m.run,
		Complete: func(c command.Call) []*squadv1.Completion {
			switch {
			case len(c.Args) == 0:
				return command.Words(append(slices.DeleteFunc(m.Agents.Names(), func(name string) bool { return name == c.Agent }), "drop")...)
			case len(c.Args) == 1 && c.Arg(0) == "drop":
				return command.Words(m.doors(c.Agent)...)
			}
			return nil
		},
	}
}

func (m *messenger) run(_ context.Context, c command.Call) (_ string, err error) {
	switch {
	case len(c.Args) == 2 && c.Arg(0) == "drop":
		err = m.setDoor(c.Agent, c.Args[1], false)
	case len(c.Args) == 1:
		err = m.setDoor(c.Agent, c.Args[0], true)
	case len(c.Args) > 1:
		err = command.ErrUsage
	}
	if err != nil {
		return "", err
	}
	said := c.Agent + " may write to nobody without asking; `/team NAME` opens a door."
	if doors := m.doors(c.Agent); len(doors) > 0 {
		said = c.Agent + " may write to " + strings.Join(doors, ", ") + "."
	}
	cards, err := m.DB.Read(func(tx *store.Tx) ([]*squadv1.Approval, error) { return m.Desk.Pending(tx, c.Agent) })
	for _, card := range cards {
		if card.GetCall().GetTool() == toolName {
			said += fmt.Sprintf("\nIt asks to %s (squad approve %s)", card.GetTitle(), card.GetId())
		}
	}
	return said, err
}

// ListDoors implements TeamService.
func (m *messenger) ListDoors(_ context.Context, req *squadv1.ListDoorsRequest) (*squadv1.ListDoorsResponse, error) {
	return &squadv1.ListDoorsResponse{Peers: m.doors(req.GetAgent())}, nil
}

// SetDoor implements TeamService.
func (m *messenger) SetDoor(_ context.Context, req *squadv1.SetDoorRequest) (*squadv1.SetDoorResponse, error) {
	return &squadv1.SetDoorResponse{}, m.setDoor(req.GetAgent(), req.GetPeer(), req.GetOpen())
}
