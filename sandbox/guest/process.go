//go:build linux

package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/squadplane/squad/sandbox/link"
)

// processes starts children and reaps everything that dies in the container. Nothing else in
// the guest may wait for a child.
type processes struct {
	bash    string
	env     []string
	null    int
	spawned chan struct{}

	mu       sync.Mutex
	lastMark uint64
	onExit   map[int]func(status int)
}

func newProcesses(bash string) (*processes, error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	// Without SHELL, bash looks the user up each time it starts.
	if err := os.Setenv("SHELL", bash); err != nil {
		return nil, err
	}
	p := &processes{
		bash: bash, env: os.Environ(), null: null, spawned: make(chan struct{}, 1),
		lastMark: firstMark, onExit: map[int]func(int){},
	}
	go p.reap()
	return p, nil
}

func (p *processes) reap() {
	for {
		var ws unix.WaitStatus
		pid, err := unix.Wait4(-1, &ws, 0, nil)
		if errors.Is(err, unix.ECHILD) {
			<-p.spawned
		}
		if err != nil {
			continue
		}
		status := ws.ExitStatus()
		if ws.Signaled() {
			status = 128 + int(ws.Signal())
		}
		p.mu.Lock()
		exited := p.onExit[pid]
		delete(p.onExit, pid)
		p.mu.Unlock()
		if exited != nil {
			exited(status)
		}
	}
}

// launch describes a child.
type launch struct {
	argv     []string
	dir      string
	env      []string // overrides
	stdio    [3]int
	more     []int // descriptors 3 and up
	terminal bool
	onExit   func(status int) // must not block
}

func workDir(dir string) string {
	if path.IsAbs(dir) {
		return dir
	}
	return path.Join(link.Workspace, dir)
}

// start runs a child in a session of its own.
func (p *processes) start(l launch) (tree, error) {
	var fds []uintptr
	for _, fd := range append(l.stdio[:], l.more...) {
		fds = append(fds, uintptr(fd))
	}
	program, argv := l.argv[0], l.argv
	if !strings.Contains(program, "/") {
		var err error
		if program, err = exec.LookPath(program); err != nil {
			return tree{}, fmt.Errorf("%s: %w", argv[0], errNoProgram)
		}
	}
	dir := workDir(l.dir)
	t, err := p.fork(program, argv, l.onExit, &syscall.ProcAttr{
		Dir: dir, Env: override(p.env, append(l.env, "PWD="+dir)), Files: fds,
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: l.terminal},
	})
	if err == nil {
		return t, nil
	}
	// The error does not say which step of starting failed.
	if dirErr := unix.Access(dir+"/.", unix.X_OK); dirErr != nil {
		return t, fmt.Errorf("cannot start in %s: %w", dir, dirErr)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = errNoProgram
	case errors.Is(err, unix.EAGAIN):
		err = errors.New("the sandbox is at its process limit")
	}
	return t, fmt.Errorf("%s: %w", argv[0], err)
}

func (p *processes) fork(program string, argv []string, onExit func(int), attr *syscall.ProcAttr) (tree, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastMark += markStep
	if err := setMark(p.lastMark); err != nil {
		return tree{}, err
	}
	pid, err := syscall.ForkExec(program, argv, attr)
	if err != nil {
		return tree{}, err
	}
	p.onExit[pid] = onExit
	select {
	case p.spawned <- struct{}{}:
	default:
	}
	return tree{leader: pid, mark: p.lastMark}, nil
}

func override(env, with []string) []string {
	env = slices.Clone(env)
	for _, entry := range with {
		name := entry[:strings.IndexByte(entry, '=')+1]
		env = append(slices.DeleteFunc(env, func(e string) bool { return strings.HasPrefix(e, name) }), entry)
	}
	return env
}

var errNoProgram = errors.New("command not found")

// refusal is what a shell would say, and exit with, for a child that could not start.
func refusal(err error) (message []byte, status int) {
	status = 126
	if errors.Is(err, errNoProgram) {
		status = 127
	}
	return fmt.Appendf(nil, "squad: %v\n", err), status
}
