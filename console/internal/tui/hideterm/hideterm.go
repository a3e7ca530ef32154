// Package hideterm keeps TERM from tview's initialiser, which for a terminal that tcell does not know
// (such as "dumb", in scripts) would run infocmp at every start of the CLI. Only tview's images use
// the answer.
//
// Go initialises the first package by import path whose imports are ready. tview needs os/exec and
// this needs only os, so this goes first.
package hideterm

import "os"

var term, wasSet = os.LookupEnv("TERM")

func init() { _ = os.Unsetenv("TERM") }

// Restore puts TERM back. The package that imports tview calls it from its own initialiser.
func Restore() {
	if wasSet {
		_ = os.Setenv("TERM", term)
	}
}
