package squad

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// command returns /squad. An agent can ask for none of it.
func (m *manager) command() command.Command {
	return command.Command{
		Name: "squad", Usage: "[start [REPO] [base]|sync|round|check CMD|setup CMD|stop|dismiss NAME|end]",
		Summary: "its squad's board, or make it an orchestrator of workers",
		Run:     m.run, Complete: m.complete,
	}
}

func (m *manager) complete(call command.Call) []*squadv1.Completion {
	var words []string
	switch board := m.Agents.Get(call.Agent).GetSquad(); {
	case len(call.Args) == 0 && board == nil:
		words = []string{"start", "check", "setup"}
	case len(call.Args) == 0:
		words = []string{"sync", "round", "check", "setup", "stop", "dismiss", "end"}
	case len(call.Args) == 1 && call.Arg(0) == "start":
		for _, r := range m.Repos.Of(call.Agent) {
			words = append(words, r.Name)
		}
	case len(call.Args) == 1 && call.Arg(0) == "dismiss":
		for _, w := range board.GetWorkers() {
			words = append(words, w.GetAgent())
		}
	}
	return command.Words(words...)
}

func (m *manager) run(ctx context.Context, call command.Call) (string, error) {
	lead := cmp.Or(m.orchestrator(call.Agent), call.Agent)
	switch verb, n := call.Arg(0), len(call.Args)-1; {
	case verb == "":
		return m.describe(lead), nil
	case verb == "start" && n <= 2:
		return m.startCommand(ctx, call.Agent, call.Args[1:])
	case verb == "sync" && n == 0:
		return m.syncPull(ctx, lead)
	case verb == "round" && n == 0:
		return m.endRound(ctx, lead)
	case (verb == "check" || verb == "setup") && n > 0:
		return m.set(lead, verb, call.AfterVerb())
	case verb == "stop" && n == 0:
		return "The squad is stopped. It goes on when you next speak to " + lead + ".", m.stopAll(ctx, lead)
	case verb == "dismiss" && n == 1:
		return m.dismissByName(ctx, lead, call.Args[1])
	case verb == "end" && n == 0:
		return lead + " no longer leads a squad. Its checkout and branches are kept.", m.end(ctx, lead)
	}
	return "", command.ErrUsage
}

func (m *manager) startCommand(ctx context.Context, lead string, args []string) (string, error) {
	typed, base := "", ""
	switch {
	case len(args) == 2:
		typed, base = args[0], args[1]
	case len(args) == 0:
	// No branch has a colon, and an agent with no repository has no base to name.
	case m.Repos.Find(lead, args[0]) != nil || strings.Contains(args[0], ":") || len(m.Repos.Of(lead)) == 0 && strings.Contains(args[0], "/"):
		typed = args[0]
	default:
		base = args[0]
	}
	if err := m.start(ctx, lead, typed, base); err != nil {
		return "", err
	}
	ceiling := "They all spend from its ceiling, which is off; set one with /limit."
	if limit := m.Meter.Limit(lead); limit != spend.NoLimit {
		ceiling = fmt.Sprintf("They all share its ceiling of %s a day; change it with /limit.", show.Dollars(limit))
	}
	return fmt.Sprintf("%s now leads a squad, of up to %d workers a round. %s\n%s\nTell %[1]s what you want done.", lead, m.settings(lead).GetMaxWorkers(), ceiling, m.describe(lead)), nil
}

func (m *manager) set(lead, which, line string) (string, error) {
	// Drop quotes around the whole line: bash would take what is in them for one program's name.
	if inner := strings.Trim(line, line[:1]); strings.ContainsAny(line[:1], `"'`) && len(inner) == len(line)-2 && !strings.Contains(inner, line[:1]) {
		line = inner
	}
	if strings.EqualFold(line, "off") {
		line = ""
	}
	err := m.Settings.UpdateAgent(lead, func(own *squadv1.AgentSettings) error {
		own.Squad = cmp.Or(own.Squad, &squadv1.SquadSettings{})
		if which == "check" {
			own.Squad.Check = &line
		} else {
			own.Squad.Setup = &line
		}
		return nil
	})
	return strings.Join(m.commands(lead), "\n"), err
}

// commands describes the squad's setup and check commands.
func (m *manager) commands(lead string) (lines []string) {
	own := m.settings(lead)
	if own.GetSetup() != "" {
		lines = append(lines, "setup: "+own.GetSetup())
	}
	switch proposed := m.Agents.Get(lead).GetSquad().GetProposedCheck(); {
	case own.GetCheck() != "":
		return append(lines, "check: "+own.GetCheck())
	case proposed != "":
		return append(lines, fmt.Sprintf("check, as %s proposes: %s", lead, show.Exact(proposed)))
	}
	return append(lines, fmt.Sprintf("check: %s will propose one; set your own with /squad check CMD", lead))
}

// describe lays out a squad's board as text.
func (m *manager) describe(lead string) string {
	a := m.Agents.Get(lead)
	s := a.GetSquad()
	if s == nil {
		return lead + " leads no squad. Start one with /squad start."
	}
	lines := []string{fmt.Sprintf("%s · %s", cmp.Or(s.GetRepo(), "a local folder"), show.Round(s))}
	rows := make([]string, len(s.GetWorkers()))
	for i, w := range s.GetWorkers() {
		state, _ := show.Waiting(w, m.Agents.Get(w.GetAgent()))
		rows[i] = strings.Join([]string{"  " + w.GetAgent(), w.GetRole(), w.GetBranch(), show.Change(w), show.Dollars(w.GetCostMicros()), state}, "\t")
	}
	if len(rows) > 0 {
		lines = append(lines, command.Columns(rows))
	}
	if stalled, _ := show.Stalled(a); stalled != "" {
		lines = append(lines, stalled)
	}
	if delivery := show.Delivery(a); delivery != "" {
		lines = append(lines, delivery)
	}
	return strings.Join(append(append(lines, m.commands(lead)...), show.SquadCost(s)), "\n")
}

// fact says what an agent's place in a squad is, or is "".
func (m *manager) fact(name string) string {
	switch lead := m.leadOf(name); lead {
	case "":
		return ""
	case name:
		return "leads " + show.Round(m.Agents.Get(name).GetSquad())
	default:
		return "works for " + lead
	}
}

func (m *manager) listTool() *tool.Tool {
	list := func(_ context.Context, call tool.Call, _ struct{}) (tool.Result, error) {
		s, err := m.read(call.Agent)
		if err != nil {
			return tool.Result{}, err
		}
		return tool.Result{Text: fmt.Sprintf("%s\nspawned in this round: %d of %d", m.describe(s.Lead), s.Round.Spawned, m.settings(s.Lead).GetMaxWorkers())}, nil
	}
	return tool.New(tool.Spec[struct{}]{
		Name: "list_agents", Effects: policy.Effects{Reads: policy.Workspace | policy.Settings}, Run: list, Resume: list, Summary: func(struct{}) string { return "the board" },
		Description: "See the board: each worker's role, change, cost, and whom it waits for. It is not a way to wait: end your turn for that.",
	})
}
