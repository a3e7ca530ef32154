// Package broadcast wakes readers when something changes. Readers fetch the change themselves, so a
// slow one never blocks a writer.
package broadcast

import (
	"context"
	"sync"
)

// Signal is a broadcast. Its zero value is ready.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Fire closes. Take it before reading the state it guards.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Fire wakes everyone who waits.
func (s *Signal) Fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Each calls fn at once and after every Fire, until fn fails or ctx ends. Fires during a call make one more.
func (s *Signal) Each(ctx context.Context, fn func() error) error {
	for {
		changed := s.Next()
		if err := fn(); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
