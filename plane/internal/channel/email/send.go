package email

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/emersion/go-smtp"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// answer queues the plane's own reply to a mail.
func (b *mailbox) answer(tx *store.Tx, a *arrival, name, said string) error {
	return errors.Join(a.remember(tx), b.Outbox.TryPut(tx, outbox.Item{Agent: name, Kind: outbox.Notice, Text: said, To: a.replyTo()}))
}

// tellOfCard tells an operator who wrote by mail that the answer waits on a card.
func (b *mailbox) tellOfCard(tx *store.Tx, card *squadv1.Approval) error {
	origin := card.GetOrigin()
	if origin.GetChannel() != channel || !origin.Instructs() {
		return nil
	}
	said := fmt.Sprintf("%s asks to %s\n\nAnswer in the console, or with `squad approve %s`. A reply to this mail denies it.",
		card.GetAgent(), text.Line(card.GetTitle(), 500), card.GetId())
	to := &squadv1.Destination{Channel: channel, Thread: origin.GetThread(), Recipient: origin.GetSender()}
	return b.Outbox.TryPut(tx, outbox.Item{Agent: card.GetAgent(), Kind: outbox.Notice, Text: said, To: to})
}

// audience goes by the address and not the mail thread, since a sender can claim to be in any thread.
func (b *mailbox) audience(_ *store.Tx, to *squadv1.Destination) string {
	set := b.settings()
	address, _ := senderOf(to.GetRecipient())
	if standingOf(set, address) == operator || strings.EqualFold(address, ownAddress(set)) {
		return ""
	}
	return channel + ":" + address
}

// send makes one attempt at an item of the outbox.
func (b *mailbox) send(ctx context.Context, item *outbox.Item) error {
	if err := b.connected(); err != nil {
		return outbox.Permanent(err)
	}
	l, err := b.login()
	if err != nil {
		return err
	}
	to, err := mail.Address(item.To.GetRecipient())
	if err != nil {
		return outbox.Permanent(err)
	}
	// Every attempt has the same Message-ID, so that mail programs can drop a copy sent again after a
	// crash.
	sum := sha256.Sum256(fmt.Append(nil, b.DB.PlaneID(), item.ID, item.Queued.UnixNano()))
	letter := mail.Letter{ID: fmt.Sprintf("%x@%s", sum[:16], mail.Domain(l.address)), From: l.address, To: []string{to}, Body: item.Text}
	letter.Subject = item.Agent + ": " + strings.Replace(item.From, ":", " ", 1)
	if item.Kind != outbox.Answer {
		letter.Subject += " (" + string(item.Kind) + ")"
	}
	if id := item.To.GetThread(); id != "" {
		t, err := b.DB.Read(func(tx *store.Tx) (*thread, error) { return threads.Get(tx, store.Name(id)) })
		if err != nil {
			return err
		} else if t != nil {
			letter.Subject, letter.References = mail.ReplySubject(t.Subject), t.References
		}
		if !item.To.GetDraft() && standingOf(b.settings(), to) < guest {
			return outbox.Permanent(errors.New("that address is no longer allowed"))
		}
	}
	if item.To.GetDraft() {
		return b.file(ctx, l, "drafts", letter)
	}
	// Providers rewrite or refuse a From that is not the mailbox's own.
	if letter.Agent = cmp.Or(item.Agent, "squad"); item.Agent != "" {
		letter.ReplyTo = b.addressOf(item.Agent)
	}
	if err = b.submit(ctx, l, letter); errors.Is(err, fault.Refused) {
		return outbox.Permanent(err)
	}
	return err
}

// submit sends a letter. fault.Refused says that the server will never take it.
func (b *mailbox) submit(ctx context.Context, l login, letter mail.Letter) error {
	raw, err := letter.Bytes()
	if err != nil {
		return err
	}
	return b.withSMTP(ctx, l, func(c *smtp.Client) error {
		body := bytes.NewReader(raw)
		err := c.SendMail(l.address, slices.Concat(letter.To, letter.Cc), body)
		switch _, replied := errors.AsType[*smtp.SMTPError](err); {
		case err == nil:
			return nil
		case permanent(err):
			return fault.Refused.New("%s refused it: %s", l.smtp.address, l.words(err))
		case !replied && body.Len() == 0:
			return fmt.Errorf("%w: %w", tool.ErrOutcomeUnknown, l.failed(l.smtp, err))
		}
		return l.failed(l.smtp, err)
	})
}
