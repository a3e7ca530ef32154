package plane

import (
	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/channel/outlook"
)

func (w *wiring) plugOutlook() error {
	account, err := outlook.New(w.turns, w.outbox, w.triggers, w.mail, w.outbound.Configured())
	if err != nil {
		return err
	}
	w.commands.Add(account.Command())
	w.board.Add(info.Fact{Label: "outlook", Tell: account.Describe})
	w.doctor.Add("outlook", account.Examine)
	w.services, w.loops = append(w.services, account), append(w.loops, account.Run)
	return nil
}
