// Package sshtools gives an agent that has SSH hosts its tools for them: a shell command, and files
// to and from them.
package sshtools

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
)

// maxTold bounds the hosts, and the groups, that the system prompt lists.
const maxTold = 200

// Deps are the parts of the plane that the SSH tools use.
type Deps struct {
	// Dir is the state directory, where an upload's content is kept while it is sent.
	Dir      string
	Settings *settings.Store
	Boxes    *sandboxes.Boxes
	Hosts    *hosts.Hosts
}

type kit struct {
	Deps
}

// New returns the tools, and the part of the system prompt that names an agent's hosts.
func New(deps Deps) feature.Feature {
	k := kit{deps}
	hasHosts := func(agent string) bool { return len(k.Settings.Agent(agent).GetHosts()) > 0 }
	return feature.Feature{
		Sources:  []tool.Source{tool.When(hasHosts, k.shellTool(), k.listTool(), k.downloadTool(), k.uploadTool(), k.relayTool())},
		Sections: []feature.Section{{Reveals: policy.Hosts, Text: k.section}},
	}
}

// section lists an agent's hosts. It leaves out their state, which would change the prompt at every
// outage.
func (k kit) section(_ *store.Tx, agent string) (string, error) {
	given := k.Hosts.Given(agent)
	if len(given) == 0 {
		return "", nil
	}
	lines := []string{"# SSH hosts", "Your sandbox cannot reach these; the tools that take a host can. console_status says which are connected."}
	for _, name := range given[:min(len(given), maxTold)] {
		h := k.Hosts.Host(name)
		line := strings.TrimSuffix("- "+name+": "+text.Line(h.GetDescription(), 200), ": ")
		if !shellOn(h) {
			line += " (no ssh_run)"
		}
		if paths := h.GetReadPaths(); len(paths) > 0 {
			line += " (read without asking: " + text.Line(strings.Join(paths, ", "), 300) + ")"
		}
		lines = append(lines, line)
	}
	if len(given) > maxTold {
		lines = append(lines, fmt.Sprintf("- and %d more, which manage_hosts lists", len(given)-maxTold))
	}
	groups := k.Hosts.Groups(agent)
	for _, name := range slices.Sorted(maps.Keys(groups))[:min(len(groups), maxTold)] {
		lines = append(lines, "- group "+name+": "+hosts.List(groups[name]))
	}
	return strings.Join(lines, "\n"), nil
}

// part is what one host has to say of a call.
type part struct {
	// verdict is one line; body is the host's own text.
	verdict, body string
	failed        bool
}

// report formats a call's results. With several hosts, their text is indented, so that none can
// pass for another.
func report(results []hosts.Result[part]) (tool.Result, error) {
	var hostNames, failed []string
	var out strings.Builder
	for _, r := range results {
		if hostNames = append(hostNames, r.Host); r.Err != nil || r.Value.failed {
			failed = append(failed, r.Host)
		}
		if r.Err != nil {
			r.Value.verdict = text.Line(r.Err.Error(), 800)
		}
		fmt.Fprintf(&out, "\n%s: %s", r.Host, r.Value.verdict)
		for line := range strings.Lines(r.Value.body) {
			out.WriteString("\n  " + strings.TrimSuffix(line, "\n"))
		}
	}
	result := tool.Result{Source: hosts.List(hostNames), Failed: len(failed) > 0}
	if len(results) == 1 {
		only := results[0]
		if result.Text = only.Value.body; only.Err == nil {
			result.Text = join(result.Text, only.Value.verdict)
		}
		return result, only.Err
	}
	result.Text = fmt.Sprintf("%d of %d hosts succeeded.", len(hostNames)-len(failed), len(hostNames))
	if len(failed) > 0 {
		result.Text += " Failed: " + strings.Join(failed, ", ")
	}
	result.Text += out.String()
	return result, nil
}

// join puts second on a line of its own after first.
func join(first, second string) string {
	if first != "" && !strings.HasSuffix(first, "\n") {
		first += "\n"
	}
	return first + second
}
