package spend

import (
	"context"
	"fmt"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func parseLimit(typed string) (float64, error) {
	usd, err := show.ParseLimit(typed)
	if err != nil {
		return 0, fault.Invalid.New("%w", err)
	}
	return usd, nil
}

// Describe returns a line about an agent's spend against its ceiling.
func (m *Meter) Describe(name string) string {
	payer := m.agents.Get(m.payer(name))
	spent, when := show.Dollars(payer.GetSpentMicros()), "today (UTC)"
	if payer.GetSquad() != nil {
		when += ", counting its whole squad"
	}
	if limit := m.Limit(name); limit != NoLimit {
		return fmt.Sprintf("%s of %s %s", spent, show.Dollars(limit), when)
	}
	return spent + " " + when + ", with no ceiling"
}

// Command returns /limit.
func (m *Meter) Command() command.Command {
	return command.Command{
		Name: "limit", Usage: "[amount|off]", Summary: "what it has spent today, and the ceiling for it",
		Run: m.limit,
		Ask: command.Ask{May: "a lower daily ceiling, in dollars", Effects: m.effects},
	}
}

func (m *Meter) limit(_ context.Context, c command.Call) (string, error) {
	if c.Agent = m.payer(c.Agent); c.Rest != "" {
		usd, err := parseLimit(c.Rest)
		if err != nil {
			return "", err
		}
		err = m.cfg.UpdateAgent(c.Agent, func(own *squadv1.AgentSettings) error {
			own.LimitUsd = &usd
			if c.Asked {
				// The operator may have lowered it since the ask was judged.
				_, err := m.effects(c)
				return err
			}
			return nil
		})
		if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%s has spent %s.", c.Agent, m.Describe(c.Agent)), nil
}

func (m *Meter) effects(c command.Call) (policy.Effects, error) {
	if c.Rest == "" {
		return policy.Effects{}, nil
	}
	usd, err := parseLimit(c.Rest)
	// An equal one is refused too: it would pin the agent above a default that is lowered later.
	if limit := m.Limit(c.Agent); err == nil && micros(usd) >= limit {
		err = fault.Refused.New("an agent can ask only for a ceiling below the one it has")
		if limit != NoLimit {
			err = fault.Refused.New("%w, which is %s a day", err, show.Dollars(limit))
		}
	}
	return policy.Effects{Adjusts: true}, err
}
