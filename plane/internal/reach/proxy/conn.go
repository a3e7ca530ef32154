package proxy

import (
	"errors"
	"net"
	"sync"
)

// once is a listener with one connection. It ends when that is closed.
type once struct {
	conn     net.Conn
	accepted bool
	closed   chan struct{}
}

func listenOnce(conn net.Conn) *once { return &once{conn: conn, closed: make(chan struct{})} }

func (l *once) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.closed
		return nil, net.ErrClosed
	}
	l.accepted = true
	return &watched{Conn: l.conn, close: sync.OnceValue(func() error {
		defer close(l.closed)
		return l.conn.Close()
	})}, nil
}

func (l *once) Close() error   { return nil }
func (l *once) Addr() net.Addr { return l.conn.LocalAddr() }

type watched struct {
	net.Conn
	close func() error
}

func (c *watched) Close() error      { return c.close() }
func (c *watched) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// reset closes a connection so that its peer gets an error. A clean close would make a cut answer
// look whole wherever nothing else marks its end, as in HTTP/1.0 or a tunnel.
func reset(conn net.Conn) {
	switch conn := conn.(type) {
	case interface{ Reset() }:
		conn.Reset()
	case *net.TCPConn:
		_ = conn.SetLinger(0)
	}
	_ = conn.Close()
}
