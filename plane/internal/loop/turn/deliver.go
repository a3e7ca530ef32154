package turn

import (
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Send delivers an event, and returns once it is on disk.
func (r *Runner) Send(e inbox.Event) (receipt *squadv1.Receipt, err error) {
	err = r.DB.Update(func(tx *store.Tx) (err error) {
		receipt, err = r.Deliver(tx, e)
		return err
	})
	return receipt, err
}

// Deliver is Send within a channel's own commit, so that the event and the channel's note of
// having taken it can't come apart.
func (r *Runner) Deliver(tx *store.Tx, e inbox.Event) (*squadv1.Receipt, error) {
	if lead := r.Agents.Get(e.Agent).GetOrchestrator(); lead != "" && !e.Origin.Orchestrates() {
		return nil, fault.Refused.New("%s is a worker, and takes messages only from its orchestrator; say it to %s", e.Agent, lead)
	}
	typed := e.Typed && e.Origin.Instructs()
	m, err := inbox.Draft(tx, e.Origin, e.Text)
	if err == nil && typed {
		err = r.Agents.Reactivate(tx, e.Agent)
	}
	if err != nil {
		return nil, err
	}
	m.Instruction, m.Remark = e.Instruction, e.Remark
	head, err := conversation.Head(tx, e.Agent)
	if err != nil {
		return nil, err
	}
	receipt := &squadv1.Receipt{Agent: e.Agent, MessageId: m.GetId(), Cursor: head}
	rec, err := records.Get(tx, store.Name(e.Agent))
	if err != nil {
		return nil, err
	}
	if rec != nil {
		if taken, err := r.meetCard(tx, rec, m, typed); taken || err != nil {
			return receipt, err
		}
		if rec.Pause != "" {
			receipt.PauseReason = rec.Reason
		}
	}
	ahead, err := r.Inbox.Put(tx, e.Agent, m)
	receipt.Queued = rec != nil || ahead > 0
	// A paused turn is tried again only when the operator writes, not for a stranger's message.
	if rec == nil || typed {
		tx.OnCommit(func() { r.kick(e.Agent) })
	}
	return receipt, err
}

// meetCard handles a message for an agent that may be parked on a card. What the operator types
// denies the card. If it comes from where the parked turn came from, it is also the reason, and
// taken is true; a turn from anywhere else must not learn what they said.
func (r *Runner) meetCard(tx *store.Tx, rec *record, m *squadv1.Message, typed bool) (taken bool, _ error) {
	card, _ := approval.Find(tx, rec.Card)
	from := proto.CloneOf(m.GetOrigin())
	from.Audience = card.GetOrigin().GetAudience() // only a turn's origin has one
	switch {
	case card == nil:
		return false, nil
	case !typed:
		return false, r.Desk.Hurry(tx, card)
	case !proto.Equal(card.GetOrigin(), from):
		return false, r.Desk.Deny(tx, card, "")
	}
	if err := r.Log.Append(tx, card.GetAgent(), &squadv1.Entry{Turn: rec.Turn, Body: &squadv1.Entry_Message{Message: m}}); err != nil {
		return false, err
	}
	return true, r.Desk.Deny(tx, card, m.GetText())
}
