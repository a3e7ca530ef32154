//go:build linux

package guest

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// shellsAhead is two, since a shell can take longer to start than a quick step takes.
const shellsAhead = 2

// shells starts shells in the workspace ahead of their commands, since starting one is most of
// what a short command costs.
type shells struct {
	procs *processes

	mu    sync.Mutex
	ready []*commandShell
}

// commandShell is a shell with no input, and one pipe for all its output.
type commandShell struct {
	shell
	out    *os.File
	exited chan int
}

func (ss *shells) start(dir string) (*commandShell, error) {
	out, child, err := pipe(readEnd)
	if err != nil {
		return nil, err
	}
	defer unix.Close(child)
	s := &commandShell{out: out, exited: make(chan int, 1)}
	s.shell, err = ss.procs.startShell(launch{
		dir: dir, stdio: [3]int{ss.procs.null, child, child},
		onExit: func(status int) { linger(out); s.exited <- status },
	}, nil)
	if err != nil {
		_ = out.Close()
	}
	return s, err
}

func (s *commandShell) discard() {
	s.shell.discard()
	_ = s.out.Close()
}

// run runs a script in a shell of its own.
func (ss *shells) run(script, dir string) (*commandShell, error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for dir == "" && len(ss.ready) > 0 {
		s := ss.ready[0]
		if ss.ready = ss.ready[1:]; s.answers() && s.run(script) == nil {
			return s, nil
		}
		s.discard()
	}
	s, err := ss.start(dir)
	if err != nil {
		return nil, err
	}
	if err = s.run(script); err != nil {
		s.discard()
	}
	return s, err
}

// prepare starts those that are missing, unless bash would read a start-up file that the agent may yet change.
func (ss *shells) prepare() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for len(ss.ready) < shellsAhead && os.Getenv("BASH_ENV") == "" {
		s, err := ss.start("")
		if err != nil {
			return // the next command tries again, and says why
		}
		ss.ready = append(ss.ready, s)
	}
}

// dismiss returns once the shells that wait are gone.
func (ss *shells) dismiss() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, s := range ss.ready {
		s.discard()
	}
	ss.ready = nil
}
