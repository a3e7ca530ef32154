package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/tty"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

const noAgents = "There are no agents yet. Make one with squad new NAME, then talk to it with squad chat."

func newCommand() *command {
	return &command{
		name: "new", args: "NAME", summary: "Make an agent", least: 1, most: 1, run: runNew,
		flags: []cli.Flag{
			option("model", "the `MODEL` it thinks with"),
			option("image", "its sandbox's `IMAGE`: any Linux image with bash"),
			option("limit", "its daily ceiling in `DOLLARS`, or off"),
			option("from", "copy `DIR` into its workspace, with its git history and without ignored files"),
		},
	}
}

func runNew(s *session) error {
	settings := new(pb.AgentSettings)
	if s.flag.IsSet("model") {
		settings.Model = new(s.flag.String("model"))
	}
	if s.flag.IsSet("image") {
		settings.Sandbox = &pb.SandboxSettings{Image: new(s.flag.String("image"))}
	}
	if s.flag.IsSet("limit") {
		limit, err := show.ParseLimit(s.flag.String("limit"))
		if err != nil {
			return s.command.misuse("--limit %v", err)
		}
		settings.LimitUsd = &limit
	}
	made, err := createAgent(s, &pb.CreateAgentRequest{Name: s.arg(0), Settings: settings})
	if err != nil {
		return err
	}
	s.report(made.GetAgent(), "Made %s. Talk to it with: squad chat %[1]s", made.GetAgent().GetName())
	if made.GetAgent().GetModel() == "" {
		s.err.print(s.err.Note("it has no model yet: store a provider's key, as in squad key set ANTHROPIC_API_KEY"))
	}
	return nil
}

func lsCommand() *command {
	return &command{name: "ls", summary: "List the agents", run: func(s *session) error {
		agents, err := s.plane.Agents(s.ctx)
		if err == nil {
			printAgents(s, agents)
		}
		return err
	}}
}

func printAgents(s *session, agents []*pb.Agent) {
	list(s, agents, noAgents, []string{"NAME", "STATE", "MODEL", "TODAY", ""}, func(a *pb.Agent) []string {
		return []string{a.GetName(), stateOf(a), cmp.Or(a.GetModel(), "-"), spendOf(a), remarksOn(a)}
	})
}

func stateOf(a *pb.Agent) string {
	switch {
	case a.GetActivity() == pb.Activity_ACTIVITY_WORKING:
		return "working"
	case a.GetActivity() == pb.Activity_ACTIVITY_BLOCKED:
		return "blocked"
	case a.GetActivity() == pb.Activity_ACTIVITY_PAUSED:
		return "paused"
	case a.GetHeld():
		return "stopped"
	case a.GetAwake():
		return "up"
	}
	return "asleep"
}

func spendOf(a *pb.Agent) string {
	if a.GetOrchestrator() != "" {
		return "with " + a.GetOrchestrator()
	}
	if a.LimitMicros == nil {
		return show.Dollars(a.GetSpentMicros()) + " / no limit"
	}
	return show.Dollars(a.GetSpentMicros()) + " / " + show.Dollars(a.GetLimitMicros())
}

func remarksOn(a *pb.Agent) string {
	var remarks []string
	if a.GetPauseReason() != "" {
		remarks = append(remarks, a.GetPauseReason())
	}
	if stalled, _ := show.Stalled(a); stalled != "" {
		remarks = append(remarks, stalled)
	}
	if n := a.GetPendingApprovals(); n > 0 {
		remarks = append(remarks, fmt.Sprintf("%d to approve", n))
	}
	if n := a.GetQueued(); n > 0 {
		remarks = append(remarks, fmt.Sprintf("%d queued", n))
	}
	if a.GetNextWake() != nil {
		remarks = append(remarks, "wakes in "+show.Duration(max(0, time.Until(a.GetNextWake().AsTime()))))
	}
	return strings.Join(remarks, " · ")
}

func stopCommand() *command {
	return &command{
		name: "stop", args: "[NAME]", summary: "Stop an agent's turn and kill what it is running", most: 1, complete: first(agentNames),
		run: func(s *session) error {
			r, err := s.plane.StopTurn(s.ctx, &pb.StopTurnRequest{Agent: s.arg(0)})
			if r.GetStopped() {
				return s.conclude(err, r, "Stopped %s's turn.", r.GetAgent())
			}
			return s.conclude(err, r, "%s is not in a turn.", r.GetAgent())
		},
	}
}

func rmCommand() *command {
	return &command{
		name: "rm", args: "NAME", summary: "Remove an agent's container, or with --purge all of it", least: 1, most: 1,
		detail: "Its files and conversations are kept, and its events wait until you next speak to it.",
		flags: []cli.Flag{
			toggle("purge", "also delete its files, conversations and settings, for good"),
			toggle("yes", "purge without asking for the name"),
		},
		run: runRm, complete: first(agentNames),
	}
}

func runRm(s *session) error {
	name, purge := s.arg(0), s.flag.Bool("purge")
	if name == "" {
		return s.command.misuse("the agent's name is empty")
	}
	if purge && !s.flag.Bool("yes") {
		if err := confirmPurge(s, name); err != nil {
			return err
		}
	}
	r, err := s.plane.RemoveAgent(s.ctx, &pb.RemoveAgentRequest{Agent: name, Purge: purge})
	if purge {
		return s.conclude(err, r, "Deleted %s, with its files and conversations.", r.GetAgent())
	}
	return s.conclude(err, r, "Removed %s's container. Its files and conversations are kept, and it starts again when you speak to it.", r.GetAgent())
}

func confirmPurge(s *session, name string) error {
	r, err := s.plane.GetAgent(s.ctx, &pb.GetAgentRequest{Agent: name})
	if err != nil {
		return err
	}
	name = r.GetAgent().GetName()
	if !canAsk() {
		return fmt.Errorf("--purge deletes %s's files and conversations for good, and there is no terminal to ask at; add --yes", name)
	}
	typed, err := tty.Ask(s.ctx, "This deletes "+name+"'s files and conversations for good. Type its name to go on: ")
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if typed != name {
		return errors.New("that is not its name; nothing was removed")
	}
	return nil
}
