// Package consoletest runs parts of the console inside a test, against a real plane.
package consoletest

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gdamore/tcell/v2"

	"github.com/squadplane/squad/console/internal/tui"
	"github.com/squadplane/squad/plane/planetest"
)

// Screen is the console on tcell's simulation screen, with a copy of each frame that it shows.
type Screen struct {
	tcell.SimulationScreen
	t     *testing.T
	size  [2]int
	ready chan struct{}
	// Done is closed when the console has exited.
	Done chan struct{}

	mu     sync.Mutex
	rows   []string
	styles [][]tcell.Style
}

// Open starts the console on a screen of that size, until the test ends.
func Open(t *testing.T, p *planetest.Plane, width, height int) *Screen {
	t.Helper()
	plane := Client(t, p)
	s := &Screen{
		SimulationScreen: tcell.NewSimulationScreen(""), t: t, size: [2]int{width, height},
		ready: make(chan struct{}), Done: make(chan struct{}),
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer close(s.Done)
		if err := tui.Run(ctx, plane, s); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-s.Done
	})
	<-s.ready
	return s
}

// Init implements tcell.Screen.
func (s *Screen) Init() error {
	defer close(s.ready)
	err := s.SimulationScreen.Init()
	s.SetSize(s.size[0], s.size[1])
	return err
}

// Show keeps the frame, with a style for each byte of its text.
func (s *Screen) Show() {
	s.SimulationScreen.Show()
	w, h := s.Size()
	rows, styles := make([]string, h), make([][]tcell.Style, h)
	for y := range h {
		var row strings.Builder
		for x := 0; x < w; {
			text, style, width := s.Get(x, y)
			row.WriteString(text)
			for range len(text) {
				styles[y] = append(styles[y], style)
			}
			x += max(width, 1) // it is 0 if the screen has just been made smaller
		}
		rows[y] = row.String()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rows, s.styles = rows, styles
}

func (s *Screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.rows, "\n")
}

// Until waits for a frame that matches.
func (s *Screen) Until(what string, matches func(screen string) bool) *Screen {
	s.t.Helper()
	for deadline := time.Now().Add(planetest.Patience / 3); !matches(s.String()); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s:\n%s", what, s)
		}
	}
	return s
}

// See waits for a frame that shows every text, and none of those that start with "¬".
func (s *Screen) See(texts ...string) *Screen {
	s.t.Helper()
	return s.Until(strings.Join(texts, " and "), func(screen string) bool {
		for _, text := range texts {
			if text, absent := strings.CutPrefix(text, "¬"); strings.Contains(screen, text) == absent {
				return false
			}
		}
		return true
	})
}

// StyleOf returns the style in which text first appears.
func (s *Screen) StyleOf(text string) (style tcell.Style) {
	s.t.Helper()
	s.Until(text, func(string) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for y := range s.rows {
			if i := strings.Index(s.rows[y], text); i >= 0 {
				style = s.styles[y][i]
				return true
			}
		}
		return false
	})
	return style
}

// Press presses keys.
func (s *Screen) Press(keys ...tcell.Key) *Screen {
	for _, key := range keys {
		s.InjectKey(key, 0, tcell.ModNone)
	}
	return s
}

// Type types text, with \r for Enter and \n for a new line.
func (s *Screen) Type(text string) *Screen {
	for _, r := range text {
		switch r {
		case '\r':
			s.Press(tcell.KeyEnter)
		case '\n':
			s.Press(tcell.KeyCtrlJ)
		default:
			s.InjectKey(tcell.KeyRune, r, tcell.ModNone)
		}
	}
	return s
}

// Post sends the console an event.
func (s *Screen) Post(event tcell.Event) {
	planetest.Eventually(s.t, "room for an event", func() bool { return s.PostEvent(event) == nil })
}

// Paste pastes text.
func (s *Screen) Paste(text string) *Screen {
	s.Post(tcell.NewEventPaste(true))
	s.Type(text)
	s.Post(tcell.NewEventPaste(false))
	return s
}

// ResizeTo changes the size of the terminal.
func (s *Screen) ResizeTo(width, height int) *Screen {
	s.SetSize(width, height)
	s.Post(tcell.NewEventResize(width, height))
	return s
}
