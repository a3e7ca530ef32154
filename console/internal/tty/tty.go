// Package tty reads what a person types at the terminal on standard input. Every read can be
// cancelled, takes no key beyond its own line, and leaves the terminal as it found it.
package tty

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/muesli/cancelreader"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Is reports whether every file is a terminal.
func Is(files ...*os.File) bool {
	for _, f := range files {
		if !term.IsTerminal(int(f.Fd())) {
			return false
		}
	}
	return true
}

// Size returns the size of the terminal that f is, or zeros.
func Size(f *os.File) (columns, rows int) {
	columns, rows, _ = term.GetSize(int(f.Fd()))
	return columns, rows
}

// Raw makes standard input pass on every key as it is pressed, until restore is called.
func Raw() (restore func(), err error) {
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, fmt.Errorf("setting up the terminal: %w", err)
	}
	return func() { _ = term.Restore(fd, state) }, nil
}

// Ask prints a question on standard error and returns the line typed in answer, trimmed. Keys
// pressed before the question appeared are no answer to it, and are thrown away.
func Ask(ctx context.Context, question string) (string, error) {
	if err := discardTyped(); err != nil {
		return "", err
	}
	fmt.Fprint(os.Stderr, question)
	var line []byte
	err := reading(ctx, func(in io.Reader) error {
		for key := make([]byte, 1); ; line = append(line, key[0]) {
			if _, err := io.ReadFull(in, key); err != nil || key[0] == '\n' {
				return err
			}
		}
	})
	if err != nil {
		fmt.Fprintln(os.Stderr)
	}
	return strings.TrimSpace(string(line)), err
}

// Confirm asks a question that only a yes answers.
func Confirm(ctx context.Context, question string) (bool, error) {
	answer, err := Ask(ctx, question+" [y/N] ")
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return Yes(answer), err
}

// Yes reports whether an answer is one.
func Yes(answer string) bool {
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}

func discardTyped() error {
	// Only in raw mode can a half-typed line be read.
	restore, err := Raw()
	if err != nil {
		return err
	}
	defer restore()
	for typed := make([]byte, 4096); ; {
		if more, err := typedWithin(0); !more {
			return err
		}
		if _, err := os.Stdin.Read(typed); err != nil {
			return err
		}
	}
}

// typedWithin reports whether there is input to read before wait is over.
func typedWithin(wait time.Duration) (bool, error) {
	fd := int(os.Stdin.Fd())
	for {
		var ready unix.FdSet
		ready.Set(fd)
		n, err := unix.Select(fd+1, &ready, nil, nil, new(unix.NsecToTimeval(wait.Nanoseconds())))
		if !errors.Is(err, unix.EINTR) {
			return err == nil && n > 0, err
		}
	}
}

// reading gives read a view of standard input that fails once ctx is done.
func reading(ctx context.Context, read func(io.Reader) error) error {
	in, err := cancelreader.NewReader(os.Stdin)
	if err != nil {
		return err
	}
	defer in.Close()
	defer context.AfterFunc(ctx, func() { in.Cancel() })()
	if err := read(in); !errors.Is(err, cancelreader.ErrCanceled) {
		return err
	}
	return ctx.Err()
}

// Edit opens text in the person's editor, in a file named like pattern, and returns what they saved.
func Edit(pattern, text string) (string, error) {
	file, err := os.CreateTemp("", pattern)
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	// The variable is a shell line, such as "code --wait".
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")
	cmd := exec.Command("sh", "-c", editor+` "$1"`, "sh", file.Name())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("the editor %q failed (%w); name another in EDITOR", editor, err)
	}
	if file, err = os.Open(file.Name()); err != nil {
		return "", err
	}
	defer file.Close()
	return ReadText(file)
}
