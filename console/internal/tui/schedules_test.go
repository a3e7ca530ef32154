package tui_test

import (
	"testing"

	"github.com/gdamore/tcell/v2"

	"github.com/squadplane/squad/console/consoletest"
	"github.com/squadplane/squad/plane/planetest"
)

func TestConsoleKeepsSchedules(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	consoleAgents(t, p, "scout")
	s := consoletest.Open(t, p, 100, 24).See("scout  scripted").Press(tcell.KeyUp, tcell.KeyUp).See("+ add a schedule")

	s.Type("\r\r").See("a new schedule").Type("\rdigest\r").Press(tcell.KeyRight).Type("\r3h\r\r\rsum up\r")
	s.See("digest  next", "never run", "3h").Press(tcell.KeyDown).See("r run now").Type("r").See("done", "heard:")
	s.Type("p").See("paused", "p resume", "¬3h │").Type("\r").See("scout · digest", "every 3h", "done").Press(tcell.KeyEscape)

	// What is changed elsewhere shows at once.
	p.Squad("do", "/schedule", "add", "later", "in", "20m", "look again")
	s.See("later   next", "20m").Type("d").See("Remove the schedule digest").Type("y\r").See("¬digest")
	s.Press(tcell.KeyEscape).See("↑↓ moves").Press(tcell.KeyDown).See("Providers")
	p.Configure("[providers.acme]\nbase_url = \"http://127.0.0.1:1/v1\"")
	s.See("acme")

	// An answer that went nowhere wears no arrow.
	s.Press(tcell.KeyDown).See("‹schedule:digest› sum up", "heard:", "¬‹→")
}
