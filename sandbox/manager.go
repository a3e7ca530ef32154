package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/squadplane/squad/proto/backoff"
)

// Manager keeps the boxes of one plane.
type Manager struct {
	rt     Runtime
	opts   Options
	ctx    context.Context // of work that no single caller owns
	cancel context.CancelFunc

	mu    sync.Mutex
	boxes map[string]*Box
}

// NewManager returns a Manager. It starts nothing.
func NewManager(rt Runtime, opts Options) *Manager {
	ctx, cancel := context.WithCancel(context.Background())
	return &Manager{rt: rt, opts: opts, ctx: ctx, cancel: cancel, boxes: map[string]*Box{}}
}

// Box returns an agent's sandbox, without starting it.
func (m *Manager) Box(agent string) *Box {
	m.mu.Lock()
	defer m.mu.Unlock()
	b := m.boxes[agent]
	if b == nil {
		b = &Box{m: m, agent: agent}
		m.boxes[agent] = b
	}
	return b
}

func (m *Manager) all() []*Box {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.boxes))
}

// Check says what keeps sandboxes from working, and the fix.
func (m *Manager) Check(ctx context.Context) error { return m.rt.Check(ctx) }

// Close drops every link. Containers, and the commands in them, keep running.
func (m *Manager) Close() {
	m.cancel()
	for _, b := range m.all() {
		b.close()
	}
}

// engineRetry paces the looks for a missing engine.
var engineRetry = backoff.Policy{First: 100 * time.Millisecond, Longest: 5 * time.Second}

// Run keeps the engine's boxes in step with the agents until ctx ends or the Manager is closed:
// running ones are adopted, and those of no agent are removed, their volumes kept.
func (m *Manager) Run(ctx context.Context, agents func() []string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.ctx, cancel)()
	var work sync.WaitGroup
	defer work.Wait()
	for pause := engineRetry.First; ; pause = engineRetry.Next(pause) {
		err := m.rt.Watch(ctx, func(instances []Instance) {
			pause = engineRetry.First
			for _, b := range m.all() {
				if b.lost() { // it may have gone with the engine
					instances = append(instances, Instance{Agent: b.agent, Running: true})
				}
			}
			m.reconcile(ctx, &work, instances, agents())
		}, func(agent string) {
			if !m.Box(agent).inUse() {
				m.reconcile(ctx, &work, []Instance{{Agent: agent, Running: true}}, agents())
			}
		})
		if ctx.Err() != nil {
			return
		}
		if pause == engineRetry.First { // once for each outage
			m.opts.Problem("", err)
		}
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

func (m *Manager) reconcile(ctx context.Context, work *sync.WaitGroup, instances []Instance, agents []string) {
	known := make(map[string]bool, len(agents))
	for _, agent := range agents {
		known[agent] = true
	}
	for _, in := range instances {
		switch {
		case known[in.Agent] && in.Running:
			work.Go(func() { m.Box(in.Agent).adopt(ctx) })
		case !known[in.Agent] && !m.Box(in.Agent).inUse():
			work.Go(func() { m.report(in.Agent, m.Box(in.Agent).Remove(ctx, false)) })
		}
	}
}

// report passes on a failure of background work.
func (m *Manager) report(agent string, err error) {
	if err != nil && m.ctx.Err() == nil && !errors.Is(err, context.Canceled) {
		m.opts.Problem(agent, err)
	}
}

// guestFault turns the guest's own words into an error that is safe to show.
func guestFault(text string) error {
	quoted := fmt.Sprintf("%.300q", text)
	return errors.New(quoted[1 : len(quoted)-1])
}
