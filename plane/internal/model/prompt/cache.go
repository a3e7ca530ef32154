package prompt

import (
	"slices"
	"sync"
	"time"
)

const (
	cacheBytes = 16 << 20
	cacheFor   = 5 * time.Minute
	// worthCaching is the size below which a window is as quick to make again.
	worthCaching = 32 << 10
)

// Cache keeps large windows between turns that follow each other closely. Its zero value is ready.
type Cache struct {
	mu    sync.Mutex
	slots []*slot // oldest first
}

type slot struct {
	agent  string
	window *Window
	bytes  int
	expiry *time.Timer
}

// Take removes and returns an agent's window, or nil.
func (c *Cache) Take(agent string) *Window {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.slots, func(s *slot) bool { return s.agent == agent })
	if i < 0 {
		return nil
	}
	return c.removeLocked(i)
}

func (c *Cache) removeLocked(i int) *Window {
	s := c.slots[i]
	s.expiry.Stop()
	c.slots = slices.Delete(c.slots, i, i+1)
	return s.window
}

// Put keeps a window whose every entry has been committed.
func (c *Cache) Put(agent string, w *Window) {
	if w == nil || w.Bytes() < worthCaching {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.slots = append(c.slots, &slot{agent, w, w.Bytes(), time.AfterFunc(cacheFor, func() { c.Take(agent) })})
	total := 0
	for _, s := range c.slots {
		total += s.bytes
	}
	for total > cacheBytes {
		total -= c.slots[0].bytes
		c.removeLocked(0)
	}
}
