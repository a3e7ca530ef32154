package sshtools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// maxCommand stays under what Linux takes as one argument.
	maxCommand = 120 << 10
	// allOutput is shared among a call's hosts, each of which keeps at least leastOutput of a stream.
	allOutput, leastOutput = 8 << 20, 16 << 10
)

type shellArgs struct {
	Hosts          []string `json:"hosts" jsonschema:"Hosts or groups."`
	Command        string   `json:"command"`
	Stdin          string   `json:"stdin,omitempty"`
	TimeoutSeconds uint32   `json:"timeout_seconds,omitempty" jsonschema:"For each host. Usually 300."`
}

func shellOn(h *squadv1.HostSettings) bool { return h == nil || h.Shell == nil || h.GetShell() }

// changesHosts are the effects of a tool that can change a host. It needs a card whatever its
// level.
var changesHosts = policy.Effects{Reads: policy.Hosts, Acts: true, Least: policy.Confirm}

func (k kit) shellTool() *tool.Tool {
	return tool.New(tool.Spec[shellArgs]{
		Name: "ssh_run",
		Description: "Run a command in the login shell of SSH hosts, all at once, with no terminal. The operator approves " +
			"each call, so name every host in one. Where a host has a runnable for the job, use that.",
		Level: policy.Confirm, Effects: changesHosts,
		EffectsOf: func(_ policy.Turn, a shellArgs) policy.Effects { return policy.Effects{Hosts: a.Hosts} },
		Summary:   func(a shellArgs) string { return hosts.List(a.Hosts) + ": " + a.Command },
		Pin:       k.pinShell, Run: k.runShell,
	})
}

func (k kit) pinShell(_ context.Context, agent string, a shellArgs) (_ shellArgs, err error) {
	switch {
	case strings.TrimSpace(a.Command) == "":
		return a, fault.Invalid.New("the command is empty")
	case strings.Contains(a.Command, "\x00"):
		return a, fault.Invalid.New("a command cannot hold a NUL byte")
	case len(a.Command) > maxCommand:
		return a, fault.Invalid.New("the command has %d bytes, and the limit is %d KiB; give a long script to sh as stdin", len(a.Command), maxCommand>>10)
	case time.Duration(a.TimeoutSeconds)*time.Second > hosts.MaxTimeout:
		return a, fault.Invalid.New("timeout_seconds is at most %.0f", hosts.MaxTimeout.Seconds())
	}
	if a.Hosts, err = k.Hosts.Resolve(agent, a.Hosts...); err != nil {
		return a, err
	}
	if off := slices.DeleteFunc(slices.Clone(a.Hosts), func(host string) bool { return shellOn(k.Hosts.Host(host)) }); len(off) > 0 {
		return a, fault.Refused.New("the operator has turned ssh_run off on %s", hosts.List(off))
	}
	return a, nil
}

func (k kit) runShell(ctx context.Context, call tool.Call, a shellArgs) (tool.Result, error) {
	command := hosts.Command{
		Line:  `exec "${SHELL:-/bin/sh}" -c ` + hosts.Quote(a.Command),
		Stdin: []byte(a.Stdin), Timeout: time.Duration(a.TimeoutSeconds) * time.Second,
		MaxOutput: max(allOutput/len(a.Hosts), leastOutput),
	}
	if len(a.Hosts) == 1 {
		command.Stream = call.Stream
	}
	say := teller(call)
	return report(hosts.Each(ctx, k.Hosts, call, a.Hosts, func(ctx context.Context, host string) (part, error) {
		out, err := k.Hosts.Run(ctx, host, command)
		p := part{verdict: fmt.Sprint("exit ", out.Status), body: out.Stdout, failed: out.Status != 0}
		if out.Stderr != "" {
			p.body = join(p.body, "[stderr]\n"+out.Stderr)
		}
		if err != nil {
			p.verdict = text.Line(err.Error(), 200)
		}
		if len(a.Hosts) > 1 {
			say(host + ": " + p.verdict)
		}
		return p, err
	}))
}

// teller returns a function that shows watchers a line, from any goroutine.
func teller(call tool.Call) func(line string) {
	var mu sync.Mutex
	return func(line string) {
		mu.Lock()
		defer mu.Unlock()
		if call.Stream != nil {
			call.Stream([]byte(line + "\n"))
		}
	}
}
