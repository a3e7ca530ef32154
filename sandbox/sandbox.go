// Package sandbox gives each agent a box to work in: a container with no network that is
// started on demand, reached over one link, and stopped when idle. A Runtime makes the boxes;
// everything else here is the same whatever runs them.
package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/squadplane/squad/sandbox/link"
)

// Paths inside every sandbox.
const (
	Home      = link.Home
	Workspace = link.Workspace
)

var (
	// ErrUnavailable means that the container engine is not answering.
	ErrUnavailable = errors.New("sandboxes are unavailable")
	// ErrUnknownCall means that the sandbox has no record of a command: it may or may not have run.
	ErrUnknownCall = errors.New("the sandbox has no record of that command")
	// ErrClosed means that the Manager was closed.
	ErrClosed = errors.New("sandboxes are shutting down")
)

// Options connects a Manager to its owner. Every function is needed. All may be called from
// several goroutines at once, and none but Egress may block for long.
type Options struct {
	// Spec is asked before every command, so it must be cheap.
	Spec func(agent string) Spec
	// Awake reports that a sandbox started or stopped.
	Awake func(agent string, awake bool)
	// Progress receives the lines of an image being pulled or built.
	Progress func(agent, line string)
	// Problem receives failures of background work. The agent is empty for the engine's own.
	Problem func(agent string, err error)
	// Egress serves one connection made to the sandbox's proxy port, which is closed when it
	// returns. The connection has CloseWrite and Reset methods.
	Egress func(agent string, conn net.Conn)
}

// Instance is a box that exists in a Runtime.
type Instance struct {
	Agent   string
	Running bool
}

// Runtime makes boxes and opens one stream to each. It sees only its own plane's.
type Runtime interface {
	// Check says what is wrong with the engine, and the fix.
	Check(ctx context.Context) error
	// Watch calls listed with every box, then started for each that starts, until ctx ends or
	// the engine goes away.
	Watch(ctx context.Context, listed func([]Instance), started func(agent string)) error
	// Open returns a stream to the guest of a running box that matches spec, making, replacing
	// or starting the box as needed. Its volumes are always kept.
	Open(ctx context.Context, agent string, spec Spec, progress func(line string)) (io.ReadWriteCloser, error)
	// Attach returns a stream to the guest of the box as it is, or nil if it is not running.
	// current reports whether the box matches spec.
	Attach(ctx context.Context, agent string, spec Spec) (stream io.ReadWriteCloser, current bool, err error)
	// Stop ends everything that runs in a box.
	Stop(ctx context.Context, agent string) error
	// Remove deletes a box and, with purge, its volumes.
	Remove(ctx context.Context, agent string, purge bool) error
	// ReadHome gives read a tar archive of a box's volumes, with the one top-level folder HomeName.
	// A box that runs is frozen meanwhile. If there are no volumes, read is not called.
	ReadHome(ctx context.Context, agent string, read func(tar io.Reader) error) error
	// WriteHome unpacks such an archive into a box's volumes, making them if need be.
	WriteHome(ctx context.Context, agent string, tar io.Reader) error
	// Confine runs a process as Manager.Confine says. Watch never reports these throw-away boxes, and
	// removes those that an earlier Runtime left behind.
	Confine(ctx context.Context, agent string, spec Spec, proc Confined) (Exit, error)
}

// Command is a bash script run on an agent's behalf.
type Command struct {
	ID      string // a command is run at most once under an ID; empty picks a random one
	Script  string
	Dir     string        // relative to Workspace, which is the default
	Timeout time.Duration // zero is no limit
}

// Exit is how a Command ended.
type Exit struct {
	Status   int // 128 + the signal if it was killed
	TimedOut bool
	Output   []byte // stdout and stderr; past 8 MiB, the head and the tail around a marker line
	Dropped  int64  // bytes left out of Output
}

// Size is a terminal's size in cells.
type Size struct{ Rows, Cols uint16 }

// Process is a program run for the operator: Argv, or the bash Line, or with neither a shell.
type Process struct {
	Argv           []string
	Line           string
	Dir            string // relative to Workspace, which is the default
	Terminal       *Size  // run on a PTY, whose output all goes to Stdout
	Term           string // the TERM variable
	Stdout, Stderr io.Writer
}
