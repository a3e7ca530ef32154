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

// Command returns /squad. An agent can ask for none of it.
func (c *Crew) Command() command.Command {
	return command.Command{
		Name: "squad", Usage: "[start [REPO] [base]|sync|round|check CMD|setup CMD|stop|dismiss NAME|end]",
		Summary: "its squad's board, or make it an orchestrator of workers",
		Run:     c.run, Complete: c.complete,
	}
}

func (c *Crew) complete(call command.Call) []*squadv1.Completion {
	var words []string
	switch board := c.Agents.Get(call.Agent).GetSquad(); {
	case len(call.Args) == 0 && board == nil:
		words = []string{"start", "check", "setup"}
	case len(call.Args) == 0:
		words = []string{"sync", "round", "check", "setup", "stop", "dismiss", "end"}
	case len(call.Args) == 1 && call.Arg(0) == "start":
		for _, r := range c.Repos.Of(call.Agent) {
			words = append(words, r.Name)
		}
	case len(call.Args) == 1 && call.Arg(0) == "dismiss":
		for _, w := range board.GetWorkers() {
			words = append(words, w.GetAgent())
		}
	}
	return command.Words(words...)
}

func (c *Crew) run(ctx context.Context, call command.Call) (string, error) {
	lead := cmp.Or(c.orchestrator(call.Agent), call.Agent)
	switch verb, n := call.Arg(0), len(call.Args)-1; {
	case verb == "":
		return c.Board(lead), nil
	case verb == "start" && n <= 2:
		return c.start(ctx, call.Agent, call.Args[1:])
	case verb == "sync" && n == 0:
		return c.Sync(ctx, lead)
	case verb == "round" && n == 0:
		return c.NextRound(ctx, lead)
	case (verb == "check" || verb == "setup") && n > 0:
		return c.set(lead, verb, strings.TrimSpace(call.Rest[len(call.Args[0]):]))
	case verb == "stop" && n == 0:
		return done(c.Stop(ctx, lead), "The squad is stopped. It goes on when you next speak to "+lead+".")
	case verb == "dismiss" && n == 1:
		return c.Dismiss(ctx, lead, call.Args[1])
	case verb == "end" && n == 0:
		return done(c.End(ctx, lead), lead+" no longer leads a squad. Its checkout and branches are kept.")
	}
	return "", command.ErrUsage
}

func done(err error, said string) (string, error) {
	if err != nil {
		return "", err
	}
	return said, nil
}

func (c *Crew) start(ctx context.Context, lead string, args []string) (string, error) {
	typed, base := "", ""
	switch {
	case len(args) == 2:
		typed, base = args[0], args[1]
	case len(args) == 0:
	// No branch has a colon, and an agent with no repository has no base to name.
	case c.Repos.Find(lead, args[0]) != nil || strings.Contains(args[0], ":") || len(c.Repos.Of(lead)) == 0 && strings.Contains(args[0], "/"):
		typed = args[0]
	default:
		base = args[0]
	}
	if err := c.Start(ctx, lead, typed, base); err != nil {
		return "", err
	}
	ceiling := "They all spend from its ceiling, which is off; set one with /limit."
	if limit := c.Meter.Limit(lead); limit != spend.NoLimit {
		ceiling = fmt.Sprintf("They all share its ceiling of %s a day; change it with /limit.", show.Dollars(limit))
	}
	return fmt.Sprintf("%s now leads a squad, of up to %d workers a round. %s\n%s\nTell %[1]s what you want done.", lead, c.settings(lead).GetMaxWorkers(), ceiling, c.Board(lead)), nil
}

func (c *Crew) set(lead, which, line string) (string, error) {
	// Quotes around it all are a habit from the shell, and bash would take it for one program's name.
	if inner := strings.Trim(line, line[:1]); strings.ContainsAny(line[:1], `"'`) && len(inner) == len(line)-2 && !strings.Contains(inner, line[:1]) {
		line = inner
	}
	err := c.Settings.UpdateAgent(lead, func(own *squadv1.AgentSettings) error {
		if own.Squad == nil {
			own.Squad = &squadv1.SquadSettings{}
		}
		value := &line
		if strings.EqualFold(line, "off") {
			value = new("")
		}
		if which == "check" {
			own.Squad.Check = value
		} else {
			own.Squad.Setup = value
		}
		return nil
	})
	return done(err, strings.Join(c.commands(lead), "\n"))
}

// commands words the squad's setup and check.
func (c *Crew) commands(lead string) (lines []string) {
	own := c.settings(lead)
	if own.GetSetup() != "" {
		lines = append(lines, "setup: "+own.GetSetup())
	}
	switch proposed := c.Agents.Get(lead).GetSquad().GetProposedCheck(); {
	case own.GetCheck() != "":
		return append(lines, "check: "+own.GetCheck())
	case proposed != "":
		return append(lines, fmt.Sprintf("check, as %s proposes: %s", lead, show.Exact(proposed)))
	}
	return append(lines, fmt.Sprintf("check: %s will propose one; set your own with /squad check CMD", lead))
}

// Board words a squad.
func (c *Crew) Board(lead string) string {
	a := c.Agents.Get(lead)
	s := a.GetSquad()
	if s == nil {
		return lead + " leads no squad. Start one with /squad start."
	}
	lines := []string{fmt.Sprintf("%s · %s", cmp.Or(s.GetRepo(), "a local folder"), show.Round(s))}
	rows := make([]string, len(s.GetWorkers()))
	for i, w := range s.GetWorkers() {
		state, _ := show.Waiting(w, c.Agents.Get(w.GetAgent()))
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
	return strings.Join(append(append(lines, c.commands(lead)...), show.SquadCost(s)), "\n")
}

// Describe is an agent's place in a squad, or "".
func (c *Crew) Describe(name string) string {
	switch lead := c.leadOf(name); lead {
	case "":
		return ""
	case name:
		return "leads " + show.Round(c.Agents.Get(name).GetSquad())
	default:
		return "works for " + lead
	}
}

func (c *Crew) listTool() *tool.Tool {
	list := func(_ context.Context, call tool.Call, _ struct{}) (tool.Result, error) {
		s, err := c.read(call.Agent)
		if err != nil {
			return tool.Result{}, err
		}
		return tool.Result{Text: fmt.Sprintf("%s\nspawned in this round: %d of %d", c.Board(s.Lead), s.Round.Spawned, c.settings(s.Lead).GetMaxWorkers())}, nil
	}
	return tool.New(tool.Spec[struct{}]{
		Name: "list_agents", Effects: policy.Effects{Reads: policy.Workspace}, Run: list, Resume: list, Summary: func(struct{}) string { return "the board" },
		Description: "See the board: each worker's role, change, cost, and whom it waits for. It is not a way to wait: end your turn for that.",
	})
}
