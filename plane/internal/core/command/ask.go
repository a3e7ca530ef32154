package command

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
)

type askArgs struct {
	Command string `json:"command" jsonschema:"The whole line, with its slash"`
}

// Tool returns console_command, through which an agent asks for a command. Call it once the table
// is complete: its description lists what may be asked.
func (t *Table) Tool() *tool.Tool {
	about := "Ask for a console command by its line. Its answer is shown to the operator, and as a rule not to you. " +
		"Anything not listed here is refused, and the operator is shown the line to type if they agree."
	for _, c := range t.rows {
		if c.Ask.Effects != nil {
			about += fmt.Sprintf("\n%s: %s", c.Synopsis(), c.Ask.May)
		}
	}
	return tool.New(tool.Spec[askArgs]{
		Name: "console_command", Description: about,
		Summary: func(a askArgs) string {
			p, _ := t.parse("", a.Command)
			return p.shown()
		},
		AlwaysAsks: "an ask that would widen what the agent can do",
		EffectsOf: func(turn policy.Turn, a askArgs) policy.Effects {
			_, effects, _ := t.read(turn.Agent, a.Command)
			return effects
		},
		Run: t.ask,
	})
}

// read parses an ask. One that is refused has no effects: running it only tells the operator.
func (t *Table) read(agent, line string) (parsed, policy.Effects, error) {
	p, err := t.parse(agent, line)
	if err != nil {
		return p, policy.Effects{}, err
	}
	p.Asked = true
	why := fmt.Errorf("/%s stays with the operator", p.Name)
	if p.Ask.Effects != nil {
		var effects policy.Effects
		if effects, why = p.Ask.Effects(p.Call); why == nil {
			return p, effects, nil
		}
	}
	reason := strings.TrimRight(why.Error(), ". ")
	if p.Secret {
		return p, policy.Effects{}, fault.Refused.New("This agent's ask was refused: %s.", reason)
	}
	return p, policy.Effects{}, fault.Refused.New("This agent's ask was refused: %s. If you mean it, type: %s", reason, strings.Join(strings.Fields(p.shown()), " "))
}

func (t *Table) ask(ctx context.Context, call tool.Call, a askArgs) (tool.Result, error) {
	p, effects, err := t.read(call.Agent, a.Command)
	if p.Run == nil {
		return tool.Result{}, err
	}
	// The settings can change between the verdict and the call.
	if effects.Least > policy.Autonomous && !call.Approved {
		return tool.Result{}, errors.New("this has just come to need the operator's approval; ask again")
	}
	p.Approved = call.Approved
	var output string
	if err == nil {
		output, err = p.run(ctx)
	}
	err = t.record(call.Agent, p, output, err)
	switch {
	case fault.Of(err) == fault.Refused:
		return tool.Result{Text: "Refused: only the operator can do that, and they have been shown that you asked.", Failed: true}, nil
	case p.Ask.Tell:
		return tool.Result{Text: output}, err
	case err != nil:
		return tool.Result{Text: "The command failed; the operator has been shown why. Its usage is " + p.Synopsis(), Failed: true}, nil
	}
	return tool.Result{Text: "Done. The answer was shown to the operator."}, nil
}
