package tui

import (
	"cmp"
	"context"
	"strings"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func (c *console) grantsSection() section {
	return section{name: "grants", load: func(ctx context.Context) ([]item, error) {
		list, err := c.plane.ListGrants(ctx, &pb.ListGrantsRequest{})
		if err != nil {
			return nil, err
		}
		// An edit starts from what was set: a default that was saved would no longer follow the key.
		settings, err := c.settings(ctx)
		items := []item{remark("An agent reaches only these hosts.")}
		for _, g := range list.GetGrants() {
			items = append(items, c.grantItem(g, settings.GetGrants()[g.GetName()]))
		}
		return append(items,
			adder("host", func() { c.openHost(list.GetPresets()) }),
			adder("grant with a key", func() { c.editGrant("", nil) })), err
	}}
}

func (c *console) grantItem(g *pb.Grant, set *pb.GrantSettings) item {
	it := item{
		cells: []string{g.GetName(), g.GetSettings().GetHost()}, about: g.GetSummary(),
		state: cmp.Or(strings.Join(g.GetSettings().GetAgents(), ", "), "every agent"), style: render.Dim,
	}
	if g.GetName() == g.GetSettings().GetHost() {
		it.cells = it.cells[:1]
	}
	if g.GetProblem() != "" {
		it.state, it.style, it.about = "unusable", render.Red, g.GetProblem()
	}
	if set == nil {
		return it
	}
	it.actions = []action{{label: "edit", run: func() { c.editGrant(g.GetName(), set) }}}
	if key := set.GetKey(); key != "" {
		it.actions = append(it.actions, action{key: 'k', label: "set its key", run: func() { c.askKey(key, "", nil) }})
	}
	it.actions = append(it.actions, c.remover("the grant "+g.GetName(), c.merge(nil, settingKey("grants", g.GetName()))))
	return it
}

func (c *console) openHost(presets []string) {
	c.ask(&form{
		title: "open a host", verb: "open",
		fields: []field{
			{label: "host", help: "host[:port], *.domain, a URL, or one of " + strings.Join(presets, ", ")},
			{label: "agent", optional: true, help: "Empty for every agent"},
			{label: "may", value: "read", choices: []string{"read", "read and write"}},
		},
		submit: func(ctx context.Context, v answers) error {
			return call(c.plane.OpenGrant, &pb.OpenGrantRequest{Target: v["host"], Agent: v["agent"], ReadOnly: v["may"] == "read"})(ctx)
		},
	})
}

func (c *console) editGrant(name string, set *pb.GrantSettings) {
	private := "no"
	if set.GetPrivate() {
		private = "yes"
	}
	c.ask(&form{
		title: cmp.Or(name, "a new grant"),
		fields: []field{
			{label: "name", value: name, fixed: name != ""},
			{label: "host", value: set.GetHost(), help: "host[:port] or *.domain"},
			{label: "paths", value: strings.Join(set.GetPaths(), " "), optional: true, help: "Prefixes; empty for all"},
			{label: "methods", value: strings.Join(set.GetMethods(), " "), optional: true, help: "Empty for all, or with a key for GET and HEAD"},
			{label: "agents", value: strings.Join(set.GetAgents(), " "), optional: true, help: "Empty for every agent; a grant with a key must name them"},
			{label: "key name", value: set.GetKey(), optional: true, help: "The name of a key to attach, such as GITHUB_TOKEN"},
			{label: "header", value: set.GetHeader(), optional: true, help: "Empty for Authorization: Bearer {key}"},
			{label: "private", value: private, choices: []string{"no", "yes"}, help: "Whether it may be at a private or loopback address"},
		},
		submit: func(ctx context.Context, v answers) error {
			next := &pb.GrantSettings{
				Host: v.text("host"), Paths: strings.Fields(v["paths"]), Methods: v.list("methods"), Agents: v.list("agents"),
				Key: v.text("key name"), Header: v.text("header"),
			}
			var unset []string
			if set != nil {
				next.Tunnel, unset = set.Tunnel, []string{settingKey("grants", name)}
			} else if err := vacant(ctx, c, (*pb.Settings).GetGrants, v["name"]); err != nil {
				return err
			}
			if v["private"] == "yes" {
				next.Private = new(true)
			}
			return c.merge(&pb.Settings{Grants: map[string]*pb.GrantSettings{v["name"]: next}}, unset...)(ctx)
		},
	})
}
