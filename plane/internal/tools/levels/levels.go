// Package levels has /tools and /exec, which show and change the levels of an agent's tools.
package levels

import (
	"context"
	"fmt"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const shell = "bash"

type levels struct {
	gate *tool.Gate
	cfg  *settings.Store
}

// New returns /tools and /exec.
func New(gate *tool.Gate, cfg *settings.Store) feature.Feature {
	l := levels{gate, cfg}
	return feature.Feature{Commands: []command.Command{{
		Name: "tools", Usage: "[name level]", Summary: "its tools with their levels, or move one to another level",
		Run: l.tools, Complete: l.complete,
	}, {
		Name: "exec", Usage: "[on|off]", Summary: "give it the shell tool, or take that away",
		Run: l.exec, Complete: command.OneOf("on", "off"),
	}}}
}

// Purpose is the first sentence of a tool's description.
func Purpose(t *tool.Tool) string {
	first, _, _ := strings.Cut(text.Line(t.Description, 200), ". ")
	return strings.TrimSuffix(first, ".")
}

func (l levels) tools(_ context.Context, c command.Call) (string, error) {
	switch len(c.Args) {
	case 0:
		var rows []string
		for _, t := range l.gate.All(c.Agent) {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%s", t.Name, l.gate.Level(c.Agent, t), text.Line(Purpose(t), 80)))
		}
		return command.Columns(rows), nil
	case 2:
		t, err := l.gate.Find(c.Agent, c.Args[0])
		if err != nil {
			return "", err
		}
		if err := l.set(c.Agent, t, c.Arg(1)); err != nil {
			return "", err
		}
		return l.describe(c.Agent, t), nil
	default:
		return "", command.ErrUsage
	}
}

// describe says what a call will really need, which can be more than the level that was set.
func (l levels) describe(agent string, t *tool.Tool) string {
	switch set, level := l.gate.OwnLevel(agent, t), l.gate.Level(agent, t); {
	case level > set && t.Effects.Least == policy.Manual:
		return t.Name + " stays manual, as its own definition says: no agent can run it."
	case level > set && level == t.Effects.Least:
		return fmt.Sprintf("%s stays at %s, the lowest level that it can have: each call waits on a card. A schedule or trigger can approve it ahead, with approve_tools.", t.Name, level)
	case level > set:
		return fmt.Sprintf("%s stays at %s for %s: a squad's role, or the tool that it is run through, has that stricter level.", t.Name, level, agent)
	case level == policy.Autonomous && t.AlwaysAsks != "":
		return fmt.Sprintf("%s is now %s for %s, but %s still waits on a card.", t.Name, level, agent, t.AlwaysAsks)
	default:
		return fmt.Sprintf("%s is now %s for %s.", t.Name, level, agent)
	}
}

func (l levels) set(agent string, t *tool.Tool, level string) error {
	return l.cfg.UpdateAgent(agent, func(own *squadv1.AgentSettings) error {
		if level == "default" {
			delete(own.Tools, t.Name)
			return nil
		}
		settings.Put(&own.Tools, t.Name, level)
		_, err := policy.ParseLevel(level)
		return err
	})
}

func (l levels) complete(c command.Call) (list []*squadv1.Completion) {
	switch len(c.Args) {
	case 0:
		for _, t := range l.gate.All(c.Agent) {
			list = append(list, &squadv1.Completion{Word: t.Name, Note: l.gate.Level(c.Agent, t).String()})
		}
	case 1:
		for level := range policy.Off + 1 {
			list = append(list, &squadv1.Completion{Word: level.String()})
		}
		list = append(list, &squadv1.Completion{Word: "default"})
	}
	return list
}

func (l levels) exec(_ context.Context, c command.Call) (string, error) {
	t, err := l.gate.Find(c.Agent, shell)
	if err != nil {
		return "", err
	}
	switch word := strings.ToLower(c.Rest); {
	case word == "off":
		err = l.set(c.Agent, t, word)
	case word == "on" && l.gate.Level(c.Agent, t) == policy.Off:
		// The plane's own level comes back, unless that is off too.
		if err = l.set(c.Agent, t, "default"); err == nil && l.gate.Level(c.Agent, t) == policy.Off {
			err = l.set(c.Agent, t, t.Level.String())
		}
	case word != "on" && word != "":
		return "", command.ErrUsage
	}
	if level := l.gate.Level(c.Agent, t); level != policy.Off {
		return fmt.Sprintf("%s is on (%s).", shell, level), err
	}
	return shell + " is off.", err
}
