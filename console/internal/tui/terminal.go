package tui

import "github.com/gdamore/tcell/v2"

// terminal adapts a screen that is already started to what tview expects.
type terminal struct {
	tcell.Screen
	pasting, afterReturn bool
}

// Init does nothing: the screen was started earlier, where its error could be reported.
func (*terminal) Init() error { return nil }

// Clear is left to the canvas. tview clears before each frame, after which tcell sends every cell again.
func (*terminal) Clear() {}

// PollEvent turns each pasted line break into one Return, because tview drops line feeds.
func (t *terminal) PollEvent() tcell.Event {
	for {
		event := t.Screen.PollEvent()
		switch e := event.(type) {
		case *tcell.EventPaste:
			t.pasting, t.afterReturn = e.Start(), false
		case *tcell.EventKey:
			paired := t.afterReturn
			t.afterReturn = e.Key() == tcell.KeyEnter
			if t.pasting && e.Key() == tcell.KeyCtrlJ {
				if paired {
					continue
				}
				return tcell.NewEventKey(tcell.KeyEnter, 0, tcell.ModNone)
			}
		}
		return event
	}
}
