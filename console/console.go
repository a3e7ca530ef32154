// Package console is the squad program: the console and the command line.
package console

import "github.com/squadplane/squad/console/internal/cli"

// Main runs squad with the arguments after the program's name, and returns its exit status.
func Main(args []string) int { return cli.Run(args) }
