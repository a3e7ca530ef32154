package manage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// subject is what both tools' arguments start with.
type subject struct {
	Action string `json:"action"`
	Name   string `json:"name,omitempty"`
}

func (s subject) about() subject { return subject{s.Action, tidy(s.Name)} }

// Credentials, read_paths and shell are left out: those stay with the operator.
type hostArgs struct {
	subject
	SSH          string    `json:"ssh,omitempty" jsonschema:"user@host[:port], or an alias of the SSH config"`
	Description  string    `json:"description,omitempty"`
	RunspecPaths *[]string `json:"runspec_paths,omitempty" jsonschema:"The full path of each runspec program"`
	Groups       *[]string `json:"groups,omitempty" jsonschema:"All its groups"`
	Jump         string    `json:"jump,omitempty" jsonschema:"A host to go through, or none"`
}

type groupArgs struct {
	subject
	Description string    `json:"description,omitempty"`
	Hosts       *[]string `json:"hosts,omitempty" jsonschema:"All its hosts"`
}

// newTool makes manage_hosts or manage_groups.
func newTool[A interface{ about() subject }](m *manager, kind, description string, list func(agent string) string, change func(agent string, args A) edit) *tool.Tool {
	// tried returns the settings as a call would leave them.
	tried := func(agent string, args A) (*squadv1.Settings, error) {
		next := proto.CloneOf(m.Settings.Current())
		if args.about().Action == "list" {
			return next, nil
		}
		if err := change(agent, args)(next); err != nil {
			return nil, err
		}
		return next, hosts.Check(next)
	}
	return tool.New(tool.Spec[A]{
		Name: "manage_" + kind + "s", Description: description + " An update keeps what it leaves out.",
		Effects: policy.Effects{Configures: true}, AlwaysAsks: "a change",
		Refine:  func(s *jsonschema.Schema) { s.Properties["action"].Enum = []any{"list", "add", "update", "remove"} },
		Summary: func(args A) string { return args.about().Action + " " + args.about().Name },
		Pin: func(_ context.Context, agent string, args A) (A, error) {
			_, err := tried(agent, args)
			return args, err
		},
		EffectsOf: func(_ policy.Turn, args A) policy.Effects { return policy.ConfirmIf(args.about().Action != "list") },
		Question: func(t policy.Turn, args A) string {
			agent, s := t.Agent, args.about()
			if s.Action == "list" {
				return ""
			}
			next, _ := tried(agent, args) // it has passed Pin
			question := fmt.Sprintf("%s the %s %s", s.Action, kind, s.Name)
			others := without(slices.Concat(hosts.AgentsWith(m.Settings.Current(), s.Name), hosts.AgentsWith(next, s.Name)), agent)
			if slices.Sort(others); len(others) > 0 {
				question += ", also for " + strings.Join(slices.Compact(others), ", ")
			}
			return question + exposed(m.Settings.Current(), next)
		},
		Run: func(ctx context.Context, call tool.Call, args A) (tool.Result, error) {
			s := args.about()
			if s.Action == "list" {
				return tool.Result{Text: list(call.Agent), Source: "the list of " + kind + "s"}, nil
			}
			if err := m.Settings.Update(change(call.Agent, args)); err != nil {
				return tool.Result{}, err
			}
			if kind == "host" && s.Action != "remove" {
				return tool.Result{Text: "Saved. " + m.verdict(ctx, call, s.Name), Source: s.Name}, nil
			}
			return tool.Result{Text: "Done."}, nil
		},
	})
}

// exposed describes the runnables' passwords that a change would send to a new place. A call's
// arguments do not show that, since passwords are assigned by host name or group.
func exposed(now, next *squadv1.Settings) (said string) {
	passwords := next.GetRunnables().GetPasswords()
	for _, secret := range slices.Sorted(maps.Keys(passwords)) {
		to := passwords[secret].GetHosts()
		hostNames := slices.DeleteFunc(slices.Sorted(maps.Keys(next.GetHosts())), func(host string) bool {
			was, is := now.GetHosts()[host], next.GetHosts()[host]
			same := was != nil && was.GetSsh() == is.GetSsh() && slices.Equal(was.GetRunspecPaths(), is.GetRunspecPaths())
			return !policy.Among(next, host, to) || same && policy.Among(now, host, to)
		})
		if len(hostNames) > 0 {
			said += fmt.Sprintf("; the secret %s will be sent to %s", secret, hosts.List(hostNames))
		}
	}
	return said
}

func (m *manager) listHosts(agent string) string {
	type row struct {
		Name         string   `json:"name"`
		SSH          string   `json:"ssh"`
		State        string   `json:"state"`
		Problem      string   `json:"problem,omitempty"`
		Groups       []string `json:"groups,omitempty"`
		RunspecPaths []string `json:"runspec_paths,omitempty"`
		Description  string   `json:"description,omitempty"`
	}
	list := []row{}
	for _, h := range m.Hosts.Views(m.Hosts.Given(agent)) {
		s := h.GetSettings()
		list = append(list, row{h.GetName(), cmp.Or(s.GetSsh(), h.GetName()), h.GetSummary(), h.GetProblem(), h.GetGroups(), s.GetRunspecPaths(), s.GetDescription()})
	}
	return text.JSON(list)
}

// groups are those that an agent can name, and the empty ones.
func (m *manager) groups(agent string) map[string][]string {
	groups := m.Hosts.Groups(agent)
	for name, group := range m.Settings.Current().GetGroups() {
		if len(group.GetHosts()) == 0 {
			groups[name] = []string{}
		}
	}
	return groups
}

func (m *manager) listGroups(agent string) string {
	type row struct {
		Name        string   `json:"name"`
		Hosts       []string `json:"hosts"`
		Description string   `json:"description,omitempty"`
	}
	list := []row{}
	groups := m.groups(agent)
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		list = append(list, row{name, groups[name], m.Settings.Current().GetGroups()[name].GetDescription()})
	}
	return text.JSON(list)
}

func (m *manager) editHost(agent string, a hostArgs) edit {
	return func(next *squadv1.Settings) error {
		name, given := a.about().Name, m.Hosts.Given(agent)
		switch {
		case a.Action == "add":
			if err := add(name, nil, nil, agent, false)(next); err != nil {
				return err
			}
		case !slices.Contains(given, name):
			return fault.NotFound.New("you have no host called %.80q", name)
		case a.Action == "remove":
			return remove(name)(next)
		}
		h := next.GetHosts()[name]
		moved := a.SSH != "" && a.SSH != h.GetSsh() || a.Jump != "" && a.Jump != h.GetJump()
		if moved && h.GetPassword() != "" {
			return fault.Refused.New("%s is sent a stored password, so only the operator changes where it is", name)
		}
		for _, hop := range hosts.Hops(a.Jump) {
			if hosts.Kind(next, hop) == "host" && !slices.Contains(given, hop) {
				return fault.NotFound.New("you have no host called %s to go through", hop)
			}
		}
		h.Ssh, h.Jump, h.Description = cmp.Or(optional(a.SSH), h.Ssh), cmp.Or(optional(a.Jump), h.Jump), cmp.Or(optional(a.Description), h.Description)
		if a.RunspecPaths != nil {
			h.RunspecPaths = *a.RunspecPaths
		}
		if a.Groups != nil {
			place(next, name, *a.Groups)
		}
		return nil
	}
}

func (m *manager) editGroup(agent string, a groupArgs) edit {
	return func(next *squadv1.Settings) error {
		name, given := a.about().Name, m.Hosts.Given(agent)
		seen, there := m.groups(agent)[name]
		// The members that the agent does not reach are not its to change.
		unseen := slices.DeleteFunc(slices.Clone(next.GetGroups()[name].GetHosts()), func(host string) bool { return slices.Contains(seen, host) })
		switch {
		case a.Action == "add" && hosts.Kind(next, name) != "":
			return fault.Exists.New("the name %s is taken", name)
		case a.Action != "add" && !there:
			return fault.NotFound.New("you have no group called %.80q", name)
		case a.Action == "remove" && len(unseen) > 0:
			return fault.Refused.New("%s also has hosts that you were not given, so only the operator removes it", name)
		case a.Action == "remove":
			return remove(name)(next)
		}
		group := settings.Entry(&next.Groups, name)
		if group.Description = cmp.Or(optional(a.Description), group.Description); a.Hosts == nil {
			return nil
		}
		group.Hosts = unseen
		for _, host := range *a.Hosts {
			if !slices.Contains(given, tidy(host)) {
				return fault.NotFound.New("you have no host called %.80q", host)
			}
			group.Hosts = with(group.Hosts, tidy(host))
		}
		return nil
	}
}
