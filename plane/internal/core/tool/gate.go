package tool

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Source is a feature's tools that only some agents have.
type Source struct {
	// Tools returns those of one agent, always in the same order.
	Tools func(agent string) []*Tool
	// Known lists those that settings may name even while no agent has them.
	Known []*Tool
}

// When is a Source whose tools an agent has either all of or none of.
func When(has func(agent string) bool, tools ...*Tool) Source {
	return Source{Known: tools, Tools: func(agent string) []*Tool {
		if has(agent) {
			return tools
		}
		return nil
	}}
}

// Floor returns the least level that an agent's tool may have, whatever the settings say. It must
// answer from memory.
type Floor func(agent string, t *Tool) Level

// Gate knows every tool and decides what a call needs. Add tools while wiring, before it is used.
type Gate struct {
	cfg     *settings.Store
	sources []Source
	// fixed holds the tools that exist whatever the settings.
	fixed  []*Tool
	floors []Floor
}

// NewGate returns a gate with no tools.
func NewGate(cfg *settings.Store) *Gate {
	g := &Gate{cfg: cfg}
	cfg.Check(g.checkLevels)
	return g
}

// Add gives tools to every agent.
func (g *Gate) Add(tools ...*Tool) {
	if len(tools) > 0 {
		g.AddSources(When(func(string) bool { return true }, tools...))
	}
}

// AddSources gives tools that depend on the agent.
func (g *Gate) AddSources(sources ...Source) {
	for _, source := range sources {
		g.sources, g.fixed = append(g.sources, source), append(g.fixed, source.Known...)
	}
}

// AddFloor adds a floor. The strictest one applies.
func (g *Gate) AddFloor(floor Floor) { g.floors = append(g.floors, floor) }

// Known returns the tools that squad itself defines, whether or not an agent has them.
func (g *Gate) Known() []*Tool { return g.fixed }

// ParseLevel reads a level's name.
func ParseLevel(name string) (Level, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if i := slices.Index(levelNames, name); i >= 0 {
		return Level(i), nil
	}
	return Off, fault.Invalid.New("%.40q is not a level; %s", name, show.Hint(name, levelNames))
}

// checkLevels refuses a misspelt tool, which would leave the real one at a level nobody meant.
func (g *Gate) checkLevels(next *squadv1.Settings) error {
	check := func(key, agent string, levels, before map[string]string) error {
		for _, name := range slices.Sorted(maps.Keys(levels)) {
			if _, err := ParseLevel(levels[name]); err != nil {
				return fmt.Errorf("%s.%s: %w", key, name, err)
			}
			if _, old := before[name]; old || slices.Contains(names(g.fixed), name) {
				continue
			}
			if known := names(g.All(agent)); !slices.Contains(known, name) {
				return fmt.Errorf("%s: there is no tool called %.64q; %s", key, name, show.Hint(name, known))
			}
		}
		return nil
	}
	for agent, own := range next.GetAgents() {
		if err := check("agents."+agent+".tools", agent, own.GetTools(), g.cfg.Agent(agent).GetTools()); err != nil {
			return err
		}
	}
	for role, own := range next.GetRoles() {
		if err := check("roles."+role+".tools", "", own.GetTools(), g.cfg.Current().GetRoles()[role].GetTools()); err != nil {
			return err
		}
	}
	return check("tools", "", next.GetTools(), g.cfg.Current().GetTools())
}

func names(tools []*Tool) []string {
	list := make([]string, len(tools))
	for i, t := range tools {
		list[i] = t.Name
	}
	return list
}

// All returns an agent's tools, those turned off or behind another included.
func (g *Gate) All(agent string) []*Tool {
	var all []*Tool
	for _, source := range g.sources {
		all = append(all, source.Tools(agent)...)
	}
	return all
}

// Offered returns the tools that an agent's model sees. It is the same whoever started the turn,
// which keeps caches and reasoning blocks valid: Judge does the refusing.
func (g *Gate) Offered(agent string) []*Tool {
	return slices.DeleteFunc(g.All(agent), func(t *Tool) bool { return t.via != nil || g.Level(agent, t) == Off })
}

// Level returns a tool's level for an agent, as the settings stand now.
func (g *Gate) Level(agent string, t *Tool) Level {
	level := g.OwnLevel(agent, t)
	for _, floor := range g.floors {
		level = max(level, floor(agent, t))
	}
	if t.via != nil {
		return max(level, g.Level(agent, t.via))
	}
	return level
}

// OwnLevel returns the level that the settings alone give a tool.
func (g *Gate) OwnLevel(agent string, t *Tool) Level {
	current := g.cfg.Current()
	for _, levels := range []map[string]string{current.GetAgents()[agent].GetTools(), current.GetTools()} {
		if name, set := levels[t.Name]; set {
			level, _ := ParseLevel(name) // checked when it was set
			return level
		}
	}
	return t.Level
}

// Find returns the agent's tool of that name.
func (g *Gate) Find(agent, name string) (*Tool, error) {
	for _, t := range g.All(agent) {
		if t.Name == name {
			return t, nil
		}
	}
	return nil, fault.NotFound.New("there is no tool called %.64q; %s", name, show.Hint(name, names(g.Offered(agent))))
}

// Pass is a call that the gate lets through, at once or after a card as its level says.
type Pass struct {
	*Bound
	// Tool and Arguments are what runs: for a call that names another tool, that one's.
	Tool      *Tool
	Arguments string
	Level     Level
}

// Judge checks a call. Its error is a refusal, worded for the model.
func (g *Gate) Judge(agent string, origin *squadv1.Origin, name, arguments string) (Pass, error) {
	pass, err := g.Reopen(agent, name, arguments)
	switch {
	case err != nil:
		return Pass{}, err
	case pass.Level == Off:
		return Pass{}, fault.Refused.New("the operator has turned %s off", pass.Tool.Name)
	case pass.Level == Manual:
		return Pass{}, fault.Refused.New("this call of %s is manual: only the operator may make it", pass.Tool.Name)
	case pass.Tool.Configures && !origin.AtSocket():
		return Pass{}, fault.Refused.New("%s changes the configuration, which only a turn that the operator started at the console may do", pass.Tool.Name)
	}
	return pass, nil
}

// Reopen is Judge without the refusals. It is for a call that passed before a restart, whose
// result has to be collected, or its work killed, whatever the settings now say.
func (g *Gate) Reopen(agent, name, arguments string) (Pass, error) {
	t, err := g.Find(agent, name)
	if err != nil {
		return Pass{}, err
	}
	bound, err := t.Bind(arguments)
	if err != nil {
		return Pass{}, fault.Invalid.New("%w", err)
	}
	if t.forward != nil {
		name, arguments = t.forward(json.RawMessage(arguments))
		behind := names(slices.DeleteFunc(g.All(agent), func(other *Tool) bool { return other.via == nil || other.via.Name != t.Name }))
		if !slices.Contains(behind, name) {
			return Pass{}, fault.NotFound.New("%s has no tool called %.64q; %s", t.Name, name, show.Hint(name, behind))
		}
		return g.Reopen(agent, name, arguments)
	}
	if bound.pin != nil {
		pinned, err := bound.pin(agent)
		if err == nil && pinned != "" {
			arguments = pinned
			bound, err = t.Bind(arguments)
		}
		if err != nil {
			return Pass{}, err
		}
	}
	level := g.Level(agent, t)
	if bound.raise != nil {
		level = max(level, bound.raise(agent))
	}
	return Pass{Bound: bound, Tool: t, Arguments: arguments, Level: level}, nil
}
