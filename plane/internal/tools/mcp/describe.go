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

// connectionAs is connection, with the first agent that has the server as the default.
func (s *shelf) connectionAs(agent, server string) (*connection, error) {
	now := s.Settings.Current()
	server, _, err := find(now, server)
	if err != nil {
		return nil, err
	}
	if first := agentsWith(now, server); len(first) > 0 {
		agent = cmp.Or(agent, first[0])
	}
	return s.connection(agent, server)
}

// latest returns the connection, of any agent, that checked a server most recently.
func (s *shelf) latest(server string) (*connection, error) {
	best, err := s.connectionAs("", server)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.connections {
		if conn.server == best.server && conn.view().checked.After(best.view().checked) {
			best = conn
		}
	}
	return best, nil
}

// inspect connects to a server now, if there is somewhere to run it, and describes it.
func (s *shelf) inspect(ctx context.Context, agent, server string) (*squadv1.McpServer, error) {
	conn, err := s.connectionAs(agent, server)
	if err != nil {
		return nil, err
	}
	if conn.agent != "" || conn.def.GetCommand() == "" {
		conn.check(ctx)
		conn.news() // the operator is reading it
	}
	return s.describe(conn, true), context.Cause(ctx)
}

// check is inspect, but refuses a command server that no agent has, since it has nowhere to run.
func (s *shelf) check(ctx context.Context, agent, server string) (*squadv1.McpServer, error) {
	if conn, err := s.connectionAs(agent, server); err == nil && conn.agent == "" && conn.def.GetCommand() != "" {
		return nil, fault.Precondition.New("%[1]s runs in a sandbox, and no agent holds it; give it to one with /mcp %[1]s", conn.server)
	}
	return s.inspect(ctx, agent, server)
}

// list describes the shelf. An agent's own servers are as it last found them, and the rest as any
// agent did.
func (s *shelf) list(agent string) (servers []*squadv1.McpServer) {
	for _, server := range shelved(s.Settings.Current()) {
		conn, err := s.latest(server)
		if s.has(agent, server) {
			conn, err = s.connection(agent, server)
		}
		if err == nil {
			servers = append(servers, s.describe(conn, false))
		}
	}
	return servers
}

func (s *shelf) describe(conn *connection, inFull bool) *squadv1.McpServer {
	v := conn.view()
	d := &squadv1.McpServer{
		Name: conn.server, Settings: conn.def, Target: target(conn.def), Holders: agentsWith(s.Settings.Current(), conn.server),
		State: v.state, Problem: v.problem, LoggedIn: s.tokens.get(conn.server, conn.def) != nil, ToolCount: uint32(len(v.items)), Summary: v.summary(),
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
		if conn.def.GetAddedBy() != "" {
			_, fenced, _ := strings.Cut(item.Tool.Description, "\n")
			purpose, _, _ = strings.Cut(fenced, "\n")
		}
		d.Tools = append(d.Tools, &squadv1.McpTool{Name: item.Tool.Name, Purpose: text.Line(purpose, 80), Level: s.Gate.Level(conn.agent, item.Tool).String()})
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

// fact tells an agent which servers it has, and which others it could ask for.
func (s *shelf) fact(agent string) string {
	var parts []string
	for _, server := range s.list(agent) {
		state := "on the shelf"
		if s.has(agent, server.GetName()) {
			state = server.GetSummary()
		}
		parts = append(parts, fmt.Sprintf("%s (%s)", server.GetName(), state))
	}
	return strings.Join(parts, ", ")
}
