package sshdial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	planedial "github.com/squadplane/squad/proto/dial"
)

// pipeGrace is how long a program's children may keep its output open after it has ended.
const pipeGrace = time.Second

// ErrUnreachable marks a failure that may pass by itself, unlike a refused key or login.
var ErrUnreachable = errors.New("unreachable")

// Open connects and logs in, through via if that is not nil. ctx bounds only that.
func Open(ctx context.Context, r *Route, login Login, known *Known, via *ssh.Client) (*ssh.Client, error) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	keys := &keyring{login: login}
	methods, err := keys.methods(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("cannot log in with %w", err)
	}
	v, err := known.verifier(r)
	if err != nil {
		return nil, err
	}
	unreachable := func(err error) error {
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		return fmt.Errorf("%s is %w: %w", r.Address(), ErrUnreachable, cmp.Or(context.Cause(ctx), err))
	}
	var conn net.Conn
	switch {
	case via != nil:
		conn, err = via.DialContext(ctx, "tcp", r.Address())
	case r.ProxyCommand != "":
		conn, err = proxy(r.ProxyCommand)
	default:
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", r.Address()) //nolint:forbidigo // SSH follows the user's SSH configuration, not HTTPS_PROXY
	}
	if err != nil {
		return nil, unreachable(err)
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	session, channels, requests, err := ssh.NewClientConn(conn, r.Address(), &ssh.ClientConfig{
		User: r.User, Auth: methods, HostKeyCallback: v.check, HostKeyAlgorithms: v.algorithms(),
	})
	if !keep() {
		return nil, unreachable(err)
	}
	_, unknown := errors.AsType[*UnknownKey](err)
	_, mismatched := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	switch {
	case err == nil:
		return ssh.NewClient(session, channels, requests), nil
	case unknown || mismatched || errors.Is(err, ErrChangedKey):
		return nil, errors.Unwrap(err) // less the library's "handshake failed"
	case strings.Contains(err.Error(), "unable to authenticate") || strings.Contains(err.Error(), "authentication failures"):
		// The library has no type for these.
		return nil, fmt.Errorf("%s refused the login as %s (tried %s); check the user, or set the host's identity_file, key or password",
			r.Address(), r.User, cmp.Or(strings.Join(keys.tried, "; "), "nothing: there is no key"))
	}
	return nil, unreachable(err)
}

// proxied is a connection made by a ProxyCommand.
type proxied struct {
	net.Conn
	stop context.CancelFunc
}

func (p proxied) Close() error {
	p.stop()
	return p.Conn.Close()
}

func proxy(command string) (net.Conn, error) {
	conn, theirs, err := planedial.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	ctx, stop := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", "exec "+command)
	cmd.Stdin, cmd.Stdout = theirs, theirs
	p := proxied{conn, stop}
	if err := cmd.Start(); err != nil {
		p.Close()
		return nil, err
	}
	go func() { _ = cmd.Wait() }() // its end shows as the end of the connection
	return p, nil
}
