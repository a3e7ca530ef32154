package dial

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// greeting starts the relay's first line. The rest of it is empty, or says why the plane is down.
	// Whatever the server's shell printed before it is skipped.
	greeting = "squad-relay:"
	maxNoise = 64 << 10
	// rest is the pause after a failed connection. Some firewalls ban an address at its sixth connection in
	// half a minute.
	rest = 6 * time.Second
)

// Relay joins in and out to the plane in stateDir, until either side ends. It runs on a server.
func Relay(ctx context.Context, stateDir string, in io.Reader, out io.Writer) error {
	conn, err := local(ctx, stateDir)
	if down, ok := errors.AsType[*Down](err); ok {
		_, err = fmt.Fprintln(out, greeting+down.Why)
		return err
	} else if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := fmt.Fprintln(out, greeting); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(conn, in) // however it ends, the client has gone
		conn.Close()
	}()
	if _, err := io.Copy(out, conn); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// relayDialer makes connections to a server's relay.
type relayDialer struct {
	server *Server
	// failed stops a client from retrying so often that the server bans it.
	failed atomic.Pointer[failure]
}

// failure is why ssh did not get in. It is returned again until there is a login, or until retry if that is set.
type failure struct {
	error
	retry time.Time
}

func (l *relayDialer) dial(ctx context.Context) (net.Conn, error) {
	host := l.server.Host
	if f := l.failed.Load(); f != nil && (f.retry.IsZero() || time.Now().Before(f.retry)) && !l.server.loggedIn() {
		return nil, f.error
	}
	conn, theirs, err := SocketPair()
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var stderr bytes.Buffer
	cmd := l.server.Squad(life, "relay")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs, theirs, &stderr
	// ^C is for squad, which may still have something to tell the plane.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	theirs.Close()
	relayed := &relayed{conn, end}
	if err != nil {
		return nil, errors.Join(err, relayed.Close())
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // stderr says more than its status
	}()

	stop := context.AfterFunc(ctx, func() { relayed.Close() })
	why, err := readGreeting(conn)
	if stop() && err == nil && why == "" {
		l.failed.Store(nil)
		return relayed, nil
	}
	relayed.Close()
	if why != "" {
		return nil, &Down{Why: "on " + host + ", " + why}
	}
	<-exited
	f := readFailure(host, strings.TrimSpace(stderr.String()))
	l.failed.Store(f)
	return nil, f.error
}

func readFailure(host, said string) *failure {
	if strings.Contains(said, "Permission denied (") || strings.Contains(said, "Too many authentication failures") {
		return &failure{error: fmt.Errorf("%s wants a new login; run `squad ls` in another terminal to give it", host)}
	}
	last := cmp.Or(said[strings.LastIndexByte(said, '\n')+1:], "it does not answer")
	return &failure{fmt.Errorf("cannot reach the plane on %s: %s; check the network, or run squad connect", host, last), time.Now().Add(rest)}
}

// readGreeting takes no byte beyond the greeting's line.
func readGreeting(r io.Reader) (why string, _ error) {
	var line []byte
	for range maxNoise {
		var b [1]byte
		if _, err := io.ReadFull(r, b[:]); err != nil {
			return "", err
		}
		if b[0] != '\n' {
			line = append(line, b[0])
		} else if _, why, found := strings.Cut(string(line), greeting); found {
			return why, nil
		} else {
			line = line[:0]
		}
	}
	return "", io.ErrNoProgress
}

// SocketPair returns a connection, and its other end for a program's standard input and output.
// Unlike two pipes, it has deadlines.
func SocketPair() (net.Conn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "ssh"), os.NewFile(uintptr(fds[1]), "ssh")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
	}
	return conn, theirs, err
}

// relayed is a connection through ssh. Closing it ends the ssh process.
type relayed struct {
	net.Conn
	end context.CancelFunc
}

func (r *relayed) Close() error {
	r.end()
	return r.Conn.Close()
}
