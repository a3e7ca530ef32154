package cli

import (
	"fmt"
	"strings"
)

// Manual returns the man page of squad, from the table that the help is made of.
func Manual(version string) string {
	root := commands()
	var page strings.Builder
	fmt.Fprintf(&page, ".TH SQUAD 1 \"\" \"squad %s\"\n.SH NAME\nsquad \\- %s\n", version, roff(root.summary))
	page.WriteString(`.SH SYNOPSIS
.B squad
[COMMAND] [ARGUMENTS] [FLAGS]
.SH DESCRIPTION
With no command, squad opens the console; the first time, it asks where the agents should live.
Flags go before or after the arguments. [NAME] can be left out when there is one agent.
.SH FLAGS
`)
	manualFlags(&page, root, nil)
	page.WriteString(".SH COMMANDS\n")
	manualCommands(&page, root, root)
	page.WriteString(".SH EXIT STATUS\n1 for an error, 2 for wrong usage and 130 for an interrupt.\n.SH SEE ALSO\n.BR squadd (1)\n")
	return page.String()
}

func manualCommands(page *strings.Builder, parent, root *command) {
	for _, c := range parent.sub {
		fmt.Fprintf(page, ".SS \"%s\"\n%s.\n", roff(strings.TrimSpace(c.path+" "+c.args)), roff(c.summary))
		if c.detail != "" {
			fmt.Fprintf(page, ".PP\n%s\n", strings.ReplaceAll(roff(c.detail), "\n", "\n.br\n"))
		}
		manualFlags(page, c, root)
		manualCommands(page, c, root)
	}
}

// manualFlags lists the flags of c that root, if given, lacks.
func manualFlags(page *strings.Builder, c, root *command) {
	for _, flag := range c.flags {
		if root == nil || root.flag(flag.Names()[0]) == nil {
			name, usage, _ := strings.Cut(flag.String(), "\t")
			fmt.Fprintf(page, ".TP\n.B %s\n%s\n", roff(name), roff(usage))
		}
	}
}

// roff keeps text from being read as requests or escapes.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, `"`, `\(dq`, "…", "...", "\n", "\n\\&").Replace(text)
}

// CompletionScript returns what `squad completion` prints for a shell.
func CompletionScript(shell string) string { return scripts[shell] }
