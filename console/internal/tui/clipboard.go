package tui

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/squadplane/squad/console/internal/render"
)

// copy puts text on the clipboard. If the operator's clipboard is not on this machine, the terminal is
// asked to set it, and gives no answer.
func (c *console) copy(text string) {
	what := "⧉ 1 row"
	if n := strings.Count(text, "\n") + 1; n > 1 {
		what = fmt.Sprintf("⧉ %d rows", n)
	}
	c.do(func(ctx context.Context) error { return writeClipboard(ctx, text) }, func(err error) {
		if err == nil {
			c.notify(render.Green, what+" copied")
			return
		}
		c.canvas.screen.SetClipboard([]byte(text))
		c.notify(render.Green, what+" sent to the terminal")
	})
}

// writeClipboard runs the desktop's own program. The usual library searches PATH for five of them
// when the process starts, which every run of the CLI would pay for.
func writeClipboard(ctx context.Context, text string) error {
	var programs [][]string
	switch {
	case os.Getenv("SSH_CONNECTION") != "":
	case runtime.GOOS == "darwin":
		programs = [][]string{{"pbcopy"}}
	case os.Getenv("WAYLAND_DISPLAY") != "":
		programs = [][]string{{"wl-copy"}}
	case os.Getenv("DISPLAY") != "":
		programs = [][]string{{"xclip", "-selection", "clipboard"}, {"xsel", "--input", "--clipboard"}}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, argv := range programs {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		if cmd.Stdin = strings.NewReader(text); cmd.Run() == nil {
			return nil
		}
	}
	return errors.ErrUnsupported
}
