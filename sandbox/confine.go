package sandbox

import (
	"context"
	"io"
	"time"
)

// Access is what a confined process may do with its agent's workspace.
type Access int

// The kinds of Access.
const (
	NoWorkspace Access = iota
	ReadWorkspace
	WriteWorkspace
)

// Scratch is where spilled results are kept. A confined process has an empty folder of its own there.
const Scratch = Home + "/.scratch"

// Confined is one process in a throw-away box made from an agent's image. It has no network and no
// link, cannot start a process or a thread, and can write only to /tmp, Scratch and, if Access
// says so, the workspace.
type Confined struct {
	Argv []string
	// Access other than NoWorkspace needs the agent's own box to have started once.
	Access Access
	Stdin  io.Reader // may be nil
	// Timeout runs from the start of the process, not from the making of its image.
	Timeout time.Duration
	// Progress receives the lines of the image being pulled or built.
	Progress func(line string)
}

// Confine runs a process with the image and limits of spec. If ctx ends the process is killed, and its
// output so far comes with the error. Its box is gone when Confine returns.
func (m *Manager) Confine(ctx context.Context, agent string, spec Spec, proc Confined) (Exit, error) {
	if err := spec.Validate(); err != nil {
		return Exit{}, err
	}
	return m.rt.Confine(ctx, agent, spec, proc)
}
