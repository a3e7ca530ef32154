package plane

import (
	"strings"

	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/reach/ports"
	"github.com/squadplane/squad/plane/internal/reach/web"
)

func (w *wiring) plugWeb() error {
	web.Plug(w.turns.Deps, w.grants, w.outbound)
	ports, err := ports.Open(w.turns.Deps, w.boxes)
	if err != nil {
		return err
	}
	w.commands.Add(ports.Command())
	w.board.Add(info.Fact{Label: "served ports", Tell: func(agent string) string { return strings.Join(ports.Numbers(agent), ", ") }})
	w.services = append(w.services, ports)
	return nil
}
