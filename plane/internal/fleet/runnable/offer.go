package runnable

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/core/tool/search"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/internal/fleet/runspec"
	"github.com/squadplane/squad/proto/show"
)

// entry is one runnable of one environment, as each host that has it defines it.
type entry struct {
	// id is its tool's name.
	id, name, venv string
	hosts          []string
	on             map[string]*runspec.Runnable
}

// offer is what some hosts have between them, in a fixed order. It never changes once it is made.
type offer struct {
	entries []*entry
	items   []search.Item
	// aside says which could not be made tools, and why.
	aside []string
}

// venv names the environment that a runnable is in.
func venv(r *runspec.Runnable) string {
	letter := func(c rune) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
	return cmp.Or(strings.TrimLeftFunc(path.Base(path.Dir(r.Bin)), func(c rune) bool { return !letter(c) }), "venv")
}

func id(r *runspec.Runnable) string { return tool.Name(venv(r)+"__", r.Name) }

// gather joins the hosts' runnables by id. Hidden ones are for the operator alone.
func gather(hosts []string, known func(host string) *catalog, hidden bool) []*entry {
	byID := map[string]*entry{}
	for _, host := range hosts {
		c := known(host)
		if c == nil {
			continue
		}
		for _, r := range c.Runnables {
			if r.Hidden && !hidden {
				continue
			}
			key := id(r)
			if byID[key] == nil {
				byID[key] = &entry{id: key, name: r.Name, venv: venv(r), on: map[string]*runspec.Runnable{}}
			}
			byID[key].hosts, byID[key].on[host] = append(byID[key].hosts, host), r
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b *entry) int { return strings.Compare(a.id, b.id) })
}

func (rs *runnables) offer(agent string) *offer {
	current, hosts := rs.Settings.Current(), rs.installed(agent)
	if len(hosts) == 0 {
		return &offer{}
	}
	key := strings.Join(hosts, " ")
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.offers == nil || rs.offered != current {
		rs.offers, rs.offered = map[string]*offer{}, current
	}
	if rs.offers[key] == nil {
		known := func(host string) *catalog {
			c, _ := rs.knownLocked(host)
			return c
		}
		rs.offers[key] = rs.compile(gather(hosts, known, false), rs.Hosts.Groups(agent))
	}
	return rs.offers[key]
}

// find returns the entry with that id, or the only one of that name.
func find(entries []*entry, name string) (*entry, error) {
	var names, named []string
	var found *entry
	for _, e := range entries {
		if e.id == name {
			return e, nil
		}
		if names = append(names, e.name); e.name == name {
			found, named = e, append(named, e.id)
		}
	}
	switch {
	case len(entries) == 0:
		return nil, fault.NotFound.New("no runnables are known there; /runnables says why")
	case found == nil:
		return nil, fault.NotFound.New("there is no runnable called %.80q there; %s", name, show.Hint(name, names))
	case len(named) > 1:
		return nil, fault.Invalid.New("several environments have %s; name one of %s", name, strings.Join(named, ", "))
	}
	return found, nil
}

func (rs *runnables) compile(entries []*entry, groups map[string][]string) *offer {
	o := &offer{}
	for _, e := range entries {
		var within []string
		for _, name := range slices.Sorted(maps.Keys(groups)) {
			if slices.ContainsFunc(groups[name], func(host string) bool { return e.on[host] != nil }) {
				within = append(within, name)
			}
		}
		t, err := rs.tool(e, within)
		if err != nil {
			o.aside = append(o.aside, fmt.Sprintf("%s is no tool: %s", e.id, err))
			continue
		}
		o.entries = append(o.entries, e)
		o.items = append(o.items, search.Item{Tool: t, Tags: map[string][]string{"host": e.hosts, "group": append(within, e.venv)}})
	}
	return o
}

func (rs *runnables) tool(e *entry, groups []string) (*tool.Tool, error) {
	shape, always := shapeOf(e), policy.Effects{Reads: policy.Hosts}
	if shape.least == policy.Manual {
		always.Least = policy.Manual
	}
	// judged is only asked about arguments that came through Pin.
	judged := func(agent string, raw json.RawMessage) (request, policy.Level, error) {
		req, err := rs.readCall(agent, e, raw)
		if err != nil {
			return req, policy.Manual, err
		}
		level, err := rs.judge(req)
		return req, level, err
	}
	return tool.FromSchema(shape.schema(e.hosts, groups), tool.Spec[json.RawMessage]{
		Name: e.id, Description: shape.describe(e), Level: shape.least,
		Pin: func(_ context.Context, agent string, raw json.RawMessage) (json.RawMessage, error) {
			req, _, err := judged(agent, raw)
			if err != nil {
				return nil, err
			}
			return pin(raw, req.hosts)
		},
		Effects: always, AlwaysAsks: "a call that its runspec makes stricter",
		EffectsOf: func(t policy.Turn, raw json.RawMessage) policy.Effects {
			req, level, _ := judged(t.Agent, raw)
			effects := policy.Effects{Hosts: req.hosts, Acts: level > policy.Autonomous}
			// The operator can move the tool's own level, but nothing that is stricter.
			if level > shape.least {
				effects.Least = level
			}
			return effects
		},
		Summary: func(raw json.RawMessage) string {
			req, _ := split(raw)
			return req.String()
		},
		Question: func(t policy.Turn, raw json.RawMessage) string {
			req, _, _ := judged(t.Agent, raw)
			return req.question()
		},
		Run: func(ctx context.Context, call tool.Call, raw json.RawMessage) (tool.Result, error) {
			req, level, err := judged(call.Agent, raw)
			if err != nil {
				return tool.Result{}, err
			}
			req.env, req.stream = provenance(call.Origin.GetChannel()), call.Stream
			return rs.run(ctx, call, req, min(level, policy.Supervised))
		},
	})
}

// split parts a tool's arguments into where it runs, and the runnable's own.
func split(raw json.RawMessage) (req request, err error) {
	if req.values, err = runspec.ReadValues(string(raw)); err != nil {
		return req, err
	}
	req.hosts, req.command = slices.Concat(req.values["host"], req.values["hosts"]), strings.Join(req.values["command"], " ")
	for _, name := range reserved {
		delete(req.values, name)
	}
	return req, nil
}

func (rs *runnables) readCall(agent string, e *entry, raw json.RawMessage) (request, error) {
	req, err := split(raw)
	req.agent, req.entry = agent, e
	switch {
	case err != nil:
		return req, err
	case len(req.hosts) == 0 && len(e.hosts) > 1:
		return req, fmt.Errorf("say where, with host or hosts: %s is on %s", e.name, hosts.List(e.hosts))
	case len(req.hosts) == 0:
		req.hosts = e.hosts
	}
	req.hosts, err = rs.Hosts.Resolve(agent, req.hosts...)
	return req, err
}

// pin names the hosts one by one, so that those on the card are those that it runs on.
func pin(raw json.RawMessage, hosts []string) (json.RawMessage, error) {
	var args map[string]json.RawMessage
	if err := json.Unmarshal(raw, &args); err != nil {
		return nil, err
	}
	delete(args, "host")
	delete(args, "hosts")
	if len(hosts) == 1 {
		args["host"] = encode(hosts[0])
	} else {
		args["hosts"] = encode(hosts)
	}
	return encode(args), nil
}

func encode[T any](v T) json.RawMessage { return json.RawMessage(text.JSON(v)) }
