// Package dial finds a plane, on this machine or through ssh, and connects to it.
package dial

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/squadplane/squad/proto/statedir"
)

// SocketName is the control socket's name in the state directory.
const SocketName = "squad.sock"

// StateDir returns the absolute state directory: flag if it is set, else $SQUAD_STATE, else ~/.squad.
func StateDir(flag string) (string, error) {
	for _, dir := range []string{flag, os.Getenv("SQUAD_STATE")} {
		if dir != "" {
			return filepath.Abs(dir)
		}
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; name the state directory with --state or SQUAD_STATE", err)
	}
	return filepath.Join(home, ".squad"), nil
}

// Socket returns the path of the control socket in a state directory.
func Socket(stateDir string) (string, error) {
	path := filepath.Join(stateDir, SocketName)
	return path, fits(path)
}

// TrialSocket is where a plane listens instead while an update can still be rolled back.
func TrialSocket(stateDir string) string { return filepath.Join(stateDir, "trial.sock") }

func fits(path string) error {
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return fmt.Errorf("%s is %d bytes long, and the path of a unix socket can have %d; use a shorter state directory, or a symlink to this one", path, len(path), limit)
	}
	return nil
}

// Down is the error for a plane whose machine was reached, and which is not running.
type Down struct{ Why string }

func (d *Down) Error() string { return d.Why }

// Route is the way to a plane.
type Route struct {
	// Server is nil for a plane on this machine.
	Server *Server
	// Dial opens a connection, or names the cause and its fix.
	Dial func(context.Context) (net.Conn, error)
}

// Find returns the way to the plane of stateDir: its socket, or the server that it remembers.
func Find(stateDir string) (Route, error) {
	server, err := Remembered(stateDir)
	if server != nil {
		return Route{server, (&relayDialer{server: server}).dial}, nil
	}
	if err == nil {
		_, err = Socket(stateDir)
	}
	return Here(stateDir), err
}

// Here returns the way to the socket in stateDir, whatever it remembers.
func Here(stateDir string) Route {
	return Route{Dial: func(ctx context.Context) (net.Conn, error) { return local(ctx, stateDir) }}
}

// Trial returns the way to the TrialSocket of stateDir.
func Trial(stateDir string) Route {
	return Route{Dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", TrialSocket(stateDir))
	}}
}

func local(ctx context.Context, stateDir string) (net.Conn, error) {
	path, err := Socket(stateDir)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%s belongs to another user; run squad as the user who runs squadd", path)
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("cannot reach the plane: %w", err)
	case statedir.OnTrial(stateDir):
		return nil, &Down{"the plane in " + stateDir + " is being updated; if that was cut short, squad connect rolls it back"}
	}
	return nil, &Down{"no plane is running in " + stateDir + "; start one with: squad connect, or in the foreground with: squadd --state " + stateDir}
}

// Plane returns a connection to the plane of stateDir.
func Plane(stateDir string) (*grpc.ClientConn, error) {
	route, err := Find(stateDir)
	if err != nil {
		return nil, err
	}
	return route.Connect()
}

// localWindow is how many bytes a plane on this machine may send ahead of their reader.
const localWindow = 1 << 20

// Connect returns a connection that is made on first use, and again soon after it breaks.
func (r Route) Connect() (*grpc.ClientConn, error) {
	params := grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: time.Second},
		MinConnectTimeout: 10 * time.Second,
	}
	options := []grpc.DialOption{
		// The socket's file mode, or ssh, is the authentication.
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return r.Dial(ctx) }),
	}
	if r.Server != nil {
		params.MinConnectTimeout = 30 * time.Second
	} else {
		// gRPC would otherwise size its windows by sending pings, which a local socket has no need of.
		options = append(options, grpc.WithStaticStreamWindowSize(localWindow), grpc.WithStaticConnWindowSize(localWindow))
	}
	return grpc.NewClient("passthrough:///squad", append(options, grpc.WithConnectParams(params))...)
}
