package hosts

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// By stands in for a tool's call when hosts are used outside a turn. agent may be Operator.
func By(agent string) tool.Call { return tool.Call{Agent: agent} }

// stalled is a turn that met an untrusted key.
type stalled struct {
	Origin       store.Message[*squadv1.Origin] `json:"origin"`
	Conversation uint64                         `json:"conversation"`
}

// withTurn adds by's turn, keeping only the latest of each channel, so that a schedule which met
// the key all night resumes once.
func withTurn(turns []stalled, by tool.Call) []stalled {
	if by.Origin == nil {
		return turns
	}
	turns = slices.DeleteFunc(turns, func(s stalled) bool { return s.Origin.Proto.GetChannel() == by.Origin.GetChannel() })
	return append(turns, stalled{store.Wrap(by.Origin), by.Conversation})
}

// Asked describes, for by, a card that AskAboutKeys returned.
func Asked(by tool.Call, card string) string {
	said := fmt.Sprintf("card %[1]s asks the operator whether to trust it (squad approve %[1]s)", card)
	if by.Origin != nil {
		said += ", and you will be woken if they do"
	}
	return said
}

// resume wakes the turns that an untrusted key stopped. Each keeps its origin, so it may do no more
// than before, and its answer goes the same way.
func (hs *Hosts) resume(tx *store.Tx, agent string, asked *question) error {
	head, err := conversation.Head(tx, agent)
	if err != nil {
		return err
	}
	var addresses []string
	for _, key := range asked.Keys {
		addresses = append(addresses, key.Address)
	}
	for _, s := range asked.Turns {
		if terms := s.Origin.Proto.GetTerms(); terms.GetFresh() {
			terms.Conversation = s.Conversation
		} else if s.Conversation != head.GetConversation() {
			continue // the operator has moved on, and the model would not know what with
		}
		_, err := hs.Turns.Deliver(tx, inbox.Event{
			Agent: agent, Origin: s.Origin.Proto, Text: fmt.Sprintf("Card %s is approved: the SSH key of %s is now trusted.", asked.Card, strings.Join(addresses, ", ")),
			Remark: "The plane says this. Carry on with what that key held up, if it is still wanted, and repeat nothing that has already run.",
		})
		if fault.Of(err) != "" { // a full inbox, say, which is no reason to refuse the yes
			slog.Warn("a turn that waited for a host's key was not taken up", "agent", agent, "error", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}
