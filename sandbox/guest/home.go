//go:build linux

package guest

import (
	"os"

	"github.com/squadplane/squad/sandbox/link"
)

// setUpScript builds .self under another name and renames it, so an interruption cannot leave half of one.
const setUpScript = `
if [ ! -e .self ]; then
	mkdir -p .self.new/skills .self.new/tools && : >>.self.new/soul.md && mv .self.new .self
fi
command -v git || exit 0
git config --global user.name || git config --global user.name "$1"
git config --global user.email || git config --global user.email "$1@squad.invalid"
git config --global init.defaultBranch || git config --global init.defaultBranch main
cd .self && git init -q && git add -A && git commit -q --allow-empty -m Begin
`

// setUpHome gives a new home its .self repository and a git identity. It is best effort: a
// sandbox whose disk is full must still start, so that it can be cleaned up.
func setUpHome(procs *processes, agent string) {
	if _, err := os.Lstat(link.Self + "/.git"); err == nil {
		return
	}
	exited := make(chan struct{})
	_, err := procs.start(launch{
		argv: []string{"bash", "-c", setUpScript, "bash", agent}, dir: link.Home,
		stdio:  [3]int{procs.null, procs.null, procs.null},
		onExit: func(int) { close(exited) },
	})
	if err == nil {
		<-exited
	}
}
