package tui

import "github.com/gdamore/tcell/v2"

// terminal is a started screen as tview needs it to be.
type terminal struct {
	tcell.Screen
	pasting, afterReturn bool
}

// Init has been done already, where its error could be seen.
func (*terminal) Init() error { return nil }

// Clear is left to the canvas. tview clears before each frame, after which tcell sends every cell again.
func (*terminal) Clear() {}

// PollEvent makes one return of each pasted line break: tview drops a line feed.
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
