package tui

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// cardPause is how long a card is on screen before a key decides it, so that a key pressed twice
// cannot also decide the next card.
const cardPause = 400 * time.Millisecond

// cards is an agent's pending cards, oldest first. The first stands at the end of the conversation.
type cards struct {
	pending []*pb.Approval
	// seen is the card that was drawn, and since says from when.
	seen  string
	since time.Time
	// loads counts requests, so that an answer to an older one is dropped.
	loads int
	// rows caches the layout of the card in laid, at width.
	rows  []render.Row
	laid  *pb.Approval
	width int
}

// loadCards asks the plane, since a card can be older than the entries in memory.
func (ch *chat) loadCards() {
	ch.cards.loads++
	load := ch.cards.loads
	fetch(ch.c, func(ctx context.Context) ([]*pb.Approval, error) { return ch.c.plane.Approvals(ctx, ch.name) }, func(list []*pb.Approval, err error) {
		if load == ch.cards.loads && err == nil {
			ch.setCards(list)
		}
	})
}

func (ch *chat) setCards(list []*pb.Approval) {
	ch.cards.pending = list
	if f := ch.form; f != nil && f.card != "" && f.card != ch.card().GetId() {
		ch.form = nil
	}
}

func (ch *chat) card() *pb.Approval {
	if len(ch.cards.pending) == 0 {
		return nil
	}
	return ch.cards.pending[0]
}

// noteCard records, after a frame, whether the end of the card is on screen.
func (ch *chat) noteCard() {
	id := ch.card().GetId()
	if !slices.ContainsFunc(ch.log.shown, func(p position) bool { return p == position{ch.log.card, ch.log.length(ch.log.card) - 1} }) {
		id = ""
	}
	if id != ch.cards.seen {
		ch.cards.seen, ch.cards.since = id, time.Now()
	}
	if left := cardPause - time.Since(ch.cards.since); id != "" && left > 0 {
		ch.c.redrawIn(left)
	}
}

// deciding reports whether a key may decide the card.
func (ch *chat) deciding() bool {
	return ch.form == nil && ch.card() != nil && ch.card().GetId() == ch.cards.seen && time.Since(ch.cards.since) >= cardPause
}

func (ch *chat) editable() bool { return ch.deciding() && ch.card().GetEditable() }

// cardRows lays out the first card, and says what of it or after it is out of sight.
func (ch *chat) cardRows(width int) render.Lines {
	if ch.card() == nil {
		return render.NewBlock()
	}
	if ch.cards.laid != ch.card() || ch.cards.width != width {
		ch.cards.laid, ch.cards.width, ch.cards.rows = ch.card(), width, render.Card(ch.card(), width)
	}
	rows := slices.Clip(ch.cards.rows)
	if more := len(ch.cards.pending) - 1; more > 0 {
		rows = append(rows, render.Note(fmt.Sprintf("%d more after this one", more), width)...)
	}
	if len(rows) > ch.log.height {
		rows = append(rows, render.Question(fmt.Sprintf("this card has %d rows: scroll up for its start", len(ch.cards.rows)), width)...)
	}
	return render.NewBlock(rows...)
}

func (ch *chat) asked() bool { return ch.deciding() && ch.card().GetAnswerable() }

func (ch *chat) approve() {
	ch.decide(call(ch.c.plane.Approve, &pb.ApproveRequest{Id: ch.card().GetId()}))
}

func (ch *chat) deny() { ch.decide(call(ch.c.plane.Deny, &pb.DenyRequest{Id: ch.card().GetId()})) }

func (ch *chat) decide(decision request) {
	ch.cards.since = time.Now()
	ch.c.do(decision, ch.failed)
}

// editCard puts the arguments in the prompt, where return approves them.
func (ch *chat) editCard() {
	id := ch.card().GetId()
	ch.put(&form{
		title: "arguments of " + ch.card().GetCall().GetTool(), verb: "approve", card: id,
		fields: []field{{long: true, value: render.Arguments(ch.card().GetCall())}},
		submit: func(ctx context.Context, a answers) error {
			return call(ch.c.plane.Approve, &pb.ApproveRequest{Id: id, Arguments: a[""]})(ctx)
		},
	})
}
