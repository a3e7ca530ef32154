package plane

import (
	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/team/squad"
)

func (w *wiring) plugCrew() error {
	squads, err := squad.New(w.turns, w.boxes, w.repos, w.outbox)
	if err != nil {
		return err
	}
	w.grants.Inherit(squads.Orchestrator)
	w.commands.Add(squads.Command())
	w.board.Add(info.Fact{Label: "squad", Tell: squads.Describe})
	w.services = append(w.services, squads)
	return nil
}
