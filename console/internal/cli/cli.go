// Package cli is the squad command line. Each family of commands has a file, and a line in commands.
package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/proto/dial"
)

// commands returns the tree of commands, in the order of the help.
func commands() *command {
	root := &command{summary: "Always-on AI agents on a machine you own", run: runStatus, offline: true, sub: []*command{
		newCommand(),
		lsCommand(),
		wakeCommand(),
		chatCommand(),
		stopCommand(),
		doCommand(),
		logsCommand(),
		transcriptCommand(),
		approvalsCommand(),
		approveCommand(),
		denyCommand(),
		shCommand(),
		cpCommand(),
		pullCommand(),
		serveCommand(),
		mcpCommand(),
		hostsCommand(),
		connectCommand(),
		updateCommand(),
		releaseCommand(),
		spendCommand(),
		doctorCommand(),
		backupCommand(),
		restoreCommand(),
		rmCommand(),
		keyCommand(),
		configCommand(),
		completionCommand(),
		helpCommand(),
	}}
	root.flags = []cli.Flag{toggle("version", "print the version")}
	root.prepare("squad")
	return root
}

// unlimited is the value of most for a command that takes free text.
const unlimited = -1

// command is one row of the table that parsing, help and completion all read.
type command struct {
	name, args, summary, detail string
	flags                       []cli.Flag
	// least and most bound the number of arguments.
	least, most int
	sub         []*command
	run         func(*session) error
	// offline skips the ssh login to the plane's server that otherwise comes before run.
	offline bool
	// complete lists what could follow the session's arguments.
	complete func(*session) []string
	// path is the command as typed, such as "squad key set".
	path string
}

// prepare sets the path and adds the common flags, in c and its subcommands.
func (c *command) prepare(path string) {
	c.path = path
	c.flags = append(c.flags,
		option("state", "the plane's state `DIR` (default: $SQUAD_STATE, else ~/.squad)"),
		toggle("json", "print the API's messages, one per line"),
		toggle("help", "show this help"))
	for _, sub := range c.sub {
		sub.prepare(path + " " + sub.name)
	}
}

func (c *command) subNames() []string {
	return each(c.sub, func(sub *command) string { return sub.name })
}

func option(name, usage string) cli.Flag { return &cli.StringFlag{Name: name, Usage: usage} }

func toggle(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

// exit is an error with an exit status other than 1, or one that needs no message.
type exit struct {
	status int
	text   string
}

func (e *exit) Error() string { return e.text }

// misuse returns the usage error for a wrong call of c.
func (c *command) misuse(format string, args ...any) error {
	return &exit{status: 2, text: fmt.Sprintf(format, args...) + " (see " + strings.Replace(c.path, "squad", "squad help", 1) + ")"}
}

// Run carries out a command line, given without the program's name, and returns the exit status.
func Run(args []string) int {
	err := dispatch(commands(), args)
	if err == nil {
		return 0
	}
	if text := sanitize.Line(err.Error()); text != "" {
		fmt.Fprintln(os.Stderr, "squad: "+text)
	}
	if e, ok := errors.AsType[*exit](err); ok {
		return e.status
	}
	return 1
}

func dispatch(root *command, args []string) error {
	if len(args) > 0 && args[0] == completeWord {
		return printCompletions(root, args[1:])
	}
	if len(args) > 0 && args[0] == dial.ServerWord {
		root, args = serverCommands(), args[1:]
	}
	l, err := parse(root, args)
	switch {
	case err != nil:
		return err
	case l.help:
		printHelp(l.command)
		return nil
	}
	if err := l.check(); err != nil {
		return err
	}
	return l.invoke(func(s *session) error {
		if !s.command.offline {
			if err := s.login(); err != nil {
				return err
			}
		}
		return s.command.run(s)
	})
}

// invoke reads the line's flags and calls run with a session for it. It does without cli.App: that calls
// methods by name for its help templates, so the linker would keep every method of every type, and a
// larger program is slower to start.
func (l *line) invoke(run func(*session) error) error {
	set := flag.NewFlagSet(l.command.path, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	for _, f := range l.command.flags {
		_ = f.Apply(set) // It fails only for a value from the environment, which no flag takes.
	}
	if err := set.Parse(l.flags); err != nil {
		return l.command.misuse("%v", err)
	}
	s, err := newSession(l, cli.NewContext(nil, set, nil))
	if err != nil {
		return err
	}
	return s.finish(run(s))
}
