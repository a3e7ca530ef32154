// Package mcp keeps the shelf, which is the plane's list of MCP servers, and gives each agent the
// tools of the servers assigned to it. The plane calls a remote server itself; a command server
// runs in the agent's sandbox. The shelf and the assignments are settings, and a login is a secret.
package mcp

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/tasks"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/doctor"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/core/tool/search"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Deps are the parts of the plane that MCP uses.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Log      *conversation.Log
	Feed     *feed.Feed
	Gate     *tool.Gate
	Boxes    *sandboxes.Boxes
	Network  *dialer.Network
	Grants   *grant.Grants
}

// shelf is the MCP servers, and the connections to them.
type shelf struct {
	squadv1.UnimplementedMcpServiceServer
	agent.OptionallyScoped
	Deps
	tokens *tokens

	tasks *tasks.Group

	mu            sync.Mutex
	connections   map[assignment]*connection
	logins        map[string]*login // by server
	loginsChanged broadcast.Signal
}

// assignment names an agent and one of its servers. The agent is empty for the operator's own
// checks.
type assignment struct{ agent, server string }

func (h assignment) key() store.Key { return store.Name(h.agent).Name(h.server) }

// New returns the tools of the MCP servers, and /mcp. It contacts nothing.
func New(deps Deps) feature.Feature {
	s := &shelf{Deps: deps, tasks: tasks.New(), connections: map[assignment]*connection{}, logins: map[string]*login{}}
	s.tokens = &tokens{vault: s.Secrets, spawn: s.spawn, renewals: map[string]*renewal{}}
	s.Settings.Check(check)
	s.Settings.OnChange(s.follow)
	s.Secrets.InUse(s.secretsInUse)
	s.Agents.Hook(agent.Hooks{
		Halt: func(_ context.Context, name string) error {
			s.disconnect(func(conn *connection) bool { return conn.agent == name })
			return nil
		},
		Purge: func(tx *store.Tx, name string) error { return listings.DeleteAll(tx, store.Name(name)) },
	})
	return feature.Feature{
		Sources: []tool.Source{search.New(s.Gate, s.Settings, search.Options{
			Search: "search_mcp_tools", Describe: "describe_mcp_tool", Run: "run_mcp_tool", Of: "the tools of your MCP servers",
			Filters: map[string]string{"server": "Only this server's tools"}, Reveals: policy.MCP, Items: s.items,
		})},
		Commands: []command.Command{s.command()}, Sections: []feature.Section{{Reveals: policy.MCP, Text: s.section}}, Hooks: feature.Hooks{Ready: s.ready},
		Facts:   []feature.Fact{{Label: "mcp", Reveals: policy.MCP, Tell: s.fact}},
		Service: func(g *grpc.Server) { squadv1.RegisterMcpServiceServer(g, s) },
		Checks:  []doctor.Check{{Name: "mcp", Run: s.healthCheck}}, Close: s.tasks.Close,
	}
}

// spawn runs fn in the background. It does so even during shutdown, because its caller waits for it.
func (s *shelf) spawn(fn func()) {
	if !s.tasks.Go(fn) {
		go fn()
	}
}

// find returns a server's name as it is stored, and its settings.
func find(in *squadv1.Settings, name string) (string, *squadv1.McpServerSettings, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if def := in.GetMcp()[name]; def != nil {
		return name, def, nil
	}
	return "", nil, fault.NotFound.New("there is no MCP server called %.64q on the shelf; %s", name, show.Hint(name, shelved(in)))
}

func shelved(in *squadv1.Settings) []string { return slices.Sorted(maps.Keys(in.GetMcp())) }

func agentsWith(in *squadv1.Settings, server string) (names []string) {
	for name, own := range in.GetAgents() {
		if slices.Contains(own.GetMcp(), server) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (s *shelf) has(agent, server string) bool {
	return slices.Contains(s.Settings.Agent(agent).GetMcp(), server)
}

// assigned returns an agent's servers, in the order in which their tools are listed.
func (s *shelf) assigned(agent string) []string {
	return slices.Compact(slices.Sorted(slices.Values(s.Settings.Agent(agent).GetMcp())))
}

func (s *shelf) connectionsOf(agent string) (connections []*connection) {
	for _, server := range s.assigned(agent) {
		if conn, err := s.connection(agent, server); err == nil {
			connections = append(connections, conn)
		}
	}
	return connections
}

// connection returns an agent's connection to a server. A new one has not dialled yet.
func (s *shelf) connection(agent, server string) (*connection, error) {
	s.mu.Lock()
	server, def, err := find(s.Settings.Current(), server)
	key := assignment{agent, server}
	conn := s.connections[key]
	if conn == nil && err == nil {
		conn = &connection{assignment: key, shelf: s, def: def, busy: make(chan struct{}, 1)}
		conn.ctx, conn.stop = context.WithCancel(s.tasks.Ctx)
		s.connections[key] = conn
	}
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	conn.loaded.Do(conn.load)
	return conn, nil
}

// disconnect ends the connections that match. The next use of one makes a new connection.
func (s *shelf) disconnect(match func(*connection) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for h, conn := range s.connections {
		if match(conn) {
			conn.stop()
			delete(s.connections, h)
		}
	}
}

// follow ends the connections and logins whose settings have changed.
func (s *shelf) follow() {
	now := s.Settings.Current().GetMcp()
	s.disconnect(func(conn *connection) bool {
		return !proto.Equal(conn.def, now[conn.server]) || conn.agent != "" && !s.has(conn.agent, conn.server)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for server, pending := range s.logins {
		if !proto.Equal(pending.def, now[server]) {
			pending.stop()
		}
	}
}

// items returns an agent's tools. With no agent it returns everyone's, which plane-wide levels may name.
func (s *shelf) items(agent string) (items []search.Item) {
	connections := s.connectionsOf(agent)
	if agent == "" {
		for _, server := range shelved(s.Settings.Current()) {
			if conn, err := s.latest(server); err == nil {
				connections = append(connections, conn)
			}
		}
	}
	for _, conn := range connections {
		items = append(items, conn.view().items...)
	}
	return items
}

// ready lists the tools of an agent's servers for a turn, and tells the operator of each new
// failure.
func (s *shelf) ready(ctx context.Context, t policy.Turn) {
	connections := s.connectionsOf(t.Agent)
	var waiting sync.WaitGroup
	for _, conn := range connections {
		waiting.Go(func() { conn.prepare(ctx) })
	}
	waiting.Wait()
	for _, conn := range connections {
		if news := conn.news(); news != "" {
			notice := &squadv1.Notice{Kind: squadv1.NoticeKind_NOTICE_KIND_INFO, Text: fmt.Sprintf("The MCP server %s: %s", conn.server, news)}
			entry := &squadv1.Entry{Turn: t.Seq, Body: &squadv1.Entry_Notice{Notice: notice}}
			_ = s.DB.Update(func(tx *store.Tx) error { return s.Log.Append(tx, t.Agent, entry) }) // the feed has it too
		}
	}
}

// section gives the model each server's instructions, or says why its tools are missing. A server
// that fails after listing its tools changes nothing here, which keeps the prompt cached: calling
// one of the tools says what is wrong.
func (s *shelf) section(_ *store.Tx, agent string) (string, error) {
	var parts []string
	for _, server := range s.assigned(agent) {
		s.mu.Lock()
		conn := s.connections[assignment{agent, server}]
		s.mu.Unlock()
		if conn == nil {
			continue
		}
		switch v := conn.view(); {
		case v.listing == nil && v.state == squadv1.McpState_MCP_STATE_NEEDS_LOGIN:
			parts = append(parts, fmt.Sprintf("%[1]s needs a login, so its tools are missing. Ask for /mcp login %[1]s if you need them.", server))
		case v.listing == nil && v.problem == "":
			parts = append(parts, server+" is still starting, so its tools are missing for this turn.")
		case v.listing == nil:
			parts = append(parts, server+" is not working, so its tools are missing. The operator has been told why.")
		case v.listing.Instructions != "":
			parts = append(parts, text.Fence(source(server), v.listing.Instructions))
		}
	}
	if len(parts) == 0 {
		return "", nil
	}
	return "# Your MCP servers\n\n" + strings.Join(parts, "\n\n"), nil
}

func source(server string) string { return "mcp:" + server }
