package plane

import (
	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/workspace/checkpoint"
	"github.com/squadplane/squad/plane/internal/workspace/localdir"
	"github.com/squadplane/squad/sandbox/files/tree"
)

func (w *wiring) plugWorkspace() error {
	keeper := checkpoint.New(w.turns, w.dir, func(agent string) tree.Client { return w.boxes.Files(agent).Tree })
	w.folders = localdir.New(w.turns.DB, w.turns.Agents, w.boxes, keeper)
	w.turns.Section(localdir.Section)
	w.commands.Add(keeper.Commands()...)
	w.board.Add(info.Fact{Label: "folder", Tell: w.folders.Describe})
	w.services, w.closers = append(w.services, keeper, w.folders), append(w.closers, keeper.Close)
	return nil
}
