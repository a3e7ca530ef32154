// Command squad drives a plane from a shell.
package main

import (
	"os"

	"github.com/squadplane/squad/console"
)

func main() {
	os.Exit(console.Main(os.Args[1:]))
}
