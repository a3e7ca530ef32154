package outbox

import (
	"slices"

	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Later returns the terms for a turn that carries on from t, such as a wake-up. That turn answers
// where t does and has t's restrictions, but none of its standing approvals.
func (o *Outbox) Later(t policy.Turn) *squadv1.Terms {
	from := t.Origin.GetTerms()
	terms := &squadv1.Terms{
		Deliver: o.Destinations(t.Origin), DraftOnly: from.GetDraftOnly(), Fresh: from.GetFresh(),
		Chain: from.GetChain(), Hops: from.GetHops(),
	}
	if len(from.GetTools()) > 0 {
		terms.Tools = slices.Concat(from.GetTools(), from.GetApprovedTools())
	}
	if terms.GetFresh() {
		terms.Conversation = t.Conversation
	}
	return terms
}
