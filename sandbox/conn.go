package sandbox

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/squadplane/squad/sandbox/link"
)

// answerWithin bounds requests that a healthy guest answers at once.
const answerWithin = 30 * time.Second

// conn is the plane's end of one link.
type conn struct {
	mux   *yamux.Session
	boot  string
	spec  *Spec           // what the box was made from; nil if not the current Spec
	spare chan *link.Conn // an idle stream, which saves opening and closing one per command
}

func connect(ctx context.Context, stream io.ReadWriteCloser, spec *Spec) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	mux, hello, err := link.Connect(stream)
	if err == nil && hello.Fault != "" {
		err = guestFault(hello.Fault)
	}
	if err != nil {
		_ = stream.Close()
		return nil, err
	}
	return &conn{mux: mux, boot: hello.Boot, spec: spec, spare: make(chan *link.Conn, 1)}, nil
}

func (c *conn) alive() bool { return c != nil && !c.mux.IsClosed() }

func (c *conn) serves(spec Spec) bool { return c.spec != nil && c.spec.sameBox(spec) }

func (c *conn) close() { _ = c.mux.Close() }

func (c *conn) open(onClose func()) (*link.Conn, error) {
	stream, err := c.mux.OpenStream()
	if err != nil {
		return nil, err
	}
	return link.NewConn(stream, onClose), nil
}

// ask makes a request that leaves its stream reusable.
func (c *conn) ask(ctx context.Context, req link.Request, onPiece func(link.Piece) error) (result link.Result, err error) {
	var stream *link.Conn
	select {
	case stream = <-c.spare:
	default:
		if stream, err = c.open(nil); err != nil {
			return result, err
		}
	}
	if result, err = exchange(ctx, stream, req, onPiece); err == nil {
		select {
		case c.spare <- stream:
			return result, nil
		default:
		}
	}
	_ = stream.Close()
	return result, err
}

// exchange sends a request and reads up to its result. If ctx ends, the stream is closed.
func exchange(ctx context.Context, stream *link.Conn, req link.Request, onPiece func(link.Piece) error) (result link.Result, err error) {
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	if err = link.WriteRequest(stream, req); err == nil {
		result, err = link.ReadResult(stream, onPiece)
	}
	if !stop() {
		return result, ctx.Err()
	}
	return result, err
}

// askBriefly is ask for a request with no output and a prompt answer.
func (c *conn) askBriefly(ctx context.Context, req link.Request) (link.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	return c.ask(ctx, req, nil)
}

func (c *conn) status(ctx context.Context) (link.Result, error) {
	return c.askBriefly(ctx, link.Request{Op: link.OpStatus})
}

// egressConn is a connection that a program in the sandbox made to the proxy port.
type egressConn struct {
	*link.Conn
	via *conn
}

// Reset closes the connection so that the program gets a TCP reset, and not a clean end.
func (e egressConn) Reset() {
	e.CloseAfter(func() {
		_, _ = e.via.askBriefly(context.Background(), link.Request{Op: link.OpReset, Stream: e.StreamID()})
	})
}

// serveEgress hands the guest's streams to serve until the link ends.
func (c *conn) serveEgress(agent string, serve func(string, net.Conn)) {
	defer c.close()
	// Twice the guest's limit leaves room for connections that the guest has closed while serve still runs.
	slots := make(chan struct{}, 2*link.MaxEgress)
	for {
		stream, err := c.mux.AcceptStream()
		// Streams that a guest leaves half-closed use memory too.
		if err != nil || c.mux.NumStreams() > 4*link.MaxEgress {
			return
		}
		select {
		case slots <- struct{}{}:
			go func() {
				defer func() { <-slots }()
				conn := egressConn{link.NewConn(stream, nil), c}
				defer conn.Close()
				serve(agent, conn)
			}()
		default:
			_ = stream.Close()
		}
	}
}
