package sandbox

import (
	"context"
	"io"
)

// HomeName is the top-level folder of an archive of a home.
const HomeName = "agent"

// ReadHome is Runtime.ReadHome. Whatever else wants the box waits for it.
func (b *Box) ReadHome(ctx context.Context, read func(tar io.Reader) error) error {
	return b.alone(ctx, func() error { return b.m.rt.ReadHome(ctx, b.agent, read) })
}

// WriteHome is Runtime.WriteHome. Whatever else wants the box waits for it.
func (b *Box) WriteHome(ctx context.Context, tar io.Reader) error {
	return b.alone(ctx, func() error { return b.m.rt.WriteHome(ctx, b.agent, tar) })
}

// alone runs do while nothing else may start, stop or remove the box. It returns only when do has.
func (b *Box) alone(ctx context.Context, do func() error) error {
	for {
		b.mu.Lock()
		c := b.change
		if c == nil {
			c = b.beginLocked(nil, func(context.Context) error { return do() })
			b.mu.Unlock()
			<-c.done
			return c.err
		}
		b.mu.Unlock()
		if err := c.wait(ctx); err != nil {
			return err
		}
	}
}
