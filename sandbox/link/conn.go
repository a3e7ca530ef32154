package link

import (
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// Conn makes a stream behave like a TCP connection: yamux's own Close only ends the writing
// side, and its timeouts are not the ones that package net promises. Nor can it reset a stream: it
// reports every end as a clean one, so the side that cuts a stream off sends an OpReset first.
type Conn struct {
	*yamux.Stream
	closed   atomic.Bool
	finished atomic.Bool // the writing side has ended
	reset    atomic.Bool
	once     sync.Once
	onClose  func()
}

// NewConn wraps a stream. onClose, if not nil, is called once.
func NewConn(stream *yamux.Stream, onClose func()) *Conn {
	return &Conn{Stream: stream, onClose: onClose}
}

func (c *Conn) Read(p []byte) (int, error) { return c.transfer(c.Stream.Read, p) }

func (c *Conn) Write(p []byte) (int, error) { return c.transfer(c.Stream.Write, p) }

func (c *Conn) transfer(move func([]byte) (int, error), p []byte) (int, error) {
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := move(p)
	switch {
	case err != nil && c.closed.Load():
		err = net.ErrClosed
	case err == yamux.ErrTimeout: //nolint:errorlint // never wrapped
		err = os.ErrDeadlineExceeded
	case err == io.EOF && (c.reset.Load() || c.Session().IsClosed()): //nolint:errorlint // never wrapped
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// MarkReset makes Read fail where the stream ends, once all that was sent has been read.
func (c *Conn) MarkReset() { c.reset.Store(true) }

// CloseWrite tells the other side that nothing more will be sent.
func (c *Conn) CloseWrite() error {
	if c.finished.Swap(true) {
		return nil
	}
	return c.Stream.Close()
}

// Close ends both directions and interrupts any Read or Write.
func (c *Conn) Close() error {
	c.once.Do(func() {
		c.closed.Store(true)
		_ = c.SetDeadline(time.Unix(1, 0))
		_ = c.CloseWrite()
		if c.onClose != nil {
			c.onClose()
		}
	})
	return nil
}

// CloseAfter closes the connection at once on this side, but the other side sees the end only
// when warn has returned. warn runs in the background, and not at all if the end was sent already.
func (c *Conn) CloseAfter(warn func()) {
	finished := c.finished.Swap(true)
	_ = c.Close()
	if !finished {
		go func() {
			warn()
			_ = c.Stream.Close()
		}()
	}
}
