package plane

import (
	"context"

	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/internal/fleet/hosts/manage"
	"github.com/squadplane/squad/plane/internal/fleet/sshtools"
)

func (w *wiring) plugHosts() error {
	w.hosts = hosts.New(w.turns.Deps, w.turns.Deliver)
	manager := manage.New(w.turns.Deps, w.hosts)
	sshtools.Plug(w.turns, w.hosts, w.boxes)
	w.turns.Gate.Add(manager.Tools()...)
	w.commands.Add(manager.Command())
	w.services = append(w.services, manager)
	w.board.Add(info.Fact{Label: "hosts", Tell: w.hosts.Describe})
	w.doctor.Add("hosts", w.hosts.Examine)
	w.status.Checks = append(w.status.Checks, w.hosts.Problem)
	w.loops = append(w.loops, func(context.Context) { w.hosts.Start() })
	w.closers = append(w.closers, w.hosts.Close)
	return nil
}
