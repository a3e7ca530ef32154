package catalog

import (
	"context"
	"fmt"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// followDefault, in place of a name, removes an agent's own choice.
const followDefault = "default"

// Commands returns /model.
func (c *Catalog) Commands() []command.Command {
	return []command.Command{{
		Name: "model", Usage: "[name]", Summary: "what it thinks with, and what else it could",
		Run: c.run, Complete: c.complete,
		Ask: command.Ask{May: "another of the models that the operator configured", Effects: c.effects},
	}}
}

func (c *Catalog) run(_ context.Context, call command.Call) (string, error) {
	if len(call.Args) > 1 {
		return "", command.ErrUsage
	}
	if len(call.Args) == 0 {
		return c.describe(call.Agent), nil
	}
	s, name := c.cfg.Current(), call.Args[0]
	if _, isModel := spelled(s.GetModels(), name); !isModel && call.Arg(0) == followDefault {
		name = ""
	} else if _, err := resolve(s, name); err != nil {
		return "", fault.Invalid.New("%w", err)
	}
	m, err := c.usable(s, name)
	if err != nil {
		return "", err
	}
	err = c.cfg.UpdateAgent(call.Agent, func(own *squadv1.AgentSettings) error {
		if own.Model = nil; name != "" {
			own.Model = &m.Name
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s thinks with %s from its next turn.", call.Agent, m.Name), nil
}

func (c *Catalog) describe(agent string) string {
	var heading, current string
	if m, err := c.For(agent); err != nil {
		heading = fmt.Sprintf("%s cannot think: %s.", agent, err)
	} else {
		heading, current = fmt.Sprintf("%s thinks with %s.", agent, m.Name), m.Name
	}
	var rows []string
	for _, m := range c.choices(current) {
		mark := " "
		if m.GetName() == current {
			mark = "*"
		}
		rows = append(rows, fmt.Sprintf("%s %s\t%s context\t%s", mark, m.GetName(), show.Count(m.GetContextTokens()), note(m)))
	}
	return heading + "\n" + command.Columns(rows)
}

func note(m *squadv1.Model) string {
	about := fmt.Sprintf("$%g in, $%g out per million tokens", m.GetInputUsdPerMtok(), m.GetOutputUsdPerMtok())
	if m.GetIsDefault() {
		about += "; the default"
	}
	if m.GetMissingKey() != "" {
		// First, since a narrow menu cuts off the end.
		about = "no key: " + m.GetMissingKey() + "; " + about
	}
	return about
}

// complete offers the choices, and the whole catalogue of each provider that has its key.
func (c *Catalog) complete(call command.Call) []*squadv1.Completion {
	if len(call.Args) > 0 {
		return nil
	}
	var more []string
	for _, p := range c.providers() {
		if !c.lacks(p.GetKey()) {
			more = append(more, modelNames(p.GetName())...)
		}
	}
	var words []*squadv1.Completion
	for _, m := range c.choices(more...) {
		words = append(words, &squadv1.Completion{Word: m.GetName(), Note: note(m)})
	}
	return words
}

func (c *Catalog) effects(call command.Call) (policy.Effects, error) {
	models := c.cfg.Current().GetModels()
	if _, ok := spelled(models, strings.TrimSpace(call.Rest)); !ok {
		return policy.Effects{}, fmt.Errorf("an agent may move only to a configured model; %s", show.Hint(call.Rest, sortedKeys(models)))
	}
	return policy.Effects{Adjusts: true}, nil
}
