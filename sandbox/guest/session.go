//go:build linux

package guest

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/squadplane/squad/sandbox/link"
)

// sessions keeps the operator's processes, which last only as long as their link.
type sessions struct {
	procs *processes
	mu    sync.Mutex
	byID  map[string]*session
}

type session struct {
	tree     tree
	terminal bool
	stdin    *os.File
	outputs  map[link.Kind]*os.File
	dirFile  *os.File
	exited   chan int
}

func (ss *sessions) find(id string) *session {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.byID[id]
}

func (ss *sessions) kill(id string) (found bool) {
	s := ss.find(id)
	if s != nil {
		s.tree.kill()
	}
	return s != nil
}

func (ss *sessions) resize(req link.Request) {
	if s := ss.find(req.ID); s != nil && s.terminal {
		_ = setSize(s.stdin, req.Rows, req.Cols) // fails only once it has ended
	}
}

// serve runs a session on a stream. Failed writes need no handling: either the link is gone,
// which ends ctx, or the plane has sent a kill.
func (ss *sessions) serve(ctx context.Context, conn *link.Conn, req link.Request) {
	s := &session{terminal: req.Terminal, outputs: map[link.Kind]*os.File{}, exited: make(chan int, 1)}
	err := s.start(ss.procs, req)
	defer s.stdin.Close()
	defer s.dirFile.Close()
	ss.mu.Lock()
	ss.byID[req.ID] = s
	ss.mu.Unlock()
	defer func() {
		ss.mu.Lock()
		defer ss.mu.Unlock()
		delete(ss.byID, req.ID)
	}()
	_ = link.WriteResult(conn, link.Result{})
	if err != nil {
		for _, f := range s.outputs {
			_ = f.Close()
		}
		message, status := refusal(err)
		kind := link.Stderr
		if s.terminal {
			kind, message = link.Stdout, append(message[:len(message)-1], "\r\n"...)
		}
		_ = link.WritePiece(conn, link.Piece{Kind: kind, Data: message[:min(len(message), link.Chunk)]})
		_ = link.WriteResult(conn, link.Result{Status: status, Dir: s.lastDir(req)})
		return
	}
	defer context.AfterFunc(ctx, s.tree.kill)()
	go s.feed(conn)

	var drains sync.WaitGroup
	for kind, f := range s.outputs {
		drains.Go(func() {
			stillOpen := drain(f, func(p []byte) { _ = link.WritePiece(conn, link.Piece{Kind: kind, Data: p}) })
			if !s.terminal {
				release(f, stillOpen)
			}
		})
	}
	drains.Wait()
	status := <-s.exited
	_ = link.WriteResult(conn, link.Result{Status: status, Dir: s.lastDir(req)})
}

func (s *session) start(procs *processes, req link.Request) error {
	l := launch{argv: req.Argv, dir: req.Dir, terminal: s.terminal}
	l.onExit = func(status int) {
		for _, f := range s.outputs {
			linger(f)
		}
		s.exited <- status
	}
	if len(l.argv) == 0 && req.Script == "" {
		l.argv = []string{"bash"}
	}
	if req.Term != "" {
		l.env = []string{"TERM=" + req.Term}
	}
	var errs [3]error
	if s.terminal {
		var child int
		s.stdin, child, errs[0] = openTerminal(req.Rows, req.Cols)
		defer unix.Close(child)
		s.outputs[link.Stdout], l.stdio = s.stdin, [3]int{child, child, child}
	} else {
		s.stdin, l.stdio[0], errs[0] = pipe(writeEnd)
		s.outputs[link.Stdout], l.stdio[1], errs[1] = pipe(readEnd)
		s.outputs[link.Stderr], l.stdio[2], errs[2] = pipe(readEnd)
		for _, child := range l.stdio {
			defer unix.Close(child)
		}
	}
	err := errors.Join(errs[:]...)
	switch {
	case err != nil:
	case len(l.argv) > 0:
		s.tree, err = procs.start(l)
	default:
		err = s.startScript(procs, l, req.Script)
	}
	return err
}

func (s *session) startScript(procs *processes, l launch, script string) (err error) {
	if s.dirFile, err = memoryFile(); err != nil {
		return err
	}
	bash, err := procs.startShell(l, s.dirFile)
	if err != nil {
		return err
	}
	s.tree = bash.tree
	return bash.run(script)
}

func (s *session) feed(conn io.Reader) {
	if _, err := io.Copy(s.stdin, conn); err != nil {
		_, _ = io.Copy(io.Discard, conn) // the process wants no more; the sender must not block
		return
	}
	if s.terminal {
		const endOfFile = 4 // ^D
		_, _ = s.stdin.Write([]byte{endOfFile})
	} else {
		_ = s.stdin.Close()
	}
}

// lastDir is where a line ended, or where it began if it could not say.
func (s *session) lastDir(req link.Request) string {
	if s.dirFile != nil {
		buf := make([]byte, 2*unix.PathMax)
		n, _ := s.dirFile.ReadAt(buf, 0)
		if dir, _, ok := strings.Cut(string(buf[:n]), "\x00"); ok && dir != "" {
			return dir
		}
	}
	return workDir(req.Dir)
}
