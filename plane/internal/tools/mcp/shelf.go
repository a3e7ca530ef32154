// Package mcp keeps the plane's shelf of MCP servers, and gives each agent the tools of those that
// it holds. The plane calls a remote server; a command server runs in its holder's sandbox. The
// shelf and who holds what are settings, and a login is a secret.
package mcp

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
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

// Shelf holds the servers, and the connections to them.
type Shelf struct {
	Deps
	tokens *tokens

	// ctx ends with Close, which then waits for work.
	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup

	mu            sync.Mutex
	links         map[holding]*link
	logins        map[string]*login // by server
	loginsChanged broadcast.Signal
}

// holding names a server as one agent has it. The agent is empty for the operator's own checks.
type holding struct{ agent, server string }

func (h holding) key() store.Key { return store.Name(h.agent).Name(h.server) }

// New returns the tools of the MCP servers, and /mcp. It contacts nothing.
func New(deps Deps) feature.Feature {
	s := &Shelf{Deps: deps, links: map[holding]*link{}, logins: map[string]*login{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.tokens = &tokens{vault: s.Secrets, spawn: s.spawn, renewals: map[string]*renewal{}}
	s.Settings.Check(check)
	s.Settings.OnChange(s.follow)
	s.Secrets.InUse(s.secretsInUse)
	s.Agents.Hook(agent.Hooks{
		Halt: func(_ context.Context, name string) error {
			s.retire(func(l *link) bool { return l.agent == name })
			return nil
		},
		Purge: func(tx *store.Tx, name string) error { return listings.DeleteAll(tx, store.Name(name)) },
	})
	return feature.Feature{
		Sources: []tool.Source{search.New(s.Gate, s.Settings, search.Options{
			Search: "search_mcp_tools", Describe: "describe_mcp_tool", Run: "run_mcp_tool", Of: "the tools of your MCP servers",
			Filters: map[string]string{"server": "Only this server's tools"}, Reveals: policy.MCP, Items: s.items,
		})},
		Commands: []command.Command{s.Command()}, Section: feature.Section{Reveals: policy.MCP, Text: s.section}, Hooks: feature.Hooks{Ready: s.ready},
		Facts: []feature.Fact{{Label: "mcp", Reveals: policy.MCP, Tell: s.Describe}}, Service: s.Register,
		Checks: []doctor.Check{{Name: "mcp", Run: s.Examine}}, Close: s.Close,
	}
}

// Close ends every session and login, and waits for tokens that are being renewed.
func (s *Shelf) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.work.Wait()
}

// spawn runs fn in the background, where Close waits for it. fn must end soon after s.ctx does.
func (s *Shelf) spawn(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.work.Go(fn)
	} else {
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

func holders(in *squadv1.Settings, server string) (names []string) {
	for name, own := range in.GetAgents() {
		if slices.Contains(own.GetMcp(), server) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (s *Shelf) holds(agent, server string) bool {
	return slices.Contains(s.Settings.Agent(agent).GetMcp(), server)
}

// heldNames returns the servers that an agent holds, in the order in which their tools are listed.
func (s *Shelf) heldNames(agent string) []string {
	return slices.Compact(slices.Sorted(slices.Values(s.Settings.Agent(agent).GetMcp())))
}

func (s *Shelf) held(agent string) (links []*link) {
	for _, server := range s.heldNames(agent) {
		if l, err := s.link(agent, server); err == nil {
			links = append(links, l)
		}
	}
	return links
}

// link returns an agent's link to a server, which has not connected if it is new.
func (s *Shelf) link(agent, server string) (*link, error) {
	s.mu.Lock()
	server, def, err := find(s.Settings.Current(), server)
	h := holding{agent, server}
	l := s.links[h]
	if l == nil && err == nil {
		l = s.newLink(h, def)
		s.links[h] = l
	}
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	l.loaded.Do(l.load)
	return l, nil
}

// retire ends the links that match. Whoever needs one next gets a new one.
func (s *Shelf) retire(match func(*link) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for h, l := range s.links {
		if match(l) {
			l.stop()
			delete(s.links, h)
		}
	}
}

// follow lets go of what the settings no longer allow.
func (s *Shelf) follow() {
	now := s.Settings.Current().GetMcp()
	s.retire(func(l *link) bool {
		return !proto.Equal(l.def, now[l.server]) || l.agent != "" && !s.holds(l.agent, l.server)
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
func (s *Shelf) items(agent string) (items []search.Item) {
	links := s.held(agent)
	if agent == "" {
		for _, server := range shelved(s.Settings.Current()) {
			if l, err := s.latest(server); err == nil {
				links = append(links, l)
			}
		}
	}
	for _, l := range links {
		items = append(items, l.view().items...)
	}
	return items
}

// ready readies an agent's servers for a turn, and tells the operator of each new failure.
func (s *Shelf) ready(ctx context.Context, t policy.Turn) {
	links := s.held(t.Agent)
	var waiting sync.WaitGroup
	for _, l := range links {
		waiting.Go(func() { l.prepare(ctx) })
	}
	waiting.Wait()
	for _, l := range links {
		if news := l.news(); news != "" {
			notice := &squadv1.Notice{Kind: squadv1.NoticeKind_NOTICE_KIND_INFO, Text: fmt.Sprintf("The MCP server %s: %s", l.server, news)}
			entry := &squadv1.Entry{Turn: t.Seq, Body: &squadv1.Entry_Notice{Notice: notice}}
			_ = s.DB.Update(func(tx *store.Tx) error { return s.Log.Append(tx, t.Agent, entry) }) // the feed has it too
		}
	}
}

// section tells an agent what its tool list does not. A server that fails once it has listed its
// tools changes nothing here, which keeps caches valid: a call of one of them says what is wrong.
func (s *Shelf) section(_ *store.Tx, agent string) (string, error) {
	var parts []string
	for _, server := range s.heldNames(agent) {
		s.mu.Lock()
		l := s.links[holding{agent, server}]
		s.mu.Unlock()
		if l == nil {
			continue
		}
		switch v := l.view(); {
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
