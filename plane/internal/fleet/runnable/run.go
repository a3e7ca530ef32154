package runnable

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/redact"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/internal/fleet/runspec"
)

// A call keeps this much output between its hosts, and at least so much of each.
const allOutput, leastOutput = 16 << 20, 16 << 10

// runSummary is what some versions print after every success.
var runSummary = regexp.MustCompile(`(?m)^runspec: \S+ completed in .*\n?`)

// request is one call of a runnable, on hosts that have been resolved.
type request struct {
	// agent is hosts.Operator for /run.
	agent   string
	entry   *entry
	hosts   []string
	command string
	values  runspec.Values
	// later names the values that a trigger's item will fill.
	later  []string
	env    map[string]string
	stream func([]byte)
}

func (req request) String() string {
	parts := []string{req.command, req.values.String()}
	if len(req.hosts) > 0 {
		parts = slices.Insert(parts, 0, "on "+hosts.List(req.hosts))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}

// question titles a card, with what the call's arguments do not show.
func (req request) question() string {
	said := fmt.Sprintf("run %s on %s", strings.TrimSpace(req.entry.name+" "+req.command), hosts.List(req.hosts))
	var users []string
	var reason string
	for _, host := range req.hosts {
		if r := req.entry.on[host]; r != nil {
			c, _ := r.At(req.command)
			if reason = cmp.Or(reason, c.Reason); c.Become.User != "" && !slices.Contains(users, c.Become.User) {
				users = append(users, c.Become.User)
			}
		}
	}
	if len(users) > 0 {
		said += " as " + strings.Join(users, " or ")
	}
	return strings.TrimSuffix(said+": "+text.Line(reason, 200), ": ")
}

// provenance tells a runnable that an agent, by way of this channel, is running it.
func provenance(channel string) map[string]string {
	env := map[string]string{"RUNSPEC_AGENT": "1"}
	switch kind, name, _ := strings.Cut(channel, ":"); kind {
	case "trigger":
		env["RUNSPEC_TRIGGER"] = name
	case "schedule":
		env["RUNSPEC_LABEL"] = channel
	}
	return env
}

// available says why a host will not run the request, whatever its arguments.
func (rs *runnables) available(req request, host string, r *runspec.Runnable) error {
	if err := disabled(rs.Settings.Current(), host, req.entry.name); err != nil {
		return err
	}
	if r == nil || r.Hidden && req.agent != hosts.Operator {
		return fault.NotFound.New("it is not known to have %s", req.entry.id)
	}
	return nil
}

func (rs *runnables) prepare(req request, host string, r *runspec.Runnable) (*runspec.Call, error) {
	current := rs.Settings.Current()
	return r.Prepare(req.command, req.values, func(arg string) bool { return secretFor(current, host, r.Name, arg) != "" }, req.later...)
}

// judge checks a request against what each host was last found to have, and returns the strictest
// level among them. Hosts that will not run it stay in the request, to be reported with the rest.
func (rs *runnables) judge(req request) (level policy.Level, _ error) {
	var refusal error
	able := false
	for _, host := range req.hosts {
		r := req.entry.on[host]
		if err := rs.available(req, host, r); err != nil {
			refusal = cmp.Or(refusal, fmt.Errorf("%s: %w", host, err))
			continue
		}
		call, err := rs.prepare(req, host, r)
		if err != nil {
			return policy.Manual, fault.Invalid.New("%s on %s: %w", r.Name, host, err)
		}
		able, level = true, max(level, call.Level)
	}
	if !able {
		return policy.Manual, refusal
	}
	return level, nil
}

// runOn runs a request on one host, unless it is now found to need more than the level that was allowed.
func (rs *runnables) runOn(ctx context.Context, req request, host string, allowed policy.Level) (hosts.Output, error) {
	c, err := rs.command(ctx, req, host, allowed)
	if err != nil {
		return hosts.Output{}, fmt.Errorf("not run: %w", err)
	}
	out, err := rs.Hosts.Run(ctx, host, c.Command)
	hide := redact.New(c.passwords...)
	out.Stdout, out.Stderr = hide.Text(out.Stdout), hide.Text(runSummary.ReplaceAllString(out.Stderr, ""))
	return out, err
}

// remote is a command with the passwords that it is given, which its output must not show.
type remote struct {
	hosts.Command
	passwords []string
}

func (rs *runnables) command(ctx context.Context, req request, host string, allowed policy.Level) (c remote, _ error) {
	if err := disabled(rs.Settings.Current(), host, req.entry.name); err != nil {
		return c, err
	}
	has, err := rs.current(ctx, host, false)
	if err != nil {
		return c, err
	}
	var r *runspec.Runnable
	if i := slices.IndexFunc(has.Runnables, func(r *runspec.Runnable) bool { return r.Name == req.entry.name && id(r) == req.entry.id }); i >= 0 {
		r = has.Runnables[i]
	}
	if err := rs.available(req, host, r); err != nil {
		return c, err
	}
	call, err := rs.prepare(req, host, r)
	if err != nil {
		return c, err
	}
	if call.Level > allowed {
		return c, fmt.Errorf("this host has just been found to make it %s, which is stricter than this call was allowed", call.Level)
	}
	env := map[string]string{}
	maps.Copy(env, req.env)
	for _, a := range call.Passwords {
		value, err := rs.Secrets.Get(secretFor(rs.Settings.Current(), host, r.Name, a.Name))
		if err == nil {
			_, err = a.Check(value)
		}
		if err != nil {
			return c, fmt.Errorf("%s: %w", a.Name, err)
		}
		env[runspec.Variable(r.Name, a.Name)] = value
		c.passwords = append(c.passwords, value)
	}
	argv, stdin := call.Invocation(env, hosts.Quote)
	c.Line, c.Stdin, c.MaxOutput = "exec "+hosts.Quote(argv...), stdin, max(leastOutput, allOutput/len(req.hosts))
	if become := call.Command.Become; become.Method != "su" { // su takes no words after it
		c.KillAs = become.Wrap(nil, hosts.Quote)
	}
	if len(req.hosts) == 1 && len(c.passwords) == 0 {
		c.Stream = req.stream
	}
	return c, nil
}

// run runs a request on all of its hosts at once. Its only error says that an outcome is unknown.
func (rs *runnables) run(ctx context.Context, by tool.Call, req request, allowed policy.Level) (tool.Result, error) {
	results := hosts.Each(ctx, rs.Hosts, by, req.hosts, func(ctx context.Context, host string) (hosts.Output, error) {
		return rs.runOn(ctx, req, host, allowed)
	})
	result := tool.Result{Source: req.entry.name + " on " + hosts.List(req.hosts), Text: report(results)}
	var unknown error
	for _, r := range results {
		result.Failed = result.Failed || r.Err != nil || r.Value.Status != 0
		if errors.Is(r.Err, tool.ErrOutcomeUnknown) {
			unknown = tool.ErrOutcomeUnknown
		}
	}
	return result, unknown
}

// outcome is one host's part of a report.
type outcome struct {
	Status string          `json:"status"`
	Output json.RawMessage `json:"output,omitempty"`
	Stderr string          `json:"stderr,omitempty"`
}

func status(r hosts.Result[hosts.Output]) string {
	switch {
	case r.Err != nil:
		return r.Err.Error()
	case r.Value.Status != 0:
		return fmt.Sprintf("exit status %d", r.Value.Status)
	}
	return "ok"
}

// report gives one host's output as it is. Several make one JSON object, in which no host's output
// can pass for another's, and those that are JSON still draw as tables.
func report(results []hosts.Result[hosts.Output]) string {
	if r := results[0]; len(results) == 1 && (r.Value.Stderr == "" && status(r) == "ok" || !json.Valid([]byte(r.Value.Stdout))) {
		parts := []string{r.Value.Stdout, r.Value.Stderr}
		if status(r) != "ok" || r.Value.Stdout+r.Value.Stderr == "" {
			parts = append(parts, "["+status(r)+"]")
		}
		said := ""
		for _, part := range parts {
			if said != "" && part != "" && !strings.HasSuffix(said, "\n") {
				said += "\n"
			}
			said += part
		}
		return said
	}
	lines := make([]string, len(results))
	for i, r := range results {
		o := outcome{Status: status(r), Stderr: strings.TrimSpace(r.Value.Stderr)}
		if stdout := strings.TrimRight(r.Value.Stdout, "\n"); strings.ContainsAny(stdout, "{[") && json.Valid([]byte(stdout)) {
			o.Output = json.RawMessage(stdout)
		} else if stdout != "" {
			o.Output = encode(stdout)
		}
		lines[i] = text.JSON(r.Host) + ": " + text.JSON(o)
	}
	return "{\n" + strings.Join(lines, ",\n") + "\n}"
}
