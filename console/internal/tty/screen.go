package tty

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/squadplane/squad/console/internal/render"
)

// Screen writes to the terminal on standard output without taking it over: rows go into its
// scrollback for good, and a few rows beneath them are drawn again and again.
type Screen struct {
	// Keys delivers what is typed.
	Keys          chan Key
	Width, Height int

	theme render.Theme
	// added are the rows for the scrollback that are not yet written.
	added []render.Row
	// above are the widths of the live rows above the cursor, which is in column.
	above   []int
	column  int
	release func()
}

// OpenScreen starts reading keys. Close puts the terminal back as it was.
func OpenScreen(theme render.Theme) (*Screen, error) {
	s := &Screen{Keys: make(chan Key, 256), theme: theme}
	s.Measure()
	return s, s.acquire()
}

func (s *Screen) acquire() error {
	restore, err := Raw()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		readKeys(ctx, s.Keys)
	}()
	fmt.Print("\x1b[?2004h")
	s.release = func() {
		cancel()
		<-done
		fmt.Print("\x1b[?2004l")
		restore()
	}
	return nil
}

// Close writes what was added, and takes the live rows away.
func (s *Screen) Close() {
	if s.release != nil {
		_ = s.Draw(nil, 0, 0)
		s.release()
		s.release = nil
	}
}

// Edit lends the terminal to the person's editor, as the package's Edit does.
func (s *Screen) Edit(pattern, text string) (string, error) {
	s.Close()
	edited, err := Edit(pattern, text)
	s.Measure()
	return edited, cmp.Or(s.acquire(), err)
}

// Measure takes the terminal's size again.
func (s *Screen) Measure() {
	width, height := Size(os.Stdout)
	s.Width, s.Height = cmp.Or(width, 80), cmp.Or(height, 24)
}

// Add puts rows in the scrollback at the next Draw.
func (s *Screen) Add(rows ...render.Row) { s.added = append(s.added, rows...) }

// Wipe clears the window.
func (s *Screen) Wipe() {
	fmt.Print("\x1b[H\x1b[2J")
	s.above, s.column = nil, 0
}

// Draw replaces the live rows, and puts the cursor in one of them.
func (s *Screen) Draw(live []render.Row, row, column int) error {
	// A terminal that was made narrower has wrapped the rows that were drawn before.
	up := s.column / s.Width
	for _, w := range s.above {
		up += 1 + max(w-1, 0)/s.Width
	}
	// Erasing from the window's very first cell would make some terminals file the live rows in the
	// scrollback, so the first row is erased apart.
	var b strings.Builder
	b.WriteString("\x1b[?25l\r" + move(up, 'A') + "\x1b[K\x1b[C\x1b[J\r")
	for _, r := range s.added {
		b.WriteString(s.theme.ANSI(r) + "\r\n")
	}
	// Rows that scrolled off the top could not be erased.
	top := min(max(len(live)-s.Height, 0), row)
	live, row = live[top:min(top+s.Height, len(live))], row-top
	s.added, s.above, s.column = nil, s.above[:0], column
	for i, r := range live {
		if r = r.Cut(s.Width); i < row {
			s.above = append(s.above, r.Width())
		}
		if i > 0 {
			b.WriteString("\r\n")
		}
		b.WriteString(s.theme.ANSI(r))
	}
	b.WriteString("\r" + move(len(live)-1-row, 'A') + move(column, 'C') + "\x1b[?25h")
	_, err := os.Stdout.WriteString(b.String())
	return err
}

func move(cells int, direction byte) string {
	if cells <= 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%d%c", cells, direction)
}
