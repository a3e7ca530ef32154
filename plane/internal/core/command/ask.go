package command

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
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
		if c.Ask.Judge != nil {
			about += fmt.Sprintf("\n%s: %s", c.Synopsis(), c.Ask.May)
		}
	}
	return tool.New(tool.Spec[askArgs]{
		Name: "console_command", Description: about,
		Summary: func(a askArgs) string {
			p, _ := t.parse("", a.Command)
			return p.shown()
		},
		Raise: func(agent string, a askArgs) tool.Level {
			_, level, _ := t.judge(agent, a.Command)
			return level
		},
		Run: t.ask,
	})
}

func (t *Table) judge(agent, line string) (parsed, tool.Level, error) {
	p, err := t.parse(agent, line)
	if err != nil {
		return p, tool.Autonomous, err
	}
	p.Asked = true
	why := fmt.Errorf("/%s stays with the operator", p.Name)
	if p.Ask.Judge != nil {
		var level tool.Level
		if level, why = p.Ask.Judge(p.Call); why == nil {
			return p, level, nil
		}
	}
	reason := strings.TrimRight(why.Error(), ". ")
	if p.Secret {
		return p, tool.Autonomous, fault.Refused.New("This agent's ask was refused: %s.", reason)
	}
	return p, tool.Autonomous, fault.Refused.New("This agent's ask was refused: %s. If you mean it, type: %s", reason, strings.Join(strings.Fields(p.shown()), " "))
}

func (t *Table) ask(ctx context.Context, call tool.Call, a askArgs) (tool.Result, error) {
	p, level, err := t.judge(call.Agent, a.Command)
	if p.Run == nil {
		return tool.Result{}, err
	}
	if level > tool.Autonomous && !call.Approved {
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
