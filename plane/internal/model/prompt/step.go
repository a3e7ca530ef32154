package prompt

import (
	"slices"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/tool/spill"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// The kinds of card that park a turn.
const (
	CallCard   = "call"
	ResultCard = "result"
)

// Move is one call of a reply, and how far it has got.
type Move struct {
	Asked *squadv1.Call
	// Card asks whether it may run, and Review whether the model may see its result.
	Card, Review *squadv1.Approval
	// Started is its Call entry: from then on it may have had effects.
	Started *squadv1.Entry
	Result  *squadv1.Result
}

// Waiting says whether the move needs a decision from the operator.
func (m *Move) Waiting() bool {
	const pending = squadv1.ApprovalState_APPROVAL_STATE_PENDING
	return m.Card.GetState() == pending || m.Review.GetState() == pending
}

// EditRemark tells the model what ran in place of what it asked for.
func EditRemark(m *Move) string {
	return "The operator edited this call. It ran with these arguments instead: " + spill.Excerpt(m.Started.GetCall().GetArguments(), spill.Limit)
}

// Step is the calls of the latest reply. It derives from the log alone, which is how a turn finds
// its place after a restart.
type Step struct{ Moves []*Move }

// Apply takes in the next entry.
func (s *Step) Apply(e *squadv1.Entry) {
	switch body := e.GetBody().(type) {
	case *squadv1.Entry_Reply:
		s.Moves = nil
		for _, call := range body.Reply.GetCalls() {
			s.Moves = append(s.Moves, &Move{Asked: call})
		}
	case *squadv1.Entry_Call:
		s.find(body.Call.GetId()).Started = e
	case *squadv1.Entry_Result:
		s.find(body.Result.GetCallId()).Result = body.Result
	case *squadv1.Entry_Approval:
		switch card := body.Approval; card.GetKind() {
		case CallCard:
			s.find(card.GetCall().GetId()).Card = card
		case ResultCard:
			s.find(card.GetCall().GetId()).Review = card
		}
	}
}

// find returns a throw-away move for an id that is not in this step.
func (s *Step) find(id string) *Move {
	for _, m := range s.Moves {
		if m.Asked.GetId() == id {
			return m
		}
	}
	return &Move{}
}

// Next returns the first move that is not finished, or nil.
func (s *Step) Next() *Move {
	for _, m := range s.Moves {
		if m.Result == nil || m.Waiting() {
			return m
		}
	}
	return nil
}

// LastStep reads the latest step of the turn that began at the seq turn.
func LastStep(tx *store.Tx, head *squadv1.Cursor, turn uint64) (*Step, error) {
	var recent []*squadv1.Entry
	err := conversation.Scan(tx, conversation.Span{Conversation: head.GetConversation(), Before: head.GetSeq() + 1}, func(e *squadv1.Entry) bool {
		recent = append(recent, e)
		return e.GetReply() == nil && e.GetSeq() > turn
	})
	step := &Step{}
	for _, e := range slices.Backward(recent) {
		step.Apply(e)
	}
	return step, err
}
