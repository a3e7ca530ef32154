package mcp

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/tool/search"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// fresh is how long a listing serves before a turn has it fetched again, in the background.
	fresh = time.Minute
	// briefly is how long a turn waits for a server that failed before, or says that its tools changed.
	briefly = time.Second
	// firstWait is how long a turn waits for a server's first listing.
	firstWait = 30 * time.Second
)

// link is one agent's use of one server, under settings that never change: other settings get
// another link.
type link struct {
	holding
	shelf  *Shelf
	def    *squadv1.McpServerSettings
	ctx    context.Context
	stop   context.CancelFunc
	loaded sync.Once

	// busy is held for each exchange, and guards session and idle. One exchange at a time means that
	// a failed listing never takes a call down with it.
	busy    chan struct{}
	session *session
	idle    *time.Timer

	mu      sync.Mutex
	seen    view
	untold  bool
	changed bool          // the server has said that its tools did
	pending chan struct{} // closed when the listing in progress ends
}

// view is what is known of a server.
type view struct {
	listing *listing
	items   []search.Item
	aside   []string
	state   squadv1.McpState
	problem string
	// challenge is the server's last word on what a login should ask for.
	challenge []string
	checked   time.Time
}

func (s *Shelf) newLink(h holding, def *squadv1.McpServerSettings) *link {
	l := &link{holding: h, shelf: s, def: def, busy: make(chan struct{}, 1)}
	l.ctx, l.stop = context.WithCancel(s.ctx)
	return l
}

// load takes up the stored listing, so that the tools are the same after a restart.
func (l *link) load() {
	stored, _ := store.Read(l.shelf.DB, func(tx *store.Tx) (*listing, error) { return listings.Get(tx, l.key()) }) // it can be fetched again
	if stored != nil && stored.Of == fingerprint(l.def) {
		l.adopt(stored)
	}
}

func (l *link) adopt(list *listing) {
	items, aside := l.compile(list)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen.listing, l.seen.items, l.seen.aside = list, items, aside
}

func (l *link) view() view {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seen
}

// news returns a problem that the agent's conversation has not been told of, once.
func (l *link) news() (problem string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.untold {
		problem, l.untold = l.seen.problem, false
	}
	return problem
}

// prepare readies the link for a turn, which waits only if it would otherwise lack tools.
func (l *link) prepare(ctx context.Context) {
	l.mu.Lock()
	v, changed := l.seen, l.changed
	l.changed = false
	l.mu.Unlock()
	wait := briefly
	if v.listing == nil && v.problem == "" {
		wait = firstWait
	}
	switch {
	case v.listing == nil || changed:
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		l.check(ctx)
	case v.problem != "" || time.Since(v.checked) > fresh:
		l.refresh()
	}
}

// check lists the server's tools, and waits for that while ctx lasts.
func (l *link) check(ctx context.Context) {
	select {
	case <-l.refresh():
	case <-ctx.Done():
	}
}

// refresh lists the server's tools in the background, unless that is under way.
func (l *link) refresh() <-chan struct{} {
	l.mu.Lock()
	done, running := l.pending, l.pending != nil
	if !running {
		done = make(chan struct{})
		l.pending = done
	}
	l.mu.Unlock()
	if !running {
		l.shelf.spawn(func() {
			l.found(l.relist())
			l.mu.Lock()
			defer l.mu.Unlock()
			l.pending = nil
			close(done)
		})
	}
	return done
}

func (l *link) relist() error {
	var list *listing
	_, err := l.use(l.ctx, l.patience(), func(ctx context.Context, s *session) (err error) {
		list, err = s.list(ctx)
		return err
	})
	if err != nil {
		return err
	}
	list.Of = fingerprint(l.def)
	old := l.view()
	if reflect.DeepEqual(list, old.listing) {
		return nil
	}
	l.adopt(list)
	if aside := l.view().aside; len(aside) > 0 && !slices.Equal(aside, old.aside) {
		l.say("set aside " + strings.Join(aside, "; "))
	}
	return l.shelf.DB.Update(func(tx *store.Tx) error {
		if l.ctx.Err() != nil {
			return nil
		}
		return listings.Put(tx, l.key(), list)
	})
}

func (l *link) say(problem string) {
	l.shelf.Feed.Say(feed.Line{Agent: l.agent, Label: "mcp", Text: l.server + ": " + problem, Failed: true})
}

// found records how the server was found, and says a new failure on the feed.
func (l *link) found(err error) {
	if l.ctx.Err() != nil {
		return
	}
	state, problem := l.diagnose(err)
	l.mu.Lock()
	changed := state != l.seen.state
	l.seen.state, l.seen.problem, l.seen.checked, l.untold = state, problem, time.Now(), l.untold || changed
	if denied, ok := errors.AsType[*needsLogin](err); ok {
		l.seen.challenge = denied.challenge
	}
	l.mu.Unlock()
	if changed && err != nil {
		l.say(problem)
	}
}

func (l *link) diagnose(err error) (squadv1.McpState, string) {
	if err == nil {
		return squadv1.McpState_MCP_STATE_READY, ""
	}
	if _, ok := errors.AsType[*needsLogin](err); ok {
		return squadv1.McpState_MCP_STATE_NEEDS_LOGIN, "It wants an account first: /mcp login " + l.server
	}
	if refusal, ok := errors.AsType[*grant.Refusal](err); ok && underGrants(l.def) {
		return squadv1.McpState_MCP_STATE_NEEDS_GRANT, fmt.Sprintf(
			"%s added it, and it is not contacted: %s, or say yes with `squad config set mcp.%s.approved true`", l.def.GetAddedBy(), refusal.Advice, l.server)
	}
	return squadv1.McpState_MCP_STATE_FAILED, text.Line(err.Error(), 600)
}
