//go:build linux

package guest

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/squadplane/squad/sandbox/link"
)

// What is kept of commands that have ended.
const (
	keptResults = 16
	keptBytes   = 2 * link.MaxOutput
	keptIDs     = 4096
)

// commands keeps commands by ID, whichever link started them.
type commands struct {
	shells shells

	mu          sync.Mutex
	byID        map[string]*command // nil for an ID that is spent but has no result
	running     int
	ended       []*command // oldest first
	outputBytes int        // bytes of output in ended
	spent       []string   // oldest first
}

type command struct {
	id   string
	tree tree

	mu       sync.Mutex
	output   link.Output
	timedOut bool
	result   *link.Result
	changed  chan struct{} // closed and replaced at each update
}

func (cs *commands) find(id string) *command {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.byID[id]
}

func (cs *commands) anyRunning() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.running > 0
}

// start runs the command unless its ID has been seen.
func (cs *commands) start(req link.Request) *command {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c, seen := cs.byID[req.ID]; seen {
		return c
	}
	c := &command{id: req.ID, changed: make(chan struct{})}
	cs.byID[c.id] = c
	cs.running++
	if err := cs.launch(c, req); err != nil {
		message, status := refusal(err)
		c.write(message)
		go cs.finish(c, status)
	}
	return c
}

func (cs *commands) launch(c *command, req link.Request) error {
	s, err := cs.shells.run(req.Script, req.Dir)
	if err != nil {
		return err
	}
	c.tree = s.tree
	go func() {
		cancelTimeout := c.limit(req.Timeout, s.exited)
		stillOpen := drain(s.out, c.write)
		status := <-s.exited
		cancelTimeout()
		cs.finish(c, status)
		release(s.out, stillOpen)
	}()
	return nil
}

// limit kills the command when its time is up. The function returned waits for a kill under way.
func (c *command) limit(timeout time.Duration, exited chan int) (cancel func()) {
	if timeout <= 0 {
		return func() {}
	}
	killed := make(chan struct{})
	timer := time.AfterFunc(timeout, func() {
		defer close(killed)
		if len(exited) == 0 {
			c.update(func() { c.timedOut = true })
			c.tree.kill()
		}
	})
	return func() {
		if !timer.Stop() {
			<-killed
		}
	}
}

func (cs *commands) finish(c *command, status int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.update(func() { c.result = &link.Result{Status: status, TimedOut: c.timedOut} })
	cs.running--
	cs.ended = append(cs.ended, c)
	cs.outputBytes += c.output.Kept()
	for len(cs.ended) > keptResults || cs.outputBytes > keptBytes {
		oldest := cs.ended[0]
		cs.ended[0], cs.ended = nil, cs.ended[1:]
		cs.outputBytes -= oldest.output.Kept()
		cs.spendLocked(oldest.id)
	}
}

func (cs *commands) spendLocked(id string) {
	cs.byID[id] = nil
	cs.spent = append(cs.spent, id)
	if len(cs.spent) > keptIDs {
		delete(cs.byID, cs.spent[0])
		cs.spent = cs.spent[1:]
	}
}

// kill also marks an unknown ID as used, in case this request has overtaken the one to run it.
func (cs *commands) kill(id string) link.Result {
	cs.mu.Lock()
	c, seen := cs.byID[id]
	if !seen {
		cs.spendLocked(id)
	}
	cs.mu.Unlock()
	if c == nil {
		return link.Result{Unknown: true}
	}
	c.tree.kill()
	return link.Result{}
}

func (c *command) write(p []byte) { c.update(func() { c.output.Append(p) }) }

func (c *command) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	close(c.changed)
	c.changed = make(chan struct{})
}

// follow sends the output from an offset until the command ends. A slow reader never delays the command: it
// misses the middle of the output. A nil command is an unknown one.
func (c *command) follow(ctx context.Context, w io.Writer, from int64) (link.Result, error) {
	if c == nil {
		return link.Result{Unknown: true}, nil
	}
	for {
		c.mu.Lock()
		piece, result, changed := c.output.Next(from), c.result, c.changed
		c.mu.Unlock()
		switch {
		case len(piece.Data) > 0:
			if err := link.WritePiece(w, piece); err != nil {
				return link.Result{}, err
			}
			from = piece.Offset + int64(len(piece.Data))
		case result != nil:
			return *result, nil
		default:
			select {
			case <-changed:
			case <-ctx.Done():
				return link.Result{}, ctx.Err()
			}
		}
	}
}
