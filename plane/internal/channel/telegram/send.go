package telegram

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// maxAnswer is about twenty messages.
const maxAnswer = 80_000

// audience goes by the chat's id, which is negative for a group. The only private chat that a bot
// answers in is the operator's.
func audience(_ *store.Tx, to *squadv1.Destination) string {
	if strings.HasPrefix(to.GetThread(), "-") {
		return channel + ":" + to.GetThread()
	}
	return ""
}

func (t *telegram) send(ctx context.Context, item *outbox.Item) error {
	rec, err := t.paired(item.Agent)
	if err != nil {
		return outbox.Permanent(err)
	}
	c, err := t.client(item.Agent, rec.ID)
	if err != nil {
		return err
	}
	// A private chat has its account's id. Why a turn failed goes there, and not to a group.
	chat := rec.Operator.ID
	if thread := item.To.GetThread(); thread != "" && (item.Kind == outbox.Answer || !item.To.GetOperator()) {
		if chat, _ = strconv.ParseInt(thread, 10, 64); chat != rec.Operator.ID && !slices.Contains(rec.Groups, chat) {
			return outbox.Permanent(errors.New("that chat is no longer the paired account's"))
		}
	}

	var whole styled
	var buttons *keyboard
	switch item.Kind {
	case cardItem:
		whole, buttons = t.card(item.Text)
	case outbox.Answer:
		if whole = fromMarkdown(text.Head(item.Text, maxAnswer)); len(item.Text) > maxAnswer {
			whole.write("\n\n(The rest is in the console.)")
		}
	default:
		whole.write(item.Text)
	}
	pieces := whole.split()
	for i := item.Parts; i < len(pieces); i++ {
		// Telegram would fetch a previewed address, which a model can load with what it has read.
		p := params{Chat: chat, Text: pieces[i].String(), Entities: pieces[i].entities, Preview: &preview{Disabled: true}}
		if i == len(pieces)-1 {
			p.Keyboard = buttons
		}
		if err := sendPiece(ctx, c, p); err != nil {
			return err
		}
		if err := t.Outbox.Advance(item); err != nil {
			return err
		}
	}
	return nil
}

func sendPiece(ctx context.Context, c client, p params) error {
	err := tell(ctx, c, "sendMessage", p)
	switch no, ok := errors.AsType[*refusal](err); {
	case !ok:
		return err
	case no.code == http.StatusBadRequest && len(p.Entities) > 0:
		p.Entities = nil
		return sendPiece(ctx, c, p)
	case no.code == http.StatusBadRequest || no.code == http.StatusForbidden:
		return outbox.Permanent(err)
	default:
		return outbox.After(no.wait, err)
	}
}
