package plane

import (
	"strings"

	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/team/notes"
)

func (w *wiring) plugTeam() error {
	peers := notes.New(w.turns, w.outbox)
	w.turns.Gate.Add(peers.Tool())
	w.commands.Add(peers.Command())
	w.board.Add(info.Fact{Label: "may write to", Tell: func(agent string) string { return strings.Join(peers.Doors(agent), ", ") }})
	w.services = append(w.services, peers)
	return nil
}
