package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func (c *console) hostsSection() section {
	return section{name: "hosts", load: func(ctx context.Context) ([]item, error) {
		settings, err := c.settings(ctx)
		if err != nil {
			return nil, err
		}
		list, err := c.plane.ListHosts(ctx, &pb.ListHostsRequest{})
		items := []item{remark("SSH hosts. An agent reaches only the hosts, groups and profiles that it is given.")}
		for _, h := range list.GetHosts() {
			items = append(items, c.hostItem(settings, h))
		}
		fromConfig := action{label: "import", run: func() { c.change(call(c.plane.ImportHosts, &pb.ImportHostsRequest{})) }}
		items = append(items, adder("host", func() { c.editHost(nil) }),
			item{kind: adderItem, cells: []string{"+ import the SSH config's aliases"}, actions: []action{fromConfig}}, heading("Groups"))
		for _, name := range slices.Sorted(maps.Keys(settings.GetGroups())) {
			items = append(items, c.hostSetItem(settings, "group", name, settings.GetGroups()[name].GetHosts()))
		}
		items = append(items, adder("group", func() { c.editHostSet(settings, "group", "", nil) }), heading("Profiles"))
		for _, name := range slices.Sorted(maps.Keys(settings.GetProfiles())) {
			items = append(items, c.hostSetItem(settings, "profile", name, settings.GetProfiles()[name].GetHosts()))
		}
		return append(items, adder("profile", func() { c.editHostSet(settings, "profile", "", nil) })), err
	}}
}

func (c *console) hostItem(settings *pb.Settings, h *pb.Host) item {
	name := h.GetName()
	it := item{
		cells: []string{name, cmp.Or(h.GetSettings().GetSsh(), name), cmp.Or(strings.Join(h.GetHolders(), ", "), "nobody")},
		state: h.GetSummary(), style: render.Red, about: cmp.Or(h.GetProblem(), h.GetSettings().GetDescription()),
	}
	switch h.GetState() {
	case pb.HostState_HOST_STATE_CONNECTED:
		it.style = render.Green
	case pb.HostState_HOST_STATE_UNSPECIFIED:
		it.style = render.Dim
	case pb.HostState_HOST_STATE_UNKNOWN_KEY:
		it.style = render.Amber
	}
	first := action{label: "check", run: func() { c.change(call(c.plane.CheckHosts, &pb.CheckHostsRequest{Names: []string{name}})) }}
	if key := h.GetUnknownKey(); key != nil {
		question := fmt.Sprintf("%s shows the %s key %s. Trust it?", key.GetAddress(), key.GetType(), key.GetFingerprint())
		first = action{label: "trust", run: func() {
			c.ask(confirmation(question, call(c.plane.TrustHostKeys, &pb.TrustHostKeysRequest{Keys: []*pb.HostKey{key}})))
		}}
	}
	it.actions = append([]action{first, {key: 'e', label: "edit", run: func() { c.editHost(h) }}}, c.hostActions(settings, "host", name)...)
	return it
}

// givenTo returns the agents that were given a host, group or profile by that very name.
func givenTo(settings *pb.Settings, name string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(settings.GetAgents())), func(agent string) bool {
		return !slices.Contains(settings.GetAgents()[agent].GetHosts(), name)
	})
}

// hostActions are those that a host, a group and a profile all have.
func (c *console) hostActions(settings *pb.Settings, kind, name string) []action {
	actions := c.giveAndTake(name, givenTo(settings, name),
		func(agent string) request {
			return call(c.plane.GiveHost, &pb.GiveHostRequest{Name: name, Agent: agent})
		},
		func(agent string) request {
			return call(c.plane.TakeHost, &pb.TakeHostRequest{Name: name, Agent: agent})
		})
	return append(actions, c.remover("the "+kind+" "+name, call(c.plane.RemoveHost, &pb.RemoveHostRequest{Name: name})))
}

// editHost changes a host, or adds one if h is nil. What the form does not show is kept.
func (c *console) editHost(h *pb.Host) {
	old, shell := cmp.Or(h.GetSettings(), &pb.HostSettings{}), "on"
	if old.Shell != nil && !old.GetShell() {
		shell = "off"
	}
	fields := []field{
		{label: "name", value: h.GetName(), fixed: h != nil},
		{label: "address", value: old.GetSsh(), optional: true, help: "user@host[:port], or an alias of the SSH config; empty for the name"},
		{label: "groups", value: strings.Join(h.GetGroups(), ", "), optional: true},
		{label: "runspec", value: strings.Join(old.GetRunspecPaths(), ", "), optional: true, help: "Such as /opt/venvs/ops/bin/runspec"},
		{label: "key file", value: old.GetIdentityFile(), optional: true, help: "On the plane's machine; empty for ssh-agent and the usual files"},
		{label: "password name", value: old.GetPassword(), optional: true, help: "The name under which the password is kept in keys"},
		{label: "read paths", value: strings.Join(old.GetReadPaths(), ", "), optional: true, help: "What agents may list and download without asking"},
		{label: "ssh_run", value: shell, choices: []string{"on", "off"}, help: "Whether agents may ask to run shell commands"},
	}
	if h == nil {
		fields = append(fields, field{label: "agent", optional: true, help: "An agent to give it to"})
	}
	c.ask(&form{title: cmp.Or(h.GetName(), "a new host"), fields: fields, submit: func(ctx context.Context, v answers) error {
		if v["ssh_run"] != "on" && v["ssh_run"] != "off" {
			return errors.New("ssh_run is on or off")
		}
		set := proto.CloneOf(old)
		set.Ssh, set.IdentityFile, set.Password, set.Shell = v.text("address"), v.text("key file"), v.text("password name"), nil
		set.RunspecPaths, set.ReadPaths = pathList(v["runspec"]), pathList(v["read paths"])
		if v["ssh_run"] == "off" {
			set.Shell = new(false)
		}
		return call(c.plane.AddHost, &pb.AddHostRequest{Name: v["name"], Settings: set, Groups: v.list("groups"), Agent: v["agent"], Replace: h != nil})(ctx)
	}})
}

// pathList splits at commas only, since a path may contain a space.
func pathList(typed string) (paths []string) {
	for p := range strings.SplitSeq(typed, ",") {
		if p = strings.TrimSpace(p); p != "" {
			paths = append(paths, p)
		}
	}
	return paths
}

// hostSetItem is the row of a group or a profile.
func (c *console) hostSetItem(settings *pb.Settings, kind, name string, members []string) item {
	edit := action{label: "edit", run: func() { c.editHostSet(settings, kind, name, members) }}
	return item{
		cells: []string{name, strings.Join(members, ", ")}, about: strings.Join(members, ", "),
		state: cmp.Or(strings.Join(givenTo(settings, name), ", "), "nobody"), style: render.Dim,
		actions: append([]action{edit}, c.hostActions(settings, kind, name)...),
	}
}

func (c *console) editHostSet(settings *pb.Settings, kind, name string, members []string) {
	help := map[string]string{"group": "Hosts that one call can name together", "profile": "Hosts and groups to give as one. Agents never see a profile"}
	c.ask(&form{
		title:  cmp.Or(name, "a new "+kind),
		fields: []field{{label: "name", value: name, fixed: name != ""}, {label: "members", value: strings.Join(members, ", "), help: help[kind]}},
		submit: func(ctx context.Context, v answers) error {
			typed, next := strings.ToLower(v["name"]), &pb.Settings{}
			if name == "" && (settings.GetGroups()[typed] != nil || settings.GetProfiles()[typed] != nil) {
				return fmt.Errorf("the name %s is taken", typed)
			}
			if kind == "group" {
				next.Groups = map[string]*pb.GroupSettings{typed: {Hosts: v.list("members")}}
			} else {
				next.Profiles = map[string]*pb.ProfileSettings{typed: {Hosts: v.list("members")}}
			}
			return c.merge(next)(ctx)
		},
	})
}
