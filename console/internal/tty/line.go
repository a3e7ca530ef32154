package tty

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"
)

// pastedBreak stands for a line break within a paste, which would otherwise send half of it.
const pastedBreak = "␤"

// Line reads one line, with editing. ^C, and ^D on an empty line, give io.EOF.
func Line(ctx context.Context, prompt string) (string, error) {
	return edit(ctx, func(t *term.Terminal) (string, error) {
		t.SetPrompt(prompt)
		return t.ReadLine()
	})
}

// Secret is Line without showing what is typed.
func Secret(ctx context.Context, prompt string) (string, error) {
	return edit(ctx, func(t *term.Terminal) (string, error) { return t.ReadPassword(prompt) })
}

func edit(ctx context.Context, read func(*term.Terminal) (string, error)) (line string, err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	restore, err := Raw()
	if err != nil {
		return "", err
	}
	defer restore()
	err = reading(ctx, func(in io.Reader) error {
		t := term.NewTerminal(&keys{Writer: os.Stderr, in: in}, "")
		if columns, rows := Size(os.Stderr); columns > 0 {
			_ = t.SetSize(columns, rows)
		}
		t.SetBracketedPasteMode(true)
		defer t.SetBracketedPasteMode(false)
		if line, err = read(t); errors.Is(err, term.ErrPasteIndicator) {
			return nil
		}
		return err
	})
	if err != nil {
		fmt.Fprint(os.Stderr, "\r\n")
	}
	return strings.ReplaceAll(line, pastedBreak, "\n"), err
}

// keys feeds the line editor one byte at a time, so that it keeps none meant for the next line.
type keys struct {
	io.Writer
	in      io.Reader
	last    [6]byte
	pasting bool
}

func (k *keys) Read(p []byte) (int, error) {
	if _, err := io.ReadFull(k.in, p[:1]); err != nil {
		return 0, err
	}
	copy(k.last[:], k.last[1:])
	k.last[len(k.last)-1] = p[0]
	switch seen := k.last[:]; {
	case string(seen) == "\x1b[200~":
		k.pasting = true
	case string(seen) == "\x1b[201~":
		k.pasting = false
	case k.pasting && bytes.HasSuffix(seen, []byte("\r\n")):
		return 0, nil
	case k.pasting && (p[0] == '\r' || p[0] == '\n'):
		return copy(p, pastedBreak), nil
	}
	return 1, nil
}
