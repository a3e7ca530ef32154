package runnable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/redact"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/core/tool/spill"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/internal/fleet/runspec"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// What /run shows of its output. A failure travels as a status, which must be small.
const maxShown, maxFailure = 1000 << 10, 64 << 10

// commands returns /runnables, /run and /denylist.
func (rs *runnables) commands() []command.Command {
	return []command.Command{{
		Name: "runnables", Usage: "[host|group …]", Summary: "ask hosts what they have installed with runspec, and list it",
		Run: func(ctx context.Context, c command.Call) (string, error) {
			return rs.list(ctx, hosts.By(hosts.Operator), c.Args, true)
		},
		Complete: func(command.Call) []*squadv1.Completion { return rs.places() },
	}, {
		Name: "run", Usage: "host|group[,…] runnable [command …] [name=value …]", Summary: "run a runnable yourself, whatever its level",
		Run: rs.runCommand, Mask: rs.mask, Complete: rs.complete,
	}, rs.denylistCommand()}
}

func (rs *runnables) places() []*squadv1.Completion {
	return command.Words(slices.Concat(rs.installed(hosts.Operator), slices.Sorted(maps.Keys(rs.Hosts.Groups(hosts.Operator))))...)
}

func (rs *runnables) stored(host string) *catalog {
	c, _ := rs.known(host)
	return c
}

// refresh asks the hosts whose catalogs are old, or all of them, and returns what went wrong.
func (rs *runnables) refresh(ctx context.Context, by tool.Call, hostNames []string, all bool) (notes []string) {
	ask := func(ctx context.Context, host string) (*catalog, error) { return rs.current(ctx, host, all) }
	for _, r := range hosts.Each(ctx, rs.Hosts, by, hostNames, ask) {
		switch {
		case r.Err != nil:
			notes = append(notes, fmt.Sprintf("%s could not be asked: %s", r.Host, r.Err))
		case len(rs.Hosts.Host(r.Host).GetRunspecPaths()) == 0:
			notes = append(notes, r.Host+" has no runspec_paths")
		default:
			for _, note := range r.Value.Notes {
				notes = append(notes, r.Host+": "+note)
			}
		}
	}
	return notes
}

// list describes the runnables of some of an agent's hosts, or of all.
func (rs *runnables) list(ctx context.Context, by tool.Call, targets []string, again bool) (_ string, err error) {
	agent := by.Agent
	hostNames := rs.installed(agent)
	if len(targets) > 0 {
		hostNames, err = rs.Hosts.Resolve(agent, targets...)
	}
	if err != nil || len(hostNames) == 0 {
		return "No host has runspec_paths; /hosts shows how to add one.", err
	}
	notes := append(rs.refresh(ctx, by, hostNames, again), rs.offer(agent).aside...)
	current := rs.Settings.Current()
	var rows []string
	for _, e := range gather(hostNames, rs.stored, agent == hosts.Operator) {
		s, r := shapeOf(e), e.on[e.hosts[0]]
		level, most := s.least.String(), slices.MaxFunc(s.commands, func(a, b runspec.Command) int { return int(a.Level - b.Level) }).Level
		if most > s.least {
			level += " to " + most.String()
		}
		if r.Hidden {
			level += ", hidden"
		}
		where := strings.Join(e.hosts, " ")
		if len(e.hosts) == len(hostNames) {
			where = hosts.List(e.hosts)
		}
		if off := slices.DeleteFunc(slices.Clone(e.hosts), func(host string) bool { return disabled(current, host, e.name) == nil }); len(off) > 0 {
			where += "; disabled on " + hosts.List(off)
		}
		rows = append(rows, strings.Join([]string{e.id, level, text.Line(r.Description, 80), where}, "\t"))
	}
	return strings.Join(append([]string{cmp.Or(command.Columns(rows), "No runnables were found.")}, notes...), "\n"), nil
}

type listArgs struct {
	Hosts   []string `json:"hosts,omitempty" jsonschema:"Hosts and groups; default all"`
	Refresh bool     `json:"refresh,omitempty" jsonschema:"Ask the hosts again, as after an install"`
}

func (rs *runnables) listTool() *tool.Tool {
	run := func(ctx context.Context, call tool.Call, a listArgs) (tool.Result, error) {
		said, err := rs.list(ctx, call, a.Hosts, a.Refresh)
		if err != nil {
			return tool.Result{}, err
		}
		return tool.Result{Text: said, Source: "runnables"}, nil
	}
	return tool.New(tool.Spec[listArgs]{
		Name: "list_runnables", Description: "List the runnables on your hosts, with their levels, and say which hosts could not be asked.",
		Summary: func(a listArgs) string { return cmp.Or(strings.Join(a.Hosts, ", "), "all hosts") },
		Effects: policy.Effects{Reads: policy.Hosts}, Run: run, Resume: run,
	})
}

// readLine reads what follows /run. refresh, if set, is called before the hosts' runnables are
// consulted.
func (rs *runnables) readLine(line string, refresh func(hosts []string)) (req request, err error) {
	var words []string
	if req.values, words, err = runspec.ReadLine(line); err != nil || len(words) == 0 {
		return req, cmp.Or(err, command.ErrUsage)
	}
	if req.hosts, err = rs.Hosts.Resolve(hosts.Operator, strings.Split(words[0], ",")...); err != nil {
		return req, err
	}
	if len(words) == 1 {
		return req, command.ErrUsage
	}
	if refresh != nil {
		refresh(req.hosts)
	}
	req.command = strings.Join(words[2:], " ")
	req.entry, err = find(gather(req.hosts, rs.stored, true), words[1])
	return req, err
}

func (rs *runnables) runCommand(ctx context.Context, c command.Call) (string, error) {
	ctx, done := rs.stoppable(ctx, c.Agent)
	defer done()
	var notes []string
	req, err := rs.readLine(c.Rest, func(hostNames []string) {
		// Hosts that are known are asked again as they run, each in its own time.
		if !slices.ContainsFunc(hostNames, func(host string) bool { return rs.stored(host) != nil }) {
			notes = rs.refresh(ctx, hosts.By(hosts.Operator), hostNames, false)
		}
	})
	if errors.Is(err, fault.NotFound) && req.hosts != nil && notes == nil { // it may have just been installed
		req, err = rs.readLine(c.Rest, func(hostNames []string) { notes = rs.refresh(ctx, hosts.By(hosts.Operator), hostNames, true) })
	}
	if err == nil {
		_, err = rs.judge(req)
	}
	if err != nil && len(notes) > 0 {
		return "", fmt.Errorf("%w\n%s", err, text.Head(strings.Join(notes, "\n"), 4<<10))
	} else if err != nil {
		return "", err
	}
	result, _ := rs.run(ctx, hosts.By(hosts.Operator), req, policy.Manual) // the text says which outcomes are unknown
	if result.Failed {
		return "", fault.Aborted.New("%s", spill.Excerpt(text.Valid(result.Text), maxFailure))
	}
	return spill.Excerpt(result.Text, maxShown), nil
}

// mask keeps a password that was typed, and so refused, out of the log. Where there is no telling
// which argument is one, it hides every value.
func (rs *runnables) mask(c command.Call) string {
	req, err := rs.readLine(c.Rest, nil)
	plain := err == nil && !slices.ContainsFunc(req.entry.hosts, func(host string) bool {
		at, _ := req.entry.on[host].At(req.command)
		return slices.ContainsFunc(slices.Collect(maps.Keys(req.values)), func(name string) bool {
			a, known := at.Args.Find(name)
			return !known || a.Type == runspec.Password
		})
	})
	if head, _, valued := strings.Cut(c.Rest, "="); valued && !plain {
		return head + "=" + redact.Mark
	}
	return c.Rest
}

func (rs *runnables) complete(c command.Call) (list []*squadv1.Completion) {
	req, _ := rs.readLine(c.Rest, nil)
	switch {
	case len(c.Args) == 0:
		return rs.places()
	case len(c.Args) == 1:
		for _, e := range gather(req.hosts, rs.stored, true) {
			list = append(list, &squadv1.Completion{Word: e.name, Note: e.on[e.hosts[0]].Description})
		}
	case req.entry != nil:
		at, _ := req.entry.on[req.entry.hosts[0]].At(req.command)
		for _, sub := range at.Commands {
			list = append(list, &squadv1.Completion{Word: sub.Name, Note: sub.Description})
		}
		for _, a := range at.Args {
			if a.Type != runspec.Password {
				list = append(list, &squadv1.Completion{Word: a.Name + "=", Note: hints(a)})
			}
		}
	}
	return list
}
