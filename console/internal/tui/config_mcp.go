package tui

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func (c *console) mcpSection() section {
	return section{name: "mcp", load: func(ctx context.Context) ([]item, error) {
		shelf, err := c.plane.ListMcpServers(ctx, &pb.ListMcpServersRequest{})
		items := []item{remark("The shelf of MCP servers. An agent has the tools of those that it is given.")}
		for _, s := range shelf.GetServers() {
			items = append(items, c.mcpItem(s))
		}
		return append(items, adder("server", c.addServer)), err
	}}
}

func (c *console) mcpItem(s *pb.McpServer) item {
	name := s.GetName()
	it := item{
		cells: []string{name, cmp.Or(strings.Join(s.GetHolders(), ", "), "nobody")}, state: s.GetSummary(), style: render.Red,
		about:   cmp.Or(s.GetProblem(), s.GetTarget()),
		actions: []action{{label: "tools", run: func() { c.push(c.toolsSection(name)) }}},
	}
	give := func(agent string) request {
		return call(c.plane.HoldMcpServer, &pb.HoldMcpServerRequest{Name: name, Agent: agent})
	}
	take := func(agent string) request {
		return call(c.plane.DropMcpServer, &pb.DropMcpServerRequest{Name: name, Agent: agent})
	}
	it.actions = append(it.actions, c.giveAndTake(name, s.GetHolders(), give, take)...)
	switch s.GetState() {
	case pb.McpState_MCP_STATE_READY:
		it.style = render.Green
	case pb.McpState_MCP_STATE_UNSPECIFIED:
		it.style = render.Dim
	}
	if s.GetLoggedIn() {
		it.actions = append(it.actions, action{key: 'l', label: "log out", run: func() {
			c.change(call(c.plane.LogoutMcpServer, &pb.LogoutMcpServerRequest{Name: name}))
		}})
	} else if s.GetSettings().GetUrl() != "" {
		it.actions = append(it.actions, action{key: 'l', label: "log in", run: func() {
			c.push(c.loginSection(name))
		}})
	}
	it.actions = append(it.actions, c.remover("the server "+name, call(c.plane.ForgetMcpServer, &pb.ForgetMcpServerRequest{Name: name})))
	return it
}

// toolsSection connects to a server, and lists what it offers.
func (c *console) toolsSection(name string) section {
	return section{name: "tools of " + name, load: func(ctx context.Context) (items []item, _ error) {
		checked, err := c.plane.CheckMcpServer(ctx, &pb.CheckMcpServerRequest{Name: name})
		if problem := checked.GetServer().GetProblem(); problem != "" {
			items = append(items, remark(problem))
		}
		for _, t := range checked.GetServer().GetTools() {
			items = append(items, item{cells: []string{t.GetName()}, state: t.GetLevel(), style: render.Dim, about: t.GetPurpose()})
		}
		for _, why := range checked.GetServer().GetSetAside() {
			items = append(items, item{cells: []string{why}, state: "set aside", style: render.Red, about: why})
		}
		return items, err
	}}
}

// loginSection begins a login, and is there for when no browser opens or comes back by itself.
func (c *console) loginSection(name string) section {
	begin := sync.OnceValues(func() (*pb.StartMcpLoginResponse, error) {
		return c.plane.StartMcpLogin(c.ctx, &pb.StartMcpLoginRequest{Name: name})
	})
	finish := func(address string) {
		c.ask(&form{
			title: "finish the login", verb: "log in", done: c.pop,
			fields: []field{{label: "address", value: address, masked: true, help: "The address of the page that did not load"}},
			submit: func(ctx context.Context, v answers) error {
				return call(c.plane.FinishMcpLogin, &pb.FinishMcpLoginRequest{CallbackUrl: v["address"]})(ctx)
			},
		})
	}
	return section{name: "log in to " + name, load: func(ctx context.Context) ([]item, error) {
		begun, err := begin()
		if err != nil {
			return nil, err
		}
		shelf, err := c.plane.ListMcpServers(ctx, &pb.ListMcpServersRequest{})
		if slices.ContainsFunc(shelf.GetServers(), func(s *pb.McpServer) bool { return s.GetName() == name && s.GetLoggedIn() }) {
			return []item{remark("You are logged in.")}, nil
		}
		page := begun.GetLogin().GetUrl()
		return []item{
			remark("If this machine has a browser, the page is open there."),
			{cells: []string{"copy the page's address"}, paste: finish, actions: []action{{label: "copy", run: func() { c.copy(page) }}}},
			{cells: []string{"paste the address that it ends on"}, paste: finish, actions: []action{{label: "paste", run: func() { finish("") }}}},
			heading("The page"), remark(page),
		}, err
	}}
}

func (c *console) addServer() {
	c.ask(&form{
		title: "a new server", verb: "add",
		fields: []field{
			{label: "name"},
			{label: "address", help: "Its URL. For a program in the sandbox, type /mcp add at an agent."},
			{label: "key name", optional: true, help: "The name of a key to send as a bearer token; empty for none, or for a login"},
			{label: "agent", optional: true, help: "An agent to give it to"},
		},
		submit: func(ctx context.Context, v answers) error {
			set := &pb.McpServerSettings{Url: v.text("address"), Key: v.text("key name")}
			return call(c.plane.AddMcpServer, &pb.AddMcpServerRequest{Name: v["name"], Agent: v["agent"], Settings: set})(ctx)
		},
	})
}
