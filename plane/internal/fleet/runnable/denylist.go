package runnable

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/internal/fleet/runspec"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// change is a request to the denylist, from manage_denylist or /denylist.
type change struct {
	Action   string   `json:"action"`
	Runnable string   `json:"runnable,omitempty" jsonschema:"Its name, or a glob such as reboot-*"`
	Hosts    []string `json:"hosts,omitempty" jsonschema:"Hosts and groups. Default: every host, even those unreachable now or added later"`
	Reason   string   `json:"reason,omitempty"`
}

func (c change) String() string {
	where := "every host"
	if len(c.Hosts) > 0 {
		where = hosts.List(c.Hosts)
	}
	return strings.TrimSpace(c.Action+" "+c.Runnable) + " on " + where
}

func (rs *runnables) denylistTool() *tool.Tool {
	return tool.New(tool.Spec[change]{
		Name:        "manage_denylist",
		Description: "List the runnables that are disabled, disable one, or enable it again. The plane refuses a disabled one, and writes the rule to each host's own denylist too.",
		Refine:      func(s *jsonschema.Schema) { s.Properties["action"].Enum = []any{"list", "disable", "enable"} },
		Summary:     change.String, Pin: rs.pinChange,
		Question: func(_ policy.Turn, c change) string { return c.String() },
		Effects:  policy.Effects{Configures: true}, AlwaysAsks: "a change",
		EffectsOf: func(_ policy.Turn, c change) policy.Effects { return policy.ConfirmIf(c.Action != "list") },
		Run: func(ctx context.Context, call tool.Call, c change) (tool.Result, error) {
			said, err := rs.denylist(ctx, call, c)
			return tool.Result{Text: said, Source: "denylist"}, err
		},
	})
}

func (rs *runnables) denylistCommand() command.Command {
	return command.Command{
		Name: "denylist", Usage: "[disable|enable runnable [host|group …] [reason=text]]", Summary: "runnables that are disabled, or disable or enable one",
		Run: func(ctx context.Context, call command.Call) (string, error) {
			values, words, err := runspec.ReadLine(call.Rest)
			c := change{Action: cmp.Or(call.Arg(0), "list"), Reason: strings.Join(values["reason"], " ")}
			switch delete(values, "reason"); {
			case err != nil || len(values) > 0:
				return "", cmp.Or(err, command.ErrUsage)
			case c.Action == "list":
				c.Hosts = words[min(1, len(words)):]
			case c.Action != "disable" && c.Action != "enable" || len(words) < 2:
				return "", command.ErrUsage
			default:
				c.Runnable, c.Hosts = words[1], words[2:]
			}
			if c, err = rs.pinChange(ctx, hosts.Operator, c); err != nil {
				return "", err
			}
			return rs.denylist(ctx, hosts.By(hosts.Operator), c)
		},
		Complete: func(c command.Call) []*squadv1.Completion {
			switch len(c.Args) {
			case 0:
				return command.Words("disable", "enable")
			case 1:
				return command.Words(rs.names(hosts.Operator)...)
			}
			return rs.places()
		},
	}
}

func (rs *runnables) entries(agent string) []*entry {
	return gather(rs.installed(agent), rs.stored, agent == hosts.Operator)
}

func (rs *runnables) names(agent string) (names []string) {
	for _, e := range rs.entries(agent) {
		names = append(names, e.name)
	}
	return names
}

func (rs *runnables) pinChange(_ context.Context, agent string, c change) (_ change, err error) {
	if len(c.Hosts) > 0 {
		if c.Hosts, err = rs.Hosts.Resolve(agent, c.Hosts...); err != nil {
			return c, err
		}
	}
	if c.Action == "list" {
		return c, nil
	}
	// Rules match a runnable's name, so one that has its tool's name would stop nothing.
	if e, _ := find(rs.entries(agent), c.Runnable); e != nil {
		c.Runnable = e.name
	}
	if len(c.Reason) > 500 {
		return c, fault.Invalid.New("a reason can have 500 bytes")
	}
	return c, checkGlob(c.Runnable)
}

// denylist changes the plane's own list first, so that the change applies even if a host can't be
// reached.
func (rs *runnables) denylist(ctx context.Context, by tool.Call, c change) (string, error) {
	agent := by.Agent
	if c.Action != "list" {
		if err := rs.Settings.Update(func(next *squadv1.Settings) error { c.apply(next); return nil }); err != nil {
			return "", err
		}
	}
	lines := rs.planeRules(agent)
	if matches := func(name string) bool { return globMatch(c.Runnable, name) }; c.Action == "disable" && !slices.ContainsFunc(rs.names(agent), matches) {
		lines = append(lines, fmt.Sprintf("No runnable that is known matches %s; check the spelling.", c.Runnable))
	}
	hostNames := c.Hosts
	if len(hostNames) == 0 {
		hostNames = rs.installed(agent)
	}
	visit := func(ctx context.Context, host string) (said []string, _ error) {
		for _, program := range rs.Hosts.Host(host).GetRunspecPaths() {
			state, err := install{rs, host, program}.apply(ctx, c)
			if err != nil {
				state = map[string]string{"list": "not read", "disable": "not written, so only the plane refuses it", "enable": "not changed, so it may still refuse"}[c.Action] + ": " + err.Error()
			}
			said = append(said, fmt.Sprintf("%s %s: %s", host, program, text.Line(state, 2<<10)))
		}
		return said, nil
	}
	for _, r := range hosts.Each(ctx, rs.Hosts, by, hostNames, visit) {
		lines = append(lines, r.Value...)
	}
	return strings.Join(lines, "\n"), nil
}

func (c change) apply(s *squadv1.Settings) {
	s.Runnables = cmp.Or(s.GetRunnables(), &squadv1.RunnableSettings{})
	d, listed := s.Runnables.Disabled[c.Runnable]
	named := func(host string) bool { return slices.Contains(c.Hosts, host) }
	switch {
	case c.Action == "disable" && (!listed || len(c.Hosts) == 0):
		d = &squadv1.DisabledSettings{Hosts: c.Hosts}
		settings.Put(&s.Runnables.Disabled, c.Runnable, d)
	case c.Action == "disable":
		d.Except = slices.DeleteFunc(expand(s, d.GetExcept()), named)
		if len(d.GetHosts()) > 0 {
			d.Hosts = expand(s, slices.Concat(d.GetHosts(), c.Hosts))
		}
	case len(c.Hosts) == 0:
		delete(s.Runnables.Disabled, c.Runnable)
	case !listed:
	case len(d.GetHosts()) == 0:
		d.Except = expand(s, slices.Concat(d.GetExcept(), c.Hosts))
	default:
		if d.Hosts = slices.DeleteFunc(expand(s, d.GetHosts()), named); len(d.GetHosts()) == 0 {
			delete(s.Runnables.Disabled, c.Runnable)
		}
	}
	if c.Action == "disable" && c.Reason != "" {
		d.Reason = new(text.Line(c.Reason, 500))
	}
}

// expand returns the hosts that names of hosts and groups stand for.
func expand(s *squadv1.Settings, names []string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.GetHosts())), func(host string) bool { return !policy.Among(s, host, names) })
}

// planeRules describes the plane's own list, as far as it applies to an agent's hosts.
func (rs *runnables) planeRules(agent string) (lines []string) {
	current := rs.Settings.Current()
	all := current.GetRunnables().GetDisabled()
	for _, glob := range slices.Sorted(maps.Keys(all)) {
		where := "every host"
		if d := all[glob]; len(d.GetHosts())+len(d.GetExcept()) > 0 {
			hosts := slices.DeleteFunc(rs.Hosts.Given(agent), func(host string) bool { return !covers(current, d, host) })
			if where = strings.Join(hosts, ", "); where == "" {
				continue
			}
		}
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("The plane refuses %s on %s: %s", glob, where, all[glob].GetReason()), ": "))
	}
	if lines == nil {
		return []string{"The plane refuses nothing."}
	}
	return lines
}
