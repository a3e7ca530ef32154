package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// turnView prints a turn as it happens, and puts its cards to the operator.
type turnView struct {
	s   *session
	out *output
	// whole adds streamed replies and the turn's end; without it, the answer is left to the caller.
	whole bool

	receipt *pb.Receipt
	// flow is the reply being streamed, and streamed its text so far.
	flow     *render.Stream
	streamed strings.Builder
	// printed is how much of flow's pending row is already out.
	printed int
	asking  *question
}

// take sends a message and shows its turn.
func (v *turnView) take(ctx context.Context, req *pb.WakeRequest) (*pb.TurnEnd, error) {
	defer v.endReply()
	defer v.withdraw()
	return v.s.plane.TakeTurn(ctx, req, v)
}

// goesOn tells the operator what happens to a turn that is no longer watched.
func (v *turnView) goesOn() string {
	if v.receipt == nil {
		return "the plane had not confirmed the message; see with squad transcript whether it arrived"
	}
	return turnGoesOn(v.receipt.GetAgent())
}

func turnGoesOn(agent string) string {
	return fmt.Sprintf("the turn goes on: follow it with squad logs %s, or end it with squad stop %[1]s", agent)
}

// Lost implements client.TurnWatcher.
func (v *turnView) Lost() {
	v.endReply()
	v.s.lost()
}

// Event implements client.TurnWatcher.
func (v *turnView) Event(event *pb.WakeResponse) {
	if r := event.GetReceipt(); r != nil {
		v.receipt = r
	}
	card := event.GetEntry().GetApproval()
	if v.asking != nil && (card.GetId() == v.asking.card.GetId() || event.GetEntry().GetEnd() != nil) {
		v.withdraw()
	}
	switch {
	case v.s.json:
		v.s.out.message(event)
	case event.GetReceipt().GetPauseReason() != "":
		v.out.print(v.out.Note("queued: " + v.receipt.GetAgent() + " is paused: " + v.receipt.GetPauseReason()))
	case event.GetReceipt().GetQueued():
		v.out.print(v.out.Note("queued: " + v.receipt.GetAgent() + " is busy, and takes this when its turn comes"))
	case event.GetDelta() != nil:
		v.delta(event.GetDelta())
	case event.GetEntry() != nil:
		v.entry(event.GetEntry())
	}
	if card.GetState() == pb.ApprovalState_APPROVAL_STATE_PENDING {
		v.offer(card)
	}
}

func (v *turnView) delta(d *pb.Delta) {
	switch {
	case d.GetKind() == pb.DeltaKind_DELTA_KIND_PROGRESS && v.flow == nil && v.asking == nil:
		v.out.print(v.out.Note(d.GetText()))
	case d.GetKind() == pb.DeltaKind_DELTA_KIND_TEXT && v.whole:
		v.stream(d.GetText())
	}
}

func (v *turnView) entry(e *pb.Entry) {
	switch reply := e.GetReply(); {
	case e.GetMessage() != nil && e.GetMessage().GetId() == v.receipt.GetMessageId():
		// The operator has just typed it.
	case reply != nil && v.whole:
		rest, continues := unstreamed(v.streamed.String(), reply.GetText())
		if !continues {
			v.endReply()
		}
		v.stream(rest)
		v.endReply()
		v.out.print(v.out.Lines(render.ReplyEnd(reply, v.out.Width)...))
	case reply != nil && len(reply.GetCalls()) == 0:
		v.out.print(v.out.Lines(render.ReplyEnd(reply, v.out.Width)...))
	case e.GetEnd() == nil || v.whole:
		v.endReply()
		v.out.print(v.out.Lines(render.All(render.Entry(e, render.View{Width: v.out.Width, Raw: true}))...))
	}
}

// unstreamed returns what is left to show of a reply: all of it, unless it continues what was streamed.
func unstreamed(streamed, reply string) (rest string, continues bool) {
	if rest, continues = strings.CutPrefix(reply, streamed); continues {
		return rest, true
	}
	return strings.CutPrefix(strings.TrimSpace(reply), strings.TrimSpace(streamed))
}

func (v *turnView) stream(text string) {
	if v.flow == nil {
		v.flow = render.NewRawStream(v.out.Width)
	}
	v.streamed.WriteString(text)
	v.flow.Add(text)
	v.printFlow()
}

// printFlow prints what is new. A raw stream has no styles, so its text only grows.
func (v *turnView) printFlow() {
	done, pending := v.out.Lines(v.flow.Take()...), v.flow.Pending().Text()
	v.out.print((done + pending)[v.printed:])
	v.printed = len(pending)
}

func (v *turnView) endReply() {
	if v.flow != nil {
		v.flow.End()
		v.printFlow()
	}
	v.flow = nil
	v.streamed.Reset()
}

func (v *turnView) offer(card *pb.Approval) {
	if !card.GetBlocking() || !canAsk() || v.s.json {
		v.s.err.print(howToAnswer(v.s.err.Printer, card))
		return
	}
	v.withdraw()
	if !v.out.terminal {
		v.s.err.print(v.s.err.Card(card))
	}
	v.asking = ask(v.s, card)
}

func (v *turnView) withdraw() {
	if v.asking != nil {
		v.asking.withdraw()
		v.asking = nil
	}
}
