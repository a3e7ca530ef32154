package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gdamore/tcell/v2"

	"github.com/squadplane/squad/console/internal/install/release"
	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/console/internal/tty"
	"github.com/squadplane/squad/console/internal/tui"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// runStatus is squad with no command. Given a terminal and a plane it opens the console; otherwise it
// prints where the state is, and what is in it.
func runStatus(s *session) error {
	if s.flag.Bool("version") {
		s.out.print("squad " + show.Version() + "\n")
		return nil
	}
	if err := s.login(); err != nil {
		return printDirectory(s, err)
	}
	if !s.json && tty.Is(os.Stdin, os.Stdout) {
		if up, err := offerPlane(s); !up {
			return err
		}
		if os.Getenv("TERM") != "dumb" {
			return runConsole(s)
		}
	}
	status, err := s.plane.GetStatus(s.ctx, &pb.GetStatusRequest{})
	if err != nil {
		if down := s.plane.Probe(); down != nil {
			return printDirectory(s, down)
		}
		return err
	}
	agents, err := s.plane.Agents(s.ctx)
	if err != nil {
		return err
	}
	if s.json {
		s.out.message(status)
		messages(s.out, agents)
		return nil
	}
	s.out.table([][]string{
		{"state", s.place(status.GetStateDir())},
		{"plane", fmt.Sprintf("squadd %s, pid %d, up %s", status.GetVersion(), status.GetPid(), show.Duration(time.Since(status.GetStarted().AsTime())))},
	})
	for _, problem := range status.GetProblems() {
		s.out.print(s.out.Failure(problem))
	}
	if skew := release.Skew(show.Version(), status.GetVersion()); skew != "" {
		s.out.print(s.out.Note(skew))
	}
	if len(agents) == 0 {
		s.out.print("\n" + noAgents + "\n")
		return nil
	}
	s.out.print("\n")
	printAgents(s, agents)
	s.out.print("\nTalk to one with squad chat NAME, or see squad help.\n")
	return nil
}

func runConsole(s *session) error {
	screen, err := tcell.NewScreen()
	if err != nil {
		return fmt.Errorf("the console cannot drive a terminal whose TERM is %q (%w); try TERM=xterm-256color, or squad chat", os.Getenv("TERM"), err)
	}
	ctx, stop := signal.NotifyContext(s.ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	// A second signal has its usual effect.
	context.AfterFunc(ctx, stop)
	return tui.Run(ctx, s.plane, screen)
}

// printDirectory lists the state's files without opening any, because only squadd may open the store.
func printDirectory(s *session, down error) error {
	dir := s.plane.StateDir
	if s.json {
		s.out.message(&pb.GetStatusResponse{StateDir: dir, Problems: []string{down.Error()}})
		return nil
	}
	if server := s.plane.Route.Server; server != nil {
		s.out.table([][]string{{"state", s.place(server.State)}})
		s.out.print("\n" + sanitize.Line(down.Error()) + "\n")
		return nil
	}
	files, err := os.ReadDir(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		dir += " (not made yet)"
	case err != nil:
		dir += " (" + err.Error() + ")"
	case len(files) == 0:
		dir += " (empty)"
	}
	rows := [][]string{{"state", dir}}
	for _, file := range files {
		switch info, err := file.Info(); {
		case file.IsDir():
			rows = append(rows, []string{"", file.Name() + "/"})
		case err == nil && info.Mode().IsRegular():
			rows = append(rows, []string{"", fmt.Sprintf("%s (%s bytes)", file.Name(), show.Count(info.Size()))})
		default:
			rows = append(rows, []string{"", file.Name()})
		}
	}
	s.out.table(rows)
	s.out.print("\n" + sanitize.Line(down.Error()) + "\n")
	return nil
}
