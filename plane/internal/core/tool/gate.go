package tool

import (
	"fmt"
	"maps"
	"slices"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/policy"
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
	// Reveals is the private things that the tools' names and descriptions tell of. A turn to which
	// those are closed gets the tools of Masked instead.
	Reveals policy.Private
	Masked  func(agent string) []*Tool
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
type Floor func(agent string, t *Tool) policy.Level

// Gate knows every tool and its level. Add tools before the plane starts.
type Gate struct {
	cfg     *settings.Store
	sources []Source
	// fixed lists the tools that exist whatever the settings.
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

// checkLevels refuses a misspelt tool, which would leave the real one at a level nobody meant.
func (g *Gate) checkLevels(next *squadv1.Settings) error {
	check := func(key, agent string, levels, before map[string]string) error {
		for _, name := range slices.Sorted(maps.Keys(levels)) {
			if _, err := policy.ParseLevel(levels[name]); err != nil {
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
func (g *Gate) All(agent string) []*Tool { return g.reachable(agent, 0) }

func (g *Gate) reachable(agent string, closed policy.Private) (all []*Tool) {
	for _, source := range g.sources {
		tools := source.Tools
		if closed.Has(source.Reveals) {
			tools = source.Masked
		}
		all = append(all, tools(agent)...)
	}
	return all
}

// Offered returns the tools that an agent's model sees. It includes those that a turn would be
// refused, because a list that changed from turn to turn would defeat the provider's cache.
func (g *Gate) Offered(agent string, closed policy.Private) []*Tool {
	return slices.DeleteFunc(g.reachable(agent, closed), func(t *Tool) bool { return t.via != nil || g.Level(agent, t) == policy.Off })
}

// Level returns a tool's level for an agent, as the settings stand now.
func (g *Gate) Level(agent string, t *Tool) policy.Level {
	level := max(g.OwnLevel(agent, t), t.Effects.Least)
	for _, floor := range g.floors {
		level = max(level, floor(agent, t))
	}
	if t.via != nil {
		return max(level, g.Level(agent, t.via))
	}
	return level
}

// OwnLevel returns the level that the settings alone give a tool.
func (g *Gate) OwnLevel(agent string, t *Tool) policy.Level {
	current := g.cfg.Current()
	for _, levels := range []map[string]string{current.GetAgents()[agent].GetTools(), current.GetTools()} {
		if name, set := levels[t.Name]; set {
			level, _ := policy.ParseLevel(name) // checked when it was set
			return level
		}
	}
	return t.Level
}

// Find returns the agent's tool of that name.
func (g *Gate) Find(agent, name string) (*Tool, error) { return g.find(agent, 0, name) }

func (g *Gate) find(agent string, closed policy.Private, name string) (*Tool, error) {
	for _, t := range g.reachable(agent, closed) {
		if t.Name == name {
			return t, nil
		}
	}
	return nil, fault.NotFound.New("there is no tool called %.64q; %s", name, show.Hint(name, names(g.Offered(agent, closed))))
}
