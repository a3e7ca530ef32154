package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/tools/levels"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// linkAs is link, with the server's first holder standing in if no agent is named.
func (s *Shelf) linkAs(agent, server string) (*link, error) {
	now := s.Settings.Current()
	server, _, err := find(now, server)
	if err != nil {
		return nil, err
	}
	if first := holders(now, server); len(first) > 0 {
		agent = cmp.Or(agent, first[0])
	}
	return s.link(agent, server)
}

// latest returns the link through which a server was last seen, by anyone.
func (s *Shelf) latest(server string) (*link, error) {
	best, err := s.linkAs("", server)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.links {
		if l.server == best.server && l.view().checked.After(best.view().checked) {
			best = l
		}
	}
	return best, nil
}

// inspect connects to a server now, if there is somewhere to run it, and describes it.
func (s *Shelf) inspect(ctx context.Context, agent, server string) (*squadv1.McpServer, error) {
	l, err := s.linkAs(agent, server)
	if err != nil {
		return nil, err
	}
	if l.agent != "" || l.def.GetCommand() == "" {
		l.check(ctx)
		l.news() // the operator is reading it
	}
	return s.describe(l, true), context.Cause(ctx)
}

// check is inspect for an operator who wants nothing else.
func (s *Shelf) check(ctx context.Context, agent, server string) (*squadv1.McpServer, error) {
	if l, err := s.linkAs(agent, server); err == nil && l.agent == "" && l.def.GetCommand() != "" {
		return nil, fault.Precondition.New("%[1]s runs in a sandbox, and no agent holds it; give it to one with /mcp %[1]s", l.server)
	}
	return s.inspect(ctx, agent, server)
}

// list describes the shelf as an agent has seen it, or where it holds none, as anyone has.
func (s *Shelf) list(agent string) (servers []*squadv1.McpServer) {
	for _, server := range shelved(s.Settings.Current()) {
		l, err := s.latest(server)
		if s.holds(agent, server) {
			l, err = s.link(agent, server)
		}
		if err == nil {
			servers = append(servers, s.describe(l, false))
		}
	}
	return servers
}

func (s *Shelf) describe(l *link, inFull bool) *squadv1.McpServer {
	v := l.view()
	d := &squadv1.McpServer{
		Name: l.server, Settings: l.def, Target: target(l.def), Holders: holders(s.Settings.Current(), l.server),
		State: v.state, Problem: v.problem, LoggedIn: s.tokens.get(l.server, l.def) != nil, ToolCount: uint32(len(v.items)), Summary: v.summary(),
	}
	if d.GetLoggedIn() {
		d.Summary += ", logged in"
	}
	if !inFull {
		return d
	}
	d.SetAside = v.aside
	for _, item := range v.items {
		purpose := levels.Purpose(item.Tool)
		if l.def.GetAddedBy() != "" {
			_, fenced, _ := strings.Cut(item.Tool.Description, "\n")
			purpose, _, _ = strings.Cut(fenced, "\n")
		}
		d.Tools = append(d.Tools, &squadv1.McpTool{Name: item.Tool.Name, Purpose: text.Line(purpose, 80), Level: s.Gate.Level(l.agent, item.Tool).String()})
	}
	return d
}

func (v view) summary() string {
	switch {
	case v.state == squadv1.McpState_MCP_STATE_NEEDS_LOGIN:
		return "needs a login"
	case v.state == squadv1.McpState_MCP_STATE_NEEDS_GRANT:
		return "needs your yes"
	case v.state == squadv1.McpState_MCP_STATE_FAILED:
		return "failed"
	case v.listing == nil:
		return "not contacted yet"
	case len(v.items) == 1:
		return "1 tool"
	}
	return fmt.Sprintf("%d tools", len(v.items))
}

// Describe tells an agent which servers it holds, and which others it could ask for.
func (s *Shelf) Describe(agent string) string {
	var parts []string
	for _, server := range s.list(agent) {
		state := "on the shelf"
		if s.holds(agent, server.GetName()) {
			state = server.GetSummary()
		}
		parts = append(parts, fmt.Sprintf("%s (%s)", server.GetName(), state))
	}
	return strings.Join(parts, ", ")
}
