package outbox

import (
	"slices"

	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Later gives the terms of a turn that carries on from this call's: all that narrows it and where
// it answers, but none of its approvals.
func (o *Outbox) Later(call tool.Call) *squadv1.Terms {
	from := call.Origin.GetTerms()
	terms := &squadv1.Terms{
		Deliver: o.Destinations(call.Origin), DraftOnly: from.GetDraftOnly(), Fresh: from.GetFresh(),
		Chain: from.GetChain(), Hops: from.GetHops(),
	}
	if len(from.GetTools()) > 0 {
		terms.Tools = slices.Concat(from.GetTools(), from.GetApprovedTools())
	}
	if terms.GetFresh() {
		terms.Conversation = call.Conversation
	}
	return terms
}
