package telegram

import (
	"cmp"
	"context"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// cardItem is the kind of an outbox item whose text is a card's id.
	cardItem outbox.Kind = "card"
	// maxCard is the most bytes of a card that a person can be expected to read on a phone.
	maxCard = 12_000

	approve, deny = "approve", "deny"
)

// owner names the agent whose bot shows a card. A worker has none, and uses its orchestrator's.
func (t *telegram) owner(card *squadv1.Approval) string {
	return cmp.Or(t.Agents.Get(card.GetAgent()).GetOrchestrator(), card.GetAgent())
}

// offer queues a new card for the paired account.
func (t *telegram) offer(tx *store.Tx, card *squadv1.Approval) error {
	rec, err := bots.Get(tx, store.Name(t.owner(card)))
	if rec == nil || rec.Operator.ID == 0 {
		return err
	}
	return t.Outbox.TryPut(tx, outbox.Item{Agent: t.owner(card), Kind: cardItem, Text: card.GetId(), To: &squadv1.Destination{Channel: channel, Operator: true}})
}

func (t *telegram) pending(id string) (*squadv1.Approval, error) {
	return t.DB.Read(func(tx *store.Tx) (*squadv1.Approval, error) { return approval.Find(tx, id) })
}

// card formats a card, or returns nothing if it has been decided. One that is too long to show
// whole gets no Approve button.
func (t *telegram) card(id string) (s styled, _ *keyboard) {
	card, _ := t.pending(id)
	if card == nil {
		return s, nil
	}
	if card.GetAnswerable() {
		s.write(card.GetAgent() + " asks: " + show.Exact(text.Head(card.GetTitle(), 2000)) + "\nAnswer it in the console, or with: squad approve " + id + " ANSWER")
		return s, nil
	}
	s.write(card.GetAgent() + " asks to " + show.Exact(card.GetTitle()))
	if origin := card.GetOrigin(); !origin.Instructs() {
		s.write("\nThe turn was started by " + text.Line(origin.GetChannel(), 80) + ", not by you.")
	}
	row := []button{{"Approve", approve + " " + id}, {"Deny", deny + " " + id}}
	if len(card.GetCall().GetArguments())+len(card.GetDetail()) > maxCard {
		s.write("\nIt is too long to show here. Approve it in the console, or with: squad approve " + id)
		return s, &keyboard{[][]button{row[1:]}}
	}
	for _, part := range []string{card.GetCall().GetArguments(), card.GetDetail()} {
		if part != "" {
			s.write("\n")
			start := len(s.units)
			s.write(show.Exact(part))
			s.mark("pre", start)
		}
	}
	return s, &keyboard{[][]button{row}}
}

// pressed decides a card, and takes its buttons away.
func (t *telegram) pressed(ctx context.Context, name string, c client, p *press) {
	said := "Only the paired account can answer."
	if rec, _ := t.paired(name); rec != nil && rec.Operator.ID != 0 && p.From.ID == rec.Operator.ID {
		var err error
		if said, err = t.decide(name, p.Data); err != nil {
			said = err.Error()
		}
		if p.Message != nil && (err == nil || fault.Of(err) != "") {
			_ = tell(ctx, c, "editMessageReplyMarkup", params{Chat: p.Message.Chat.ID, Message: p.Message.ID}) // a button left behind does nothing
		}
	}
	_ = tell(ctx, c, "answerCallbackQuery", params{Press: p.ID, Text: text.Line(said, 180)}) // it fails once the press is old
}

func (t *telegram) decide(name, data string) (string, error) {
	verb, id, _ := strings.Cut(data, " ")
	card, err := t.pending(id)
	switch {
	case err != nil:
		return "", err
	case t.owner(card) != name:
		return "", fault.Refused.New("that card is another agent's")
	case verb == approve:
		_, err = t.Desk.Approve(id, "")
		return "Approved.", err
	}
	_, err = t.Desk.Refuse(id, "")
	return "Denied.", err
}
