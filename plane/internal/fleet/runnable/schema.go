package runnable

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/fleet/runspec"
)

const (
	// maxNamed is how many hosts and groups each tool's schema spells out.
	maxNamed       = 30
	maxDescription = 8 << 10
)

// reserved are the arguments of a tool that are not the runnable's.
var reserved = []string{"host", "hosts", "command"}

// shape is all that one tool takes, over every subcommand and every host's version. It only guides
// the model: a call is checked against the definition of each host that it names.
type shape struct {
	// least is the lowest level that a call can have.
	least policy.Level
	// commands has each path once, at its strictest level.
	commands []runspec.Command
	// args has every distinct definition under each name, and demanded those that every call needs.
	args     map[string][]runspec.Arg
	demanded []string
}

func shown(a runspec.Arg) string {
	if slices.Contains(reserved, a.Name) {
		return runspec.Prefix + a.Name
	}
	return a.Name
}

func shapeOf(e *entry) shape {
	s := shape{least: policy.Manual, args: map[string][]runspec.Arg{}}
	calls, demands, index := 0, map[string]int{}, map[string]int{}
	for _, host := range e.hosts {
		for _, c := range e.on[host].Callable() {
			calls, s.least = calls+1, min(s.least, c.Level)
			if _, listed := index[c.Name]; !listed {
				index[c.Name], s.commands = len(s.commands), append(s.commands, c)
			}
			first := &s.commands[index[c.Name]]
			first.Level = max(first.Level, c.Level)
			for _, a := range c.Args {
				name := shown(a)
				if a.Type != runspec.Password && !slices.ContainsFunc(s.args[name], func(b runspec.Arg) bool { return reflect.DeepEqual(a, b) }) {
					s.args[name] = append(s.args[name], a)
				}
				if a.Type != runspec.Password && a.Demanded() {
					demands[name]++
				}
			}
		}
	}
	s.demanded = slices.DeleteFunc(slices.Sorted(maps.Keys(demands)), func(name string) bool { return demands[name] < calls })
	return s
}

func (s shape) nested() bool { return len(s.commands) > 1 || s.commands[0].Name != "" }

func (s shape) describe(e *entry) string {
	r := e.on[e.hosts[0]]
	said := strings.TrimSuffix(cmp.Or(r.Description, "Run "+r.Name), ".") + "."
	if r.JSON {
		said += " Prints JSON."
	}
	if !s.nested() {
		return said + " Level: " + s.commands[0].Level.String() + "."
	}
	said += " Its commands, with their levels and arguments (* is required):"
	for _, c := range s.commands {
		var args []string
		for _, a := range c.Args {
			if a.Type != runspec.Password {
				args = append(args, shown(a)+map[bool]string{true: "*"}[a.Demanded()])
			}
		}
		said += strings.TrimRight(fmt.Sprintf("\n%s (%s; %s): %s", cmp.Or(c.Name, "no command"), c.Level, cmp.Or(strings.Join(args, ", "), "none"), c.Description), ": ")
		if len(said) > maxDescription {
			break
		}
	}
	return text.Head(said, maxDescription)
}

type property struct {
	Type        string    `json:"type,omitempty"`
	Description string    `json:"description,omitempty"`
	Enum        []string  `json:"enum,omitempty"`
	Items       *property `json:"items,omitempty"`
}

func (s shape) schema(hosts, groups []string) json.RawMessage {
	// Not an enum: a group's member that lacks the runnable stays on the card, and is reported.
	places := "One of your hosts or groups; list_runnables says which have it"
	if names := slices.Concat(hosts, groups); len(names) <= maxNamed {
		places = "Host or group: " + strings.Join(names, ", ")
	}
	properties := map[string]property{"host": {Type: "string", Description: places}, "hosts": {Type: "array", Items: &property{Type: "string"}}}
	required := slices.Clone(s.demanded)
	if s.nested() {
		command := property{Type: "string"}
		for _, c := range s.commands {
			command.Enum = append(command.Enum, c.Name)
		}
		if !slices.Contains(command.Enum, "") {
			required = append(required, "command")
		}
		command.Enum = slices.DeleteFunc(command.Enum, func(name string) bool { return name == "" })
		properties["command"] = command
	}
	for name, definitions := range s.args {
		properties[name] = merged(definitions)
	}
	return encode(struct {
		Properties map[string]property `json:"properties"`
		Required   []string            `json:"required,omitempty"`
		Others     bool                `json:"additionalProperties"`
	}{properties, required, false})
}

// merged describes an argument that is defined in more than one way by what they agree on.
func merged(definitions []runspec.Arg) property {
	p, about := propertyOf(definitions[0]), []string{}
	for _, a := range definitions {
		other := propertyOf(a)
		if other.Type != p.Type || !slices.Equal(other.Enum, p.Enum) || !reflect.DeepEqual(other.Items, p.Items) {
			p = property{Type: map[bool]string{true: p.Type}[other.Type == p.Type]}
		}
		if said := hints(a); said != "" && !slices.Contains(about, said) {
			about = append(about, said)
		}
	}
	p.Description = text.Line(strings.Join(about, " Or, by command or host: "), 1<<10)
	return p
}

func propertyOf(a runspec.Arg) property {
	types := map[string]string{runspec.Int: "integer", runspec.Float: "number", runspec.Bool: "boolean", runspec.Flag: "boolean"}
	p := property{Type: cmp.Or(types[a.Type], "string")}
	if p.Type == "string" {
		p.Enum = a.Options
	}
	if a.List() {
		return property{Type: "array", Items: &p}
	}
	return p
}

func hints(a runspec.Arg) string {
	var parts []string
	add := func(applies bool, part string) {
		if applies {
			parts = append(parts, strings.TrimSuffix(part, ".")+".")
		}
	}
	add(a.Description != "", a.Description)
	add(len(a.Default) > 0 && a.Type != runspec.Flag, "Default: "+strings.Join(a.Default, ", "))
	add(len(a.Range) == 2, fmt.Sprint("Range: ", a.Range))
	add(a.Pattern != "", "Matches /"+a.Pattern+"/")
	add(a.Required && a.OnHost, "The host may supply it")
	add(a.Level > policy.Autonomous, "Giving it makes the call "+a.Level.String())
	add(a.Deprecated != "", "Deprecated: "+a.Deprecated)
	return strings.Join(parts, " ")
}
