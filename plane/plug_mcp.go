package plane

import (
	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/tools/mcp"
)

func (w *wiring) plugMCP() error {
	shelf := mcp.New(w.turns, w.boxes, w.outbound, w.grants)
	w.commands.Add(shelf.Command())
	w.board.Add(info.Fact{Label: "mcp", Tell: shelf.Describe})
	w.doctor.Add("mcp", shelf.Examine)
	w.services, w.closers = append(w.services, shelf), append(w.closers, shelf.Close)
	return nil
}
