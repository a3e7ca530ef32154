// Package manage changes which SSH hosts, groups and profiles there are, and which agents have
// them: for /hosts, HostService and the agent's manage_hosts and manage_groups.
package manage

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Deps are the parts of the plane that managing hosts uses.
type Deps struct {
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Hosts    *hosts.Hosts
}

// manager edits the hosts' settings.
type manager struct {
	squadv1.UnimplementedHostServiceServer
	agent.OptionallyScoped
	Deps
}

// New returns the tools, the command and the service that manage hosts.
func New(deps Deps) feature.Feature {
	m := &manager{Deps: deps}
	return feature.Feature{
		Tools: []*tool.Tool{
			newTool(m, "host", "List your SSH hosts, or add, update or remove one. Only the operator sets credentials.", m.listHosts, m.editHost),
			newTool(m, "group", "List the groups of your SSH hosts, or add, update or remove one.", m.listGroups, m.editGroup),
		},
		Commands: []command.Command{m.command()}, Service: func(g *grpc.Server) { squadv1.RegisterHostServiceServer(g, m) },
	}
}

// edit is a change to the settings.
type edit = func(next *squadv1.Settings) error

func tidy(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

func without(list []string, name string) []string {
	return slices.DeleteFunc(list, func(other string) bool { return other == name })
}

func with(list []string, name string) []string {
	if slices.Contains(list, name) {
		return list
	}
	return append(list, name)
}

func known(s *squadv1.Settings, name string) error {
	if hosts.Kind(s, name) == "" {
		return fault.NotFound.New("there is no host, group or profile called %.80q; %s", name, show.Hint(name, hosts.Names(s)))
	}
	return nil
}

// place puts a host in just these groups, making those that are missing.
func place(next *squadv1.Settings, host string, groups []string) {
	wanted := map[string]bool{}
	for _, name := range groups {
		group := settings.Entry(&next.Groups, tidy(name))
		group.Hosts, wanted[tidy(name)] = with(group.Hosts, host), true
	}
	for name, group := range next.GetGroups() {
		if !wanted[name] {
			group.Hosts = without(group.Hosts, host)
		}
	}
}

func add(name string, host *squadv1.HostSettings, groups []string, agent string, replace bool) edit {
	return func(next *squadv1.Settings) error {
		if kind := hosts.Kind(next, name); kind != "" && (kind != "host" || !replace) {
			return fault.Exists.New("there is a %s called %s already; pick another name", kind, name)
		}
		settings.Put(&next.Hosts, name, cmp.Or(host, &squadv1.HostSettings{}))
		place(next, name, groups)
		return give(agent, name)(next)
	}
}

// give gives an agent hosts, groups or profiles. With no agent it does nothing.
func give(agent string, names ...string) edit {
	return func(next *squadv1.Settings) error {
		for _, name := range names {
			if err := known(next, name); err != nil || agent == "" {
				return err
			}
			own := settings.Overrides(next, agent)
			own.Hosts = with(own.Hosts, name)
		}
		return nil
	}
}

// take takes hosts, groups or profiles from an agent. It refuses if the agent would still reach one
// another way.
func take(agent string, names ...string) edit {
	return func(next *squadv1.Settings) error {
		own := settings.Overrides(next, agent)
		given := slices.Clone(own.Hosts)
		for _, name := range names {
			own.Hosts = without(own.Hosts, name)
		}
		for _, name := range names {
			if slices.Contains(hosts.AgentsWith(next, name), agent) {
				return fault.Precondition.New("%s would still reach %s through a group or profile; it holds %s", agent, name, strings.Join(given, ", "))
			} else if !slices.Contains(given, name) {
				return fault.NotFound.New("%s does not hold %.80q; %s", agent, name, show.Hint(name, given))
			}
		}
		return nil
	}
}

func remove(name string) edit {
	return func(next *squadv1.Settings) error {
		if err := known(next, name); err != nil {
			return err
		}
		delete(next.Hosts, name)
		delete(next.Groups, name)
		delete(next.Profiles, name)
		for other, host := range next.GetHosts() {
			if slices.Contains(hosts.Hops(host.GetJump()), name) {
				return fault.Precondition.New("%s is reached through %s; change its jump first", other, name)
			}
		}
		place(next, name, nil)
		for _, profile := range next.GetProfiles() {
			profile.Hosts = without(profile.Hosts, name)
		}
		for _, own := range next.GetAgents() {
			own.Hosts = without(own.Hosts, name)
		}
		// Whatever is next called that must inherit no password, and no exemption from the denylist.
		for secret, p := range next.GetRunnables().GetPasswords() {
			if p.Hosts = without(p.Hosts, name); len(p.GetHosts()) == 0 {
				delete(next.Runnables.Passwords, secret)
			}
		}
		for _, rule := range next.GetRunnables().GetDisabled() {
			rule.Except = without(rule.Except, name)
		}
		return nil
	}
}

// check connects to hosts now. Keys that are not trusted become one card of the agent's, if there
// is one.
func (m *manager) check(ctx context.Context, by tool.Call, hosts []string) []*squadv1.Host {
	m.Hosts.ConnectAll(ctx, by, hosts...)
	return m.Hosts.Views(hosts)
}

// verdict checks hosts, and describes the state of each.
func (m *manager) verdict(ctx context.Context, by tool.Call, hostNames ...string) string {
	var lines []string
	for _, view := range m.check(ctx, by, hostNames) {
		lines = append(lines, view.GetName()+": "+cmp.Or(view.GetProblem(), view.GetSummary()))
	}
	if card := m.Hosts.AskAboutKeys(by, hostNames...); card != "" {
		lines = append(lines, hosts.Asked(by, card))
	}
	return strings.Join(lines, "\n")
}
