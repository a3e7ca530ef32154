package sandboxes

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/sandbox"
)

const (
	maxProgressLine = 500
	followerBacklog = 256
)

// followers hands out the lines about getting a sandbox ready.
type followers struct {
	mu     sync.Mutex
	agents map[chan string]string
}

// Follow returns the lines about getting an agent's sandbox ready, from now until stop is called.
// A follower that falls behind misses some.
func (b *Boxes) Follow(agent string) (lines <-chan string, stop func()) {
	f, ch := &b.followers, make(chan string, followerBacklog)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.agents[ch] = agent
	return ch, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.agents, ch)
	}
}

func (b *Boxes) tell(agent, line string) {
	line = text.Line(line, maxProgressLine)
	if b.progress != nil {
		b.progress(agent, line)
	}
	f := &b.followers
	f.mu.Lock()
	defer f.mu.Unlock()
	for ch, followed := range f.agents {
		if followed == agent {
			select {
			case ch <- line:
			default:
			}
		}
	}
}

// announced is a Runtime that puts the start and the end of work on an image on the feed.
type announced struct {
	sandbox.Runtime
	log *feed.Feed
}

func (a announced) Open(ctx context.Context, agent string, spec sandbox.Spec, progress func(string)) (io.ReadWriteCloser, error) {
	var begun atomic.Bool
	start := time.Now()
	stream, err := a.Runtime.Open(ctx, agent, spec, func(line string) {
		if !begun.Swap(true) {
			a.log.Say(feed.Line{Agent: agent, Label: label, Text: line})
		}
		progress(line)
	})
	if begun.Load() {
		outcome := "ready"
		if err != nil {
			outcome = "failed" // The cause goes to whoever asked for the sandbox.
		}
		took := time.Since(start).Round(time.Second)
		a.log.Say(feed.Line{Agent: agent, Label: label, Text: outcome + " after " + took.String(), Failed: err != nil})
	}
	return stream, err
}
