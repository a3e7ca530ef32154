package serve

import (
	"context"
	"errors"
	"net"
	"runtime"
	"syscall"
	"time"

	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// listener accepts connections for one served port, on each loopback address.
type listener struct {
	opened *pb.OpenedPort
	close  func()
}

func (f *forwarder) open(ctx context.Context, to *pb.SandboxPort) *listener {
	listeners, err := listen(int(to.GetPort()))
	if err != nil {
		return &listener{&pb.OpenedPort{Target: to, Problem: err.Error()}, func() {}}
	}
	ctx, cancel := context.WithCancel(ctx)
	shut := func() {
		cancel()
		for _, l := range listeners {
			_ = l.Close()
		}
	}
	f.work.Go(func() {
		<-ctx.Done()
		shut()
	})
	for _, l := range listeners {
		f.work.Go(func() { f.accept(ctx, l, to) })
	}
	return &listener{&pb.OpenedPort{Target: to, LocalPort: uint32(portOf(listeners[0]))}, shut}
}

func (f *forwarder) accept(ctx context.Context, l *net.TCPListener, to *pb.SandboxPort) {
	for ctx.Err() == nil {
		if conn, err := l.AcceptTCP(); err == nil {
			f.work.Go(func() { carry(ctx, f.plane, to, conn) })
		} else if ctx.Err() == nil {
			time.Sleep(retryPause) // Out of descriptors, until some connection ends.
		}
	}
}

func portOf(l *net.TCPListener) int { return l.Addr().(*net.TCPAddr).Port }

// listen takes the port, or else one that the system picks. Trying the next number up could take a port
// that the operator's other tools expect to use.
func listen(port int) (listeners []*net.TCPListener, err error) {
	if port < show.FirstUserPort || shadows(port) {
		port = 0
	}
	for range 10 {
		if listeners, err = listenBoth(port); err == nil {
			break
		}
		port = 0
	}
	return listeners, err
}

// listenBoth takes both loopback addresses, since a name under localhost may resolve to either.
func listenBoth(port int) ([]*net.TCPListener, error) {
	v4, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return nil, err
	}
	switch v6, err := net.ListenTCP("tcp6", &net.TCPAddr{IP: net.IPv6loopback, Port: portOf(v4)}); {
	case err == nil:
		return []*net.TCPListener{v4, v6}, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, errors.Join(err, v4.Close())
	}
	return []*net.TCPListener{v4}, nil // This machine has no IPv6.
}

// shadows reports whether listening would take connections from a server on the wildcard address.
// Linux refuses such a listener itself; macOS and the BSDs allow it.
func shadows(port int) bool {
	if runtime.GOOS == "linux" {
		return false
	}
	for _, ip := range []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback} {
		if conn, err := net.DialTimeout("tcp", (&net.TCPAddr{IP: ip, Port: port}).String(), time.Second); err == nil {
			_ = conn.Close()
			return true
		}
	}
	return false
}
