package plane

import "github.com/squadplane/squad/plane/internal/channel/telegram"

func (w *wiring) plugTelegram() error {
	bots := telegram.New(w.turns, w.outbox, w.outbound.Configured())
	w.commands.Add(bots.Command())
	w.doctor.Add("telegram", bots.Examine)
	w.services, w.loops = append(w.services, bots), append(w.loops, bots.Run)
	return nil
}
