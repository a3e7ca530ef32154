//go:build linux

package guest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/squadplane/squad/sandbox/link"
)

// egress carries connections to the proxy port out over the newest link.
type egress struct {
	mux  atomic.Pointer[yamux.Session]
	mu   sync.Mutex
	open map[*link.Conn]struct{}
}

func listenEgress() (*egress, error) {
	listener, err := net.Listen("tcp4", link.ProxyAddress)
	if err != nil {
		return nil, err
	}
	e := &egress{open: map[*link.Conn]struct{}{}}
	go func() {
		// Past the limit, connections wait in the kernel's queue.
		slots := make(chan struct{}, link.MaxEgress)
		for {
			conn, err := listener.Accept()
			if err != nil {
				time.Sleep(acceptPause)
				continue
			}
			slots <- struct{}{}
			go func() {
				e.carry(conn.(*net.TCPConn))
				<-slots
			}()
		}
	}()
	return e, nil
}

func (e *egress) carry(conn *net.TCPConn) {
	defer conn.Close()
	mux := e.mux.Load()
	if mux == nil {
		return
	}
	stream, err := mux.OpenStream()
	if err != nil {
		return
	}
	out := link.NewConn(stream, nil)
	e.mu.Lock()
	e.open[out] = struct{}{}
	e.mu.Unlock()
	splice(out, conn)
	e.mu.Lock()
	delete(e.open, out)
	e.mu.Unlock()
}

// reset notes that the plane is cutting off one of a link's connections.
func (e *egress) reset(mux *yamux.Session, id uint32) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for conn := range e.open {
		if conn.Session() == mux && conn.StreamID() == id {
			conn.MarkReset()
		}
	}
}

// dial connects a stream to a port on either loopback address.
func dial(conn *link.Conn, port int) {
	inside, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		var err6 error
		if inside, err6 = net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv6loopback, Port: port}); err6 != nil {
			_ = link.WriteResult(conn, link.Result{Fault: err.Error()})
			return
		}
	}
	_ = link.WriteResult(conn, link.Result{})
	splice(conn, inside)
}

// splice copies both ways, passing on half-closes, until both have ended or one fails. Unless the
// stream ends cleanly the local program gets a reset, so that it cannot take a part for the whole.
func splice(stream *link.Conn, local *net.TCPConn) {
	closeBoth := func() { _, _ = stream.Close(), local.Close() }
	defer closeBoth()
	forward := func(to io.Writer, from io.Reader) error {
		// The wrappers hide ReadFrom and WriteTo, which would use a smaller buffer.
		_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 2*link.Chunk))
		return err
	}
	_ = local.SetLinger(0) // closing now sends a reset
	var back sync.WaitGroup
	back.Go(func() {
		if forward(stream, local) != nil || stream.CloseWrite() != nil {
			closeBoth()
		}
	})
	if forward(local, stream) != nil || local.SetLinger(-1) != nil || local.CloseWrite() != nil {
		closeBoth()
	}
	back.Wait()
}
