// Command squadd is the plane: the daemon that keeps agents' state and runs their turns.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/squadplane/squad/plane"
	"github.com/squadplane/squad/proto/dial"
	"github.com/squadplane/squad/proto/show"
)

// main reads its flags with the standard library. urfave/cli calls methods by name, for its help
// templates, which makes the linker keep every method of every type, and the plane much larger.
func main() {
	actAsGuest()
	flag.Usage = func() {
		fmt.Fprint(flag.CommandLine.Output(), "squadd runs squad's plane in the foreground.\n\nUsage: squadd [--state DIR] [--held]\n\n")
		flag.PrintDefaults()
	}
	state := flag.String("state", "", "keep state in `DIR` (default $SQUAD_STATE, else ~/.squad)")
	held := flag.Bool("held", false, "run no turn, schedule or channel, even after a restart, until squad release")
	version := flag.Bool("version", false, "print the version")
	if flag.Parse(); *version {
		fmt.Println("squadd version", show.Version())
	} else if err := start(*state, *held); err != nil {
		fmt.Fprintln(os.Stderr, "squadd:", err)
		os.Exit(1)
	}
}

func start(state string, held bool) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("%q is not a flag, and squadd takes no arguments; commands go to `squad`", flag.Arg(0))
	}
	dir, err := dial.StateDir(state)
	if err != nil {
		return err
	}
	// The guests are installed beside the real file, not beside a link to it.
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt, syscall.SIGHUP)
	defer stop()
	// A second signal ends it at once.
	context.AfterFunc(ctx, stop)
	return plane.Run(ctx, dir, filepath.Dir(self), held)
}
