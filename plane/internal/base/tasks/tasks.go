// Package tasks runs a feature's background goroutines, and ends them when the plane shuts down.
package tasks

import (
	"context"
	"errors"
	"sync"
)

// Group is a set of goroutines. Unlike a sync.WaitGroup, it may be added to while it is being closed.
type Group struct {
	// Ctx ends when Close is called. Every goroutine must return soon after.
	Ctx     context.Context
	cancel  context.CancelCauseFunc
	mu      sync.Mutex
	running sync.WaitGroup
}

// New returns an open group.
func New() *Group {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &Group{Ctx: ctx, cancel: cancel}
}

// Go runs fn in a goroutine. Once Close has been called, it runs nothing and reports false.
func (g *Group) Go(fn func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.Ctx.Err() != nil {
		return false
	}
	g.running.Go(fn)
	return true
}

// Close ends Ctx, and waits for the goroutines.
func (g *Group) Close() {
	g.mu.Lock()
	g.cancel(errors.New("the plane is shutting down"))
	g.mu.Unlock()
	g.running.Wait()
}
