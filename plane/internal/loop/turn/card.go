package turn

import (
	"fmt"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func title(verb string, call *squadv1.Call) string {
	return fmt.Sprintf("%s %s: %s", verb, call.GetTool(), text.Line(call.GetSummary(), 200))
}

// readers is the end of a card's title that says who else will see what comes of a yes.
func (t *turn) readers(unshared policy.Private) string {
	switch {
	case t.Audience() == "":
		return ""
	case unshared == 0:
		return fmt.Sprintf(" (%s reads the answer)", t.Audience())
	}
	return fmt.Sprintf(" (%s reads the answer; not shared there: %s; see /share)", t.Audience(), unshared)
}

func (t *turn) logCard(card *squadv1.Approval) {
	card.Agent, card.Origin, card.Turn, card.Blocking = t.Agent, t.Origin, t.Seq, true
	t.log(approval.Entry(card))
}

// raise parks the turn on a card.
func (t *turn) raise(card *squadv1.Approval) error {
	t.logCard(card)
	t.write(func(tx *store.Tx) error {
		if err := t.Desk.Raise(tx, card); err != nil {
			return err
		}
		t.rec.Card = card.GetId()
		if waiting, err := inbox.List(tx, t.Agent); err != nil || len(waiting) == 0 {
			return err
		}
		return t.Desk.Hurry(tx, card)
	})
	return t.park()
}

// withhold keeps a supervised result from the model when the turn ends before it can be reviewed.
func (t *turn) withhold(review *squadv1.Approval) {
	review.State, review.Reason, review.Detail = squadv1.ApprovalState_APPROVAL_STATE_DENIED, "the turn was stopped", ""
	t.logCard(review)
}

// editCall checks the operator's arguments as the model's were checked.
func (r *Runner) editCall(card *squadv1.Approval, arguments string) (*squadv1.Call, error) {
	call := &squadv1.Call{Id: card.GetCall().GetId(), Tool: card.GetCall().GetTool(), Arguments: arguments}
	head, err := r.DB.Read(func(tx *store.Tx) (*squadv1.Cursor, error) { return conversation.Head(tx, card.GetAgent()) })
	if err != nil {
		return nil, err
	}
	parked := policy.Turn{Agent: card.GetAgent(), Conversation: head.GetConversation(), Seq: card.GetTurn(), Origin: card.GetOrigin()}
	pass, err := r.Gate.Judge(r.ctx, parked, call.GetTool(), arguments)
	if err != nil {
		return nil, err
	}
	return describe(call, pass), nil
}

func (r *Runner) decided(tx *store.Tx, card *squadv1.Approval) error {
	tx.OnCommit(func() {
		r.Agents.Set(card.GetAgent(), func(a *squadv1.Agent) { a.Activity = squadv1.Activity_ACTIVITY_WORKING })
		r.kick(card.GetAgent())
	})
	return nil
}
