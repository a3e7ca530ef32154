//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
)

// Main runs the guest's command line, given without the program's name, and returns the exit status.
func Main(args []string) int {
	err := errors.New("usage: squad-guest serve AGENT | attach (run by squadd, inside a sandbox)")
	switch {
	case len(args) == 2 && args[0] == "serve":
		err = serve(args[1])
	case len(args) == 1 && args[0] == "attach":
		err = attach()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "squad-guest:", err)
		return 1
	}
	return 0
}
