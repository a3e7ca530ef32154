// Package search offers tools that come by the dozen as three: one to find them, one to describe
// one, and one to run one. llm.tool_mode says when.
package search

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// Threshold is how many tools a set lists one by one, unless llm.tool_mode says otherwise.
	Threshold = 40
	// Shadowed goes before the name of a tool's own argument that is also one of Options.Beside.
	Shadowed = "arg_"
	// maxListed bounds the bytes of descriptions and schemas that are listed on the same terms.
	maxListed = 128 << 10
	maxIndex  = 4 << 10
)

var modes = []string{"dedup", "search"}

// Item is a tool of a set.
type Item struct {
	Tool *tool.Tool
	// Tags are its values for each of the set's filters.
	Tags map[string][]string
}

// Options describes a set of tools.
type Options struct {
	// Search, Describe and Run name the three tools.
	Search, Describe, Run string
	// Of says what is in the set, such as "the tools of your MCP servers".
	Of string
	// Filters are the search's optional arguments besides its query, by name, with a description.
	Filters map[string]string
	// Beside are optional string arguments of Run that join the named tool's own, such as a host.
	Beside map[string]string
	// Reveals is the private things that the tools' names and descriptions tell of.
	Reveals policy.Private
	// Items returns an agent's tools, always in the same order. It is called for every call.
	Items func(agent string) []Item
}

type set struct {
	Options
	gate                  *tool.Gate
	cfg                   *settings.Store
	search, describe, run *tool.Tool
}

// New returns a set of tools, which each agent is offered one by one or through the three.
// Either way, a tool has its own level, card and schema check.
func New(gate *tool.Gate, cfg *settings.Store, o Options) tool.Source {
	s := &set{Options: o, gate: gate, cfg: cfg}
	id := property{"string", "The tool's id, as " + o.Search + " gives it"}
	s.search = lookup(o.Search, "Find one of "+o.Of+" by words from its name or purpose. Gives the best ten.",
		schema("query", o.Filters, map[string]property{"query": {"string", "A few words; empty lists the first ones"}}), s.find)
	s.describe = lookup(o.Describe, "Give the whole description and the argument schema of one of "+o.Of+".",
		schema("id", nil, map[string]property{"id": id}), s.show)
	s.run = tool.Forward(o.Run, "Run one of "+o.Of+". Read its schema with "+o.Describe+" first.",
		schema("id", o.Beside, map[string]property{"id": id, "args": {"object", "Its arguments"}}), s.target)
	three := []*tool.Tool{s.search, s.describe, s.run}
	for _, t := range three {
		t.Effects.Reads = o.Reveals
	}
	cfg.Check(check)
	return tool.Source{Tools: s.tools, Known: three, Reveals: o.Reveals, Masked: s.masked}
}

func mode(s *squadv1.Settings) string {
	return strings.ToLower(strings.TrimSpace(s.GetLlm().GetToolMode()))
}

func check(next *squadv1.Settings) error {
	if m := mode(next); m != "" && !slices.Contains(modes, m) {
		return fmt.Errorf("llm.tool_mode: %.40q is not a mode; %s", m, show.Hint(m, modes))
	}
	return nil
}

type property struct {
	Type        string `json:"type"`
	Description string `json:"description"`
}

func schema(required string, optional map[string]string, properties map[string]property) json.RawMessage {
	for name, about := range optional {
		properties[name] = property{"string", about}
	}
	raw, _ := json.Marshal(map[string]any{ // it has only strings
		"type": "object", "properties": properties, "required": []string{required}, "additionalProperties": false,
	})
	return raw
}

// lookup makes a tool that only reads the set. Its answers contain others' words, so they are fenced.
func lookup(name, about string, schema json.RawMessage, answer func(agent string, args map[string]string) (string, error)) *tool.Tool {
	run := func(_ context.Context, call tool.Call, raw json.RawMessage) (tool.Result, error) {
		var args map[string]string
		if err := json.Unmarshal(raw, &args); err != nil {
			return tool.Result{}, err
		}
		said, err := answer(call.Agent, args)
		if err != nil {
			return tool.Result{}, err
		}
		return tool.Result{Text: said, Source: name}, nil
	}
	t, err := tool.FromSchema(schema, tool.Spec[json.RawMessage]{Name: name, Description: about, Run: run, Resume: run})
	if err != nil {
		panic(err) // a mistake in the program
	}
	return t
}

// usable returns the agent's items that are not turned off.
func (s *set) usable(agent string) []Item {
	return slices.DeleteFunc(slices.Clone(s.Items(agent)), func(i Item) bool { return s.gate.Level(agent, i.Tool) == policy.Off })
}

func (s *set) tools(agent string) []*tool.Tool {
	var all []*tool.Tool
	var ids []string
	size := 0
	for _, item := range s.Items(agent) {
		t := item.Tool
		all = append(all, t)
		if s.gate.Level(agent, t) != policy.Off {
			ids, size = append(ids, t.Name), size+len(t.Description)+len(t.Schema)
		}
	}
	many := len(ids) > Threshold || size > maxListed
	if m := mode(s.cfg.Current()); len(ids) == 0 || m != "search" && (m != "" || !many) {
		return all
	}
	indexed := *s.search
	indexed.Description += fmt.Sprintf(" There are %d: %s", len(ids), text.Line(strings.Join(ids, ", "), maxIndex))
	return append([]*tool.Tool{&indexed, s.describe}, s.run.Front(all)...)
}

// masked offers the set through the three tools alone, with no list of names.
func (s *set) masked(agent string) []*tool.Tool {
	var all []*tool.Tool
	for _, item := range s.usable(agent) {
		all = append(all, item.Tool)
	}
	if all == nil {
		return nil
	}
	return append([]*tool.Tool{s.search, s.describe}, s.run.Front(all)...)
}

// target reads a call of Run that passed its schema.
func (s *set) target(raw json.RawMessage) (id, arguments string) {
	var call map[string]json.RawMessage
	inner := map[string]json.RawMessage{}
	_ = json.Unmarshal(raw, &call)
	_ = json.Unmarshal(call["id"], &id)
	_ = json.Unmarshal(call["args"], &inner) // it may be left out
	for name := range s.Beside {
		if value, given := call[name]; given {
			// The tool may have an argument of that name too, which must not be lost.
			if own, both := inner[name]; both && !bytes.Equal(own, value) {
				inner[Shadowed+name] = own
			}
			inner[name] = value
		}
	}
	return strings.TrimSpace(id), text.JSON(inner)
}

func (s *set) show(agent string, args map[string]string) (string, error) {
	id := strings.TrimSpace(args["id"])
	for _, item := range s.usable(agent) {
		if t := item.Tool; t.Name == id {
			return fmt.Sprintf("%s (%s)\n%s\n\nargs: %s", t.Name, s.gate.Level(agent, t), t.Description, t.Schema), nil
		}
	}
	return "", fmt.Errorf("no tool has the id %.64q; find it with %s", id, s.Search)
}

func (s *set) find(agent string, args map[string]string) (string, error) {
	items := slices.DeleteFunc(s.usable(agent), func(item Item) bool {
		for name := range s.Filters {
			wanted := strings.TrimSpace(args[name])
			if wanted != "" && !slices.ContainsFunc(item.Tags[name], func(v string) bool { return strings.EqualFold(v, wanted) }) {
				return true
			}
		}
		return false
	})
	found := rank(items, args["query"])
	var rows []string
	for _, item := range found[:min(len(found), maxRows)] {
		var shape struct {
			Properties map[string]json.RawMessage `json:"properties"`
		}
		_ = json.Unmarshal(item.Tool.Schema, &shape) // a tool's schema is an object
		row := map[string]string{
			"id": item.Tool.Name, "description": text.Line(item.Tool.Description, 200),
			"autonomy": s.gate.Level(agent, item.Tool).String(), "args": strings.Join(slices.Sorted(maps.Keys(shape.Properties)), ", "),
		}
		for name, values := range item.Tags {
			row[name] = text.Line(strings.Join(values, ", "), 200)
		}
		rows = append(rows, text.JSON(row))
	}
	if more := len(found) - len(rows); more > 0 {
		rows = append(rows, fmt.Sprintf("%d more fit; add a word to narrow them down.", more))
	}
	return cmp.Or(strings.Join(rows, "\n"), "Nothing fits. Try other words, or fewer."), nil
}
