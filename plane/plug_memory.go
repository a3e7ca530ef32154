package plane

import (
	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/tools/code"
	"github.com/squadplane/squad/plane/internal/tools/memory"
)

// plugMemory adds notes, /install and the confined code tools.
func (w *wiring) plugMemory() error {
	notes, installer := memory.New(w.turns.DB, w.turns.Agents), sandboxes.NewInstaller(w.boxes, w.turns.Feed)
	w.turns.Section(memory.Section)
	w.turns.Gate.Add(notes.Tools()...)
	w.board.Add(info.Fact{Label: "notes", Tell: notes.Describe})
	w.commands.Add(notes.Command(), installer.Command())
	w.services = append(w.services, notes, installer)

	code := code.New(w.turns.DB, w.turns.Settings, w.boxes)
	w.turns.Gate.AddSource(code.Offered, code.Tools()...)
	w.closers = append(w.closers, code.Close)
	return nil
}
