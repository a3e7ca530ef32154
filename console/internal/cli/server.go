package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/install/release"
	"github.com/squadplane/squad/console/internal/install/service"
	"github.com/squadplane/squad/console/internal/install/update"
	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/proto/dial"
)

// serverCommands are what squad runs on a server, through the squad there. The two may be of different
// releases, so these names and flags must never change.
func serverCommands() *command {
	root := &command{sub: []*command{
		{name: "relay", offline: true, run: func(s *session) error {
			return dial.Relay(s.ctx, s.plane.StateDir, os.Stdin, os.Stdout)
		}},
		{name: "settle", offline: true, flags: []cli.Flag{serviceFlag()}, run: func(s *session) error {
			kind, err := service.ParseKind(s.flag.String("service"))
			if err != nil {
				return err
			}
			return settle(s, service.Renew, kind)
		}},
		{name: "update", offline: true, flags: []cli.Flag{forceFlag()}, run: func(s *session) error {
			return updating(s, func(ctx context.Context, u *update.Update) error { return u.Plane(ctx, os.Stdin) })
		}},
	}}
	root.prepare("squad " + dial.ServerWord)
	return root
}

// onServer runs one of serverCommands, and passes on what it says.
func onServer(s *session, server *dial.Server, stdin io.Reader, args ...string) error {
	cmd := server.Squad(s.ctx, args...)
	cmd.Stdin, cmd.Stderr = stdin, &cleaned{out: s.err}
	err := cmd.Run()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && failed.ExitCode() == 1 {
		return &exit{status: 1} // it has said why
	} else if err != nil {
		return fmt.Errorf("lost squad on %s (%w); what it had begun goes on, and `squad` shows how it ended", server.Host, err)
	}
	return nil
}

// cleaned writes another machine's text to the terminal.
type cleaned struct {
	out     *output
	cleaner sanitize.Cleaner
}

func (c *cleaned) Write(p []byte) (int, error) {
	c.out.print(c.cleaner.Add(string(p)))
	return len(p), nil
}

// updating runs fn so that ^C rolls the update back, while a lost terminal or ssh connection does not interrupt it.
func updating(s *session, fn func(context.Context, *update.Update) error) error {
	own, err := release.OwnDir()
	if err != nil {
		return err
	}
	// signal.Ignore would be inherited by the plane.
	unheeded := make(chan os.Signal, 1)
	signal.Notify(unheeded, syscall.SIGHUP, syscall.SIGPIPE)
	defer signal.Stop(unheeded)
	ctx, stop := signal.NotifyContext(s.ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	return fn(ctx, &update.Update{Dir: s.plane.StateDir, Own: own, Force: s.flag.Bool("force"), Say: s.say})
}

// settle makes sure that a plane runs on this machine, as one of package service's kinds.
func settle(s *session, how func(ctx context.Context, dir, bin string, kind service.Kind, say func(string)) error, kind service.Kind) error {
	return updating(s, func(ctx context.Context, u *update.Update) error {
		if err := u.Recover(ctx); err != nil {
			return err
		}
		return how(ctx, u.Dir, u.Own, kind, u.Say)
	})
}
