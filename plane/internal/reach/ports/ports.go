// Package ports keeps the list of ports that agents serve, and carries connections to them from
// attached clients. It never listens: the clients do, on their own machines.
package ports

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxPerAgent = 32
	maxPorts    = 1000
	// waitTimeout bounds the wait for a client's report, and for a look at a port inside.
	waitTimeout = 3 * time.Second
)

type record struct {
	Asked bool `json:"asked,omitempty"`
}

var records = store.JSON[record]("served_ports") // by agent and port

type target struct {
	agent string
	port  uint32
}

func (t target) key() store.Key { return store.Name(t.agent).Number(uint64(t.port)) }

func (t target) proto() *squadv1.SandboxPort {
	return &squadv1.SandboxPort{Agent: t.agent, Port: t.port}
}

// served is a port on the list. Its context ends when it is taken off.
type served struct {
	asked bool
	ctx   context.Context
	end   context.CancelFunc
}

// Deps are the parts of the plane that served ports use.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Agents   *agent.Registry
	Feed     *feed.Feed
	Boxes    *sandboxes.Boxes
}

// ports is the list, and the clients attached to it.
type ports struct {
	squadv1.UnimplementedServeServiceServer
	agent.Scoped
	Deps
	// listed fires when the list changes, and reported when the clients or their reports do.
	listed, reported broadcast.Signal

	mu      sync.Mutex
	served  map[target]*served
	clients []*client
}

// New loads the list of served ports.
func New(deps Deps) (feature.Feature, error) {
	p := &ports{Deps: deps, served: map[target]*served{}}
	p.Agents.Hook(agent.Hooks{
		// Before the container goes, or the next connection would make another.
		Halt: func(_ context.Context, name string) error {
			return p.DB.Update(func(tx *store.Tx) error { return p.remove(tx, store.Name(name)) })
		},
		Purge: func(tx *store.Tx, name string) error { return p.remove(tx, store.Name(name)) },
	})
	err := p.DB.View(func(tx *store.Tx) error {
		return records.Scan(tx, store.Range{}, func(key store.Key, rec *record) bool {
			p.sync(targetOf(key), rec)
			return true
		})
	})
	return feature.Feature{
		Commands: []command.Command{p.command()}, Service: func(g *grpc.Server) { squadv1.RegisterServeServiceServer(g, p) },
		Facts: []feature.Fact{{Label: "served ports", Reveals: policy.Workspace, Tell: func(agent string) string { return strings.Join(p.numbers(agent), ", ") }}},
	}, err
}

func targetOf(key store.Key) target { return target{key.FirstName(), uint32(key.LastNumber())} }

// sync makes memory agree with a record, which is nil if it was deleted.
func (p *ports) sync(t target, rec *record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.listed.Fire()
	switch s := p.served[t]; {
	case rec != nil && s != nil:
		s.asked = rec.Asked
	case rec != nil:
		s = &served{asked: rec.Asked}
		s.ctx, s.end = context.WithCancel(context.Background())
		p.served[t] = s
	case s != nil:
		s.end()
		delete(p.served, t)
		for _, c := range p.clients {
			delete(c.opened, t)
		}
	}
}

func (p *ports) remove(tx *store.Tx, prefix store.Key) error {
	keys := records.Keys(tx, store.Range{Prefix: prefix})
	for _, key := range keys {
		tx.OnCommit(func() { p.sync(targetOf(key), nil) })
	}
	return records.DeleteKeys(tx, keys)
}

func (p *ports) resolve(port *squadv1.SandboxPort) (target, error) {
	if n := port.GetPort(); n == 0 || n > math.MaxUint16 {
		return target{}, fault.Invalid.New("%d is not a port; use a number from 1 to 65535", n)
	}
	name, err := p.Agents.Resolve(port.GetAgent())
	return target{name, port.GetPort()}, err
}

// serve puts a port on the list, and gives the attached clients a moment to open it.
func (p *ports) serve(ctx context.Context, t target, asked bool) (*squadv1.ServedPort, error) {
	if err := p.DB.Update(func(tx *store.Tx) error { return p.add(tx, t, asked) }); err != nil {
		return nil, err
	}
	for timeout := time.After(waitTimeout); ; {
		next := p.reported.Next()
		if p.heardFromAll(t) {
			return p.describe(ctx, t), nil
		}
		select {
		case <-next:
		case <-timeout:
			return p.describe(ctx, t), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (p *ports) add(tx *store.Tx, t target, asked bool) error {
	old, err := records.Get(tx, t.key())
	switch err = errors.Join(err, p.Agents.Check(tx, t.agent)); {
	case err != nil:
		return err
	case old != nil && (asked || !old.Asked):
		return nil
	case old != nil: // The operator takes over a port that the agent asked for.
	case len(records.Keys(tx, store.Range{Prefix: store.Name(t.agent)})) >= maxPerAgent:
		return fault.Exhausted.New("an agent can serve %d ports; close one with /serve stop PORT", maxPerAgent)
	case len(records.Keys(tx, store.Range{})) >= maxPorts:
		return fault.Exhausted.New("a plane can serve %d ports; close one with /serve stop PORT", maxPorts)
	}
	rec := &record{Asked: asked}
	tx.OnCommit(func() { p.sync(t, rec) })
	if asked {
		err = p.Feed.Add(tx, feed.Line{Agent: t.agent, Label: "serve", Text: fmt.Sprintf("asked to open port %d on your machine; /serve stop %[1]d closes it", t.port)})
	}
	return errors.Join(err, records.Put(tx, t.key(), rec))
}

func (p *ports) stop(t target) error {
	return p.DB.Update(func(tx *store.Tx) error {
		if rec, err := records.Get(tx, t.key()); rec == nil {
			return cmp.Or(err, notServed(t))
		}
		return p.remove(tx, t.key())
	})
}

func notServed(t target) error {
	return fault.NotFound.New("%s does not serve port %d; /serve lists those it does", t.agent, t.port)
}

// wanted lists one agent's ports in order, or with no name everyone's.
func (p *ports) wanted(name string) (list []*squadv1.WantedPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	order := func(a, b target) int { return cmp.Or(cmp.Compare(a.agent, b.agent), cmp.Compare(a.port, b.port)) }
	for _, t := range slices.SortedFunc(maps.Keys(p.served), order) {
		if name == "" || t.agent == name {
			list = append(list, &squadv1.WantedPort{Target: t.proto(), Asked: p.served[t].asked})
		}
	}
	return list
}

func (p *ports) list(ctx context.Context, name string) (list []*squadv1.ServedPort) {
	for _, w := range p.wanted(name) {
		list = append(list, p.describe(ctx, target{name, w.GetTarget().GetPort()}))
	}
	return list
}

func (p *ports) describe(ctx context.Context, t target) *squadv1.ServedPort {
	port := &squadv1.ServedPort{Wanted: &squadv1.WantedPort{Target: t.proto()}, Listening: p.listening(ctx, t)}
	p.mu.Lock()
	defer p.mu.Unlock()
	port.Wanted.Asked = p.served[t] != nil && p.served[t].asked
	for _, c := range p.clients {
		if o := c.opened[t]; o != nil {
			port.Opened = append(port.Opened, o)
		}
	}
	return port
}

func (p *ports) listening(ctx context.Context, t target) bool {
	// Nothing runs in a sandbox that sleeps, so it is not woken to find that out.
	if !p.Agents.Get(t.agent).GetAwake() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	conn, err := p.Boxes.Box(t.agent).Dial(ctx, int(t.port))
	return err == nil && conn.Close() == nil
}
