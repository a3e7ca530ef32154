package shell

import (
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/proto/chunk"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox"
)

// Shell runs one process in an agent's sandbox.
func (s *service) Shell(stream squadv1.ShellService_ShellServer) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	out := &sender{stream: stream}
	defer out.close()
	process, err := describe(first.GetStart(), out)
	if err != nil {
		return err
	}
	name, err := s.Agents.Resolve(first.GetStart().GetAgent())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	if err := s.ready(ctx, name, out); err != nil {
		return sandboxes.Classify(err)
	}
	s.Watcher.BeforeOperator(ctx, name)
	session, err := s.Boxes.Box(name).Start(ctx, process)
	if err != nil {
		return sandboxes.Classify(err)
	}
	go func() {
		if err := forward(stream, session); err != nil {
			cancel(err)
		}
	}()
	status, dir, err := session.Wait()
	if err != nil && ctx.Err() == nil {
		return fault.Unavailable.New("%w", err)
	}
	s.finished(ctx, name, err)
	if err != nil {
		return sandboxes.Classify(err)
	}
	exit := &squadv1.ShellExit{Status: int32(status), Dir: text.Valid(dir)}
	return out.send(&squadv1.ShellResponse{Output: &squadv1.ShellResponse_Exit{Exit: exit}})
}

func describe(start *squadv1.ShellStart, out *sender) (sandbox.Process, error) {
	switch {
	case start == nil:
		return sandbox.Process{}, fault.Invalid.New("the first request of a shell must be its start")
	case len(start.GetArgv()) > 0 && start.GetLine() != "":
		return sandbox.Process{}, fault.Invalid.New("a shell runs either argv or a line; leave one out")
	case strings.ContainsRune(strings.Join(start.GetArgv(), "")+start.GetLine()+start.GetDir()+start.GetTerm(), 0):
		return sandbox.Process{}, fault.Invalid.New("a command cannot hold a NUL byte; send such data as standard input")
	}
	p := sandbox.Process{
		Argv: start.GetArgv(), Line: start.GetLine(), Dir: start.GetDir(), Term: start.GetTerm(),
		Stdout: chunk.Writer(func(data []byte) error {
			return out.send(&squadv1.ShellResponse{Output: &squadv1.ShellResponse_Stdout{Stdout: data}})
		}),
		Stderr: chunk.Writer(func(data []byte) error {
			return out.send(&squadv1.ShellResponse{Output: &squadv1.ShellResponse_Stderr{Stderr: data}})
		}),
	}
	if start.GetTerminal() != nil {
		p.Terminal = new(size(start.GetTerminal()))
	}
	return p, nil
}

func size(t *squadv1.TerminalSize) sandbox.Size {
	return sandbox.Size{Rows: uint16(min(t.GetRows(), math.MaxUint16)), Cols: uint16(min(t.GetColumns(), math.MaxUint16))}
}

// ready starts the sandbox, and shows how that goes.
func (s *service) ready(ctx context.Context, name string, out *sender) error {
	lines, stop := s.Boxes.Follow(name)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- s.Boxes.Box(name).Ready(ctx) }()
	show := func(line string) {
		// If the client has left, ctx ends the wait.
		_ = out.send(&squadv1.ShellResponse{Output: &squadv1.ShellResponse_Progress{Progress: line}})
	}
	for {
		select {
		case line := <-lines:
			show(line)
		case err := <-done:
			for range len(lines) {
				show(<-lines)
			}
			return err
		}
	}
}

// forward passes on the client's input. The process may end, or close its input, at any moment:
// Wait reports what matters of that.
func forward(stream squadv1.ShellService_ShellServer, session *sandbox.Session) error {
	for {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			_ = session.CloseStdin()
			return nil
		}
		if err != nil {
			return err
		}
		switch input := req.GetInput().(type) {
		case *squadv1.ShellRequest_Stdin:
			_, _ = session.Write(input.Stdin)
		case *squadv1.ShellRequest_Resize:
			_ = session.Resize(size(input.Resize))
		case *squadv1.ShellRequest_Start:
			return fault.Invalid.New("a shell starts once; open another stream for another process")
		}
	}
}

// sender lets several goroutines send on a stream, and none after its handler has returned.
type sender struct {
	mu     sync.Mutex
	stream squadv1.ShellService_ShellServer
	closed atomic.Bool
}

func (s *sender) send(resp *squadv1.ShellResponse) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return io.ErrClosedPipe
	}
	return s.stream.Send(resp)
}

func (s *sender) close() { s.closed.Store(true) }
