package plane

import (
	"github.com/squadplane/squad/plane/internal/fleet/runbook"
	"github.com/squadplane/squad/plane/internal/fleet/runnable"
)

func (w *wiring) plugRunnables() error {
	runnables, books := runnable.New(w.turns, w.hosts, w.jobs), runbook.New(w.turns, w.jobs)
	w.turns.Gate.Add(books.Tools()...)
	w.commands.Add(runnables.Commands()...)
	w.commands.Add(books.Command())
	w.services = append(w.services, books)
	w.loops, w.closers = append(w.loops, runnables.Run), append(w.closers, runnables.Close)
	return nil
}
