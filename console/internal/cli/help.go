package cli

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
)

func helpCommand() *command {
	return &command{
		name: "help", args: "[COMMAND]", summary: "Show the commands, or how to use one", most: 2, offline: true,
		run: func(s *session) error {
			c, err := lookUp(s.args)
			if err == nil {
				printHelp(c)
			}
			return err
		},
		complete: func(s *session) []string {
			c, err := lookUp(s.args)
			if err != nil {
				return nil
			}
			return c.subNames()
		},
	}
}

func lookUp(path []string) (*command, error) {
	l, err := parse(commands(), path)
	return l.command, err
}

func printHelp(c *command) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer w.Flush()
	args := c.args
	if len(c.sub) > 0 {
		args = "COMMAND"
	}
	fmt.Fprintf(w, "%s.\n\nUsage: %s\n", c.summary, strings.TrimSpace(c.path+" "+args))
	if c.detail != "" {
		fmt.Fprintf(w, "\n%s\n", c.detail)
	}
	if len(c.sub) > 0 {
		fmt.Fprint(w, "\nCommands:\n")
	}
	for _, sub := range c.sub {
		fmt.Fprintf(w, "  %s %s\t%s\n", sub.name, sub.args, sub.summary)
	}
	fmt.Fprint(w, "\nFlags, before or after the arguments:\n")
	for _, f := range c.flags {
		fmt.Fprintf(w, "  %s\n", f)
	}
	if c.path == "squad" {
		fmt.Fprint(w, "\n[NAME] can be left out when there is one agent. For more: squad help COMMAND\n")
	}
}
