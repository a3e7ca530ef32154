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

	"golang.org/x/sync/singleflight"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/tool/search"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// fresh is how long a listing is used before a turn fetches it again, in the background.
	fresh = time.Minute
	// briefly is how long a turn waits for a server that failed before, or says that its tools changed.
	briefly = time.Second
	// firstWait is how long a turn waits for a server's first listing.
	firstWait = 30 * time.Second
)

// connection is one agent's use of one server, across sessions. Its settings never change: new
// settings get a new connection.
type connection struct {
	assignment
	shelf  *shelf
	def    *squadv1.McpServerSettings
	ctx    context.Context
	stop   context.CancelFunc
	loaded sync.Once
	// refreshing lets callers share the listing that is in progress.
	refreshing singleflight.Group

	// busy is a semaphore for one exchange at a time, so that a failed listing never ends a call's
	// session. It guards session and idle.
	busy    chan struct{}
	session *session
	idle    *time.Timer

	mu      sync.Mutex
	seen    view
	untold  bool
	changed bool // the server has said that its tools did
}

// view is what is known of a server.
type view struct {
	listing *listing
	items   []search.Item
	aside   []string
	state   squadv1.McpState
	problem string
	// challenge is the server's latest WWW-Authenticate header, which says how to log in.
	challenge []string
	checked   time.Time
}

// load reads the stored listing, so that the tools are the same after a restart.
func (conn *connection) load() {
	stored, _ := conn.shelf.DB.Read(func(tx *store.Tx) (*listing, error) { return listings.Get(tx, conn.key()) }) // it can be fetched again
	if stored != nil && stored.Of == fingerprint(conn.def) {
		conn.adopt(stored)
	}
}

func (conn *connection) adopt(list *listing) {
	items, aside := conn.compile(list)
	conn.mu.Lock()
	defer conn.mu.Unlock()
	conn.seen.listing, conn.seen.items, conn.seen.aside = list, items, aside
}

func (conn *connection) view() view {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	return conn.seen
}

// news returns a problem that the agent's conversation has not been told of, once.
func (conn *connection) news() (problem string) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.untold {
		problem, conn.untold = conn.seen.problem, false
	}
	return problem
}

// prepare refreshes the listing for a turn, which waits for that only if it would otherwise lack
// tools.
func (conn *connection) prepare(ctx context.Context) {
	conn.mu.Lock()
	v, changed := conn.seen, conn.changed
	conn.changed = false
	conn.mu.Unlock()
	wait := briefly
	if v.listing == nil && v.problem == "" {
		wait = firstWait
	}
	switch {
	case v.listing == nil || changed:
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		conn.check(ctx)
	case v.problem != "" || time.Since(v.checked) > fresh:
		conn.refresh()
	}
}

// check lists the server's tools, and waits for that while ctx lasts.
func (conn *connection) check(ctx context.Context) {
	select {
	case <-conn.refresh():
	case <-ctx.Done():
	}
}

// refresh lists the server's tools in the background, and closes the channel when that is done.
func (conn *connection) refresh() <-chan struct{} {
	done := make(chan struct{})
	conn.shelf.spawn(func() {
		defer close(done)
		_, _, _ = conn.refreshing.Do("", func() (any, error) {
			conn.found(conn.relist())
			return nil, nil
		})
	})
	return done
}

func (conn *connection) relist() error {
	var list *listing
	_, err := conn.use(conn.ctx, conn.patience(), func(ctx context.Context, s *session) (err error) {
		list, err = s.list(ctx)
		return err
	})
	if err != nil {
		return err
	}
	list.Of = fingerprint(conn.def)
	old := conn.view()
	if reflect.DeepEqual(list, old.listing) {
		return nil
	}
	conn.adopt(list)
	if aside := conn.view().aside; len(aside) > 0 && !slices.Equal(aside, old.aside) {
		conn.say("set aside " + strings.Join(aside, "; "))
	}
	return conn.shelf.DB.Update(func(tx *store.Tx) error {
		if conn.ctx.Err() != nil {
			return nil
		}
		return listings.Put(tx, conn.key(), list)
	})
}

func (conn *connection) say(problem string) {
	conn.shelf.Feed.Say(feed.Line{Agent: conn.agent, Label: "mcp", Text: conn.server + ": " + problem, Failed: true})
}

// found records the outcome of contacting the server, and reports a new failure on the feed.
func (conn *connection) found(err error) {
	if conn.ctx.Err() != nil {
		return
	}
	state, problem := conn.diagnose(err)
	conn.mu.Lock()
	changed := state != conn.seen.state
	conn.seen.state, conn.seen.problem, conn.seen.checked, conn.untold = state, problem, time.Now(), conn.untold || changed
	if denied, ok := errors.AsType[*needsLogin](err); ok {
		conn.seen.challenge = denied.challenge
	}
	conn.mu.Unlock()
	if changed && err != nil {
		conn.say(problem)
	}
}

func (conn *connection) diagnose(err error) (squadv1.McpState, string) {
	if err == nil {
		return squadv1.McpState_MCP_STATE_READY, ""
	}
	if _, ok := errors.AsType[*needsLogin](err); ok {
		return squadv1.McpState_MCP_STATE_NEEDS_LOGIN, "It wants an account first: /mcp login " + conn.server
	}
	if refusal, ok := errors.AsType[*grant.Refusal](err); ok && underGrants(conn.def) {
		return squadv1.McpState_MCP_STATE_NEEDS_GRANT, fmt.Sprintf(
			"%s added it, and it is not contacted: %s, or say yes with `squad config set mcp.%s.approved true`", conn.def.GetAddedBy(), refusal.Advice, conn.server)
	}
	return squadv1.McpState_MCP_STATE_FAILED, text.Line(err.Error(), 600)
}
