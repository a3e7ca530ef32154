package plane

import (
	"context"
	"net"

	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/channel/email"
	"github.com/squadplane/squad/plane/internal/channel/mail"
)

func (w *wiring) plugEmail() error {
	write := func(ctx context.Context, agent, path string, data []byte) error {
		return w.boxes.Files(agent).WriteFile(ctx, path, data)
	}
	mailbox := email.New(email.Deps{
		Turns: w.turns, Outbox: w.outbox, Triggers: w.triggers, Network: w.outbound, WriteFile: write,
		Finder: email.Finder{DNS: net.DefaultResolver, Web: w.outbound.Configured()},
	})
	w.mail = mail.NewTools(w.turns, w.outbox, write, w.jobs.Rota.Location)
	w.mail.Add("email", mailbox)
	w.commands.Add(mailbox.Command())
	w.board.Add(info.Fact{Label: "email", Tell: mailbox.AddressOf})
	w.doctor.Add("email", mailbox.Examine)
	w.services, w.loops = append(w.services, mailbox), append(w.loops, mailbox.Run)
	return nil
}
