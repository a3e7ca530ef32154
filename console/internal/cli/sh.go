package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/squadplane/squad/console/internal/tty"
	"github.com/squadplane/squad/proto/chunk"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func shCommand() *command {
	return &command{
		name: "sh", args: "[NAME] [-- ARGV…]", summary: "Open a shell, or run a command, in an agent's sandbox", most: unlimited, run: runSh, complete: first(agentNames),
		detail: `It runs as the agent, in its workspace, and the agent is not told.
The exit status is the command's. ARGV is not read by a shell: use bash -c for that.`,
	}
}

func runSh(s *session) error {
	names, argv := s.args[:len(s.args)-s.literal], s.args[len(s.args)-s.literal:]
	if len(names) > 1 {
		return s.command.misuse("put -- before the command, as in squad sh NAME -- ls -l")
	}
	start := &pb.ShellStart{Agent: strings.Join(names, ""), Argv: argv}
	if tty.Is(os.Stdin, os.Stdout) && !s.json {
		start.Terminal, start.Term = terminalSize(), os.Getenv("TERM")
	}
	// Caught, so that the terminal is restored on the way out.
	ctx, stop := signal.NotifyContext(s.ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	stream, err := s.plane.Shell(ctx)
	if err != nil {
		return err
	}
	in := &shellInput{stream: stream}
	// Should a send fail, the receiving side has the reason.
	_ = in.send(&pb.ShellRequest{Input: &pb.ShellRequest_Start{Start: start}})
	mode := &rawMode{wanted: start.Terminal != nil}
	defer mode.leave()
	if err := mode.enter(); err != nil {
		return err
	}
	if mode.wanted {
		go in.forwardResizes(ctx)
	}
	go in.forwardStdin()
	err = showShell(s, stream, mode)
	if ctx.Err() != nil {
		return &exit{status: interrupted}
	}
	return err
}

func showShell(s *session, stream pb.ShellService_ShellClient, mode *rawMode) error {
	for s.out.failed == nil {
		r, err := stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("the shell ended without an exit status")
		case err != nil:
			return err
		case s.json:
			s.out.message(r)
		case r.GetProgress() != "":
			// Building an image can be long, and ^C should end the wait.
			mode.leave()
			s.err.print(s.err.Note(r.GetProgress()))
		default:
			if err := mode.enter(); err != nil {
				return err
			}
			s.out.print(string(r.GetStdout()))
			s.err.print(string(r.GetStderr()))
		}
		if end := r.GetExit(); end.GetStatus() != 0 {
			return &exit{status: int(end.GetStatus())}
		} else if end != nil {
			break
		}
	}
	return nil
}

// rawMode hands every key to the sandbox's terminal, when there is one.
type rawMode struct {
	wanted  bool
	restore func()
}

func (m *rawMode) enter() (err error) {
	if m.wanted && m.restore == nil {
		m.restore, err = tty.Raw()
	}
	return err
}

func (m *rawMode) leave() {
	if m.restore != nil {
		m.restore()
		m.restore = nil
	}
}

// shellInput is the sending side of the stream, shared by keys and resizes.
type shellInput struct {
	mu     sync.Mutex
	stream pb.ShellService_ShellClient
	closed bool
}

func (in *shellInput) send(req *pb.ShellRequest) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return io.EOF
	}
	return in.stream.Send(req)
}

func (in *shellInput) forwardStdin() {
	_, _ = io.Copy(chunk.Writer(func(data []byte) error {
		return in.send(&pb.ShellRequest{Input: &pb.ShellRequest_Stdin{Stdin: data}})
	}), os.Stdin)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	_ = in.stream.CloseSend()
}

func (in *shellInput) forwardResizes(ctx context.Context) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for {
		select {
		case <-ctx.Done():
			return
		case <-resized:
			_ = in.send(&pb.ShellRequest{Input: &pb.ShellRequest_Resize{Resize: terminalSize()}})
		}
	}
}

func terminalSize() *pb.TerminalSize {
	columns, rows := tty.Size(os.Stdout)
	if columns == 0 || rows == 0 {
		columns, rows = 80, 24
	}
	return &pb.TerminalSize{Columns: uint32(columns), Rows: uint32(rows)}
}
