package tui

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
)

const (
	// frameGap is the least time between frames that no key asked for. What arrives meanwhile shares one.
	frameGap = 8 * time.Millisecond
	// backlog is how many changes may queue for a frame before their senders block.
	backlog = 512
)

// post runs change on the event loop, in order, and then draws. Only other goroutines call it.
func (c *console) post(ctx context.Context, change func()) {
	select {
	case c.changes <- func() {
		if ctx.Err() == nil {
			change()
		}
	}:
	case <-ctx.Done():
	}
}

func (c *console) pump() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case first := <-c.changes:
			c.app.QueueUpdateDraw(func() {
				first()
				// In a flood of changes the sender blocks, so that key presses still get their frames.
				for start := time.Now(); len(c.changes) > 0 && time.Since(start) < frameGap; {
					(<-c.changes)()
				}
			})
			time.Sleep(frameGap)
		}
	}
}

// spawn runs work beside the event loop. A panic is carried to the loop, which restores the terminal.
func (c *console) spawn(work func()) {
	go func() {
		defer func() {
			if p := recover(); p != nil {
				report := fmt.Sprintf("%v\n\n%s", p, debug.Stack())
				c.post(c.ctx, func() { panic(report) })
			}
		}()
		work()
	}()
}

// fetch makes a call beside the event loop, and hands its outcome to then on the loop. The error is
// in words for a person.
func fetch[T any](c *console, call func(context.Context) (T, error), then func(T, error)) {
	c.spawn(func() {
		value, err := call(c.ctx)
		err = c.explain(err)
		c.post(c.ctx, func() { then(value, err) })
	})
}

// do is fetch for a call with no result.
func (c *console) do(call request, then func(error)) {
	fetch(c, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) }, func(_ struct{}, err error) { then(err) })
}

// worded is an error with a message for a person, which keeps its gRPC status code.
type worded struct {
	words string
	cause error
}

func (w worded) Error() string { return w.words }
func (w worded) Unwrap() error { return w.cause }

func (c *console) explain(err error) error {
	if err == nil {
		return nil
	}
	return worded{c.plane.Explain(err), err}
}

// redrawIn asks, while drawing, for another frame within d. Nothing else keeps a timer, so a still
// screen costs nothing.
func (c *console) redrawIn(d time.Duration) {
	if c.nextFrame == 0 || d < c.nextFrame {
		c.nextFrame = max(d, time.Millisecond)
	}
}

// request is a call to the plane that has no result but its error.
type request func(context.Context) error

// call binds an RPC to its request, for a caller that wants only the error.
func call[Req, Resp any](rpc func(context.Context, *Req, ...grpc.CallOption) (*Resp, error), req *Req) request {
	return func(ctx context.Context) error {
		_, err := rpc(ctx, req)
		return err
	}
}
