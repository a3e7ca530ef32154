package plane

import "github.com/squadplane/squad/plane/internal/admin/screen"

func (w *wiring) plugConsole() error {
	w.turns.Settings.Check(screen.Check)
	w.commands.Add(screen.Commands()...)
	return nil
}
