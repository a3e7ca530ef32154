package tool

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/proto/show"
)

// Pass is a call that the policy lets through, at once or after a card.
type Pass struct {
	*Bound
	policy.Verdict
	// Tool and Arguments are what runs: for a call that names another tool, that one's.
	Tool      *Tool
	Arguments string
	Effects   policy.Effects
	// Question is the title of the call's card, or "" for the usual one.
	Question string
}

// Judge checks and pins a call's arguments, and puts its effects to the policy. The error is a
// refusal, worded for the model.
func (g *Gate) Judge(ctx context.Context, turn policy.Turn, name, arguments string) (pass Pass, err error) {
	defer fault.Recover(&err)
	if pass, err = g.bind(turn, name, arguments); err != nil {
		return Pass{}, err
	}
	// A call that is refused whatever its arguments does not get to learn what Pin makes of them.
	if err := g.decide(turn, &pass); err != nil {
		return Pass{}, err
	}
	if pass.pin != nil {
		pinned, err := pass.pin(ctx, turn.Agent)
		if err == nil && pinned != "" {
			pass.Arguments = pinned
			pass.Bound, err = pass.Tool.Bind(pinned)
		}
		if err != nil {
			return Pass{}, conceal(err, pass.Unshared)
		}
	}
	if pass.effects != nil {
		pass.Effects = pass.Effects.And(pass.effects(turn))
		err = g.decide(turn, &pass)
	}
	if err == nil && pass.Card && pass.question != nil {
		pass.Question = pass.question(turn)
	}
	return pass, err
}

// Reopen returns a call that was let through before a restart. Its result has to be collected, or
// its work killed, whatever the settings say now, so the policy's refusal does not count.
func (g *Gate) Reopen(turn policy.Turn, name, arguments string) (pass Pass, err error) {
	defer fault.Recover(&err)
	if pass, err = g.bind(turn, name, arguments); err == nil {
		_ = g.decide(turn, &pass)
	}
	return pass, err
}

func (g *Gate) decide(turn policy.Turn, pass *Pass) (err error) {
	pass.Verdict, err = policy.Judge(g.cfg.Current(), turn, pass.Tool.Name, g.Level(turn.Agent, pass.Tool), pass.Effects)
	return err
}

// bind finds the tool that a call really names, and checks the arguments against its schema.
func (g *Gate) bind(turn policy.Turn, name, arguments string) (Pass, error) {
	closed := turn.Closed(g.cfg.Current())
	t, err := g.find(turn.Agent, closed, name)
	if err != nil {
		return Pass{}, err
	}
	bound, err := t.Bind(arguments)
	switch {
	case err != nil && t.via != nil: // the error quotes a schema that the model was not shown
		return Pass{}, conceal(fault.Invalid.New("%w", err), t.Effects.Reads&closed)
	case err != nil:
		return Pass{}, fault.Invalid.New("%w", err)
	case t.forward == nil:
		return Pass{Bound: bound, Tool: t, Arguments: arguments, Effects: t.Effects}, nil
	}
	name, arguments = t.forward(json.RawMessage(arguments))
	behind := names(slices.DeleteFunc(g.reachable(turn.Agent, closed), func(other *Tool) bool { return other.via == nil || other.via.Name != t.Name }))
	if !slices.Contains(behind, name) {
		return Pass{}, conceal(fault.NotFound.New("%s has no tool called %.64q; %s", t.Name, name, show.Hint(name, behind)), t.Effects.Reads&closed)
	}
	return g.bind(turn, name, arguments)
}

// conceal replaces an error that could reveal unshared things, such as one that lists the hosts.
func conceal(err error, unshared policy.Private) error {
	if unshared == 0 {
		return err
	}
	return fault.Invalid.New("a name or another argument is wrong, and the details are not shared with the thread: %s. Do not guess: ask for the exact name, or for /share", unshared)
}
