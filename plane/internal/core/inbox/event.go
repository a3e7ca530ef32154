package inbox

import (
	"github.com/squadplane/squad/plane/internal/base/store"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Event is something said to an agent, by any channel.
type Event struct {
	Agent  string
	Origin *squadv1.Origin
	Text   string
	// Instruction is what the operator said beforehand to do with such a text, which stays data.
	Instruction string
	// Remark tells the model, in the plane's voice, what this is. It must contain no outside text.
	Remark string
	// Typed says that the operator wrote it just now, unlike a schedule that speaks for them. It
	// lets a removed agent's events through again, and denies the card that the agent waits on.
	Typed bool
}

// Deliverer is the loop, as a feature that starts turns needs it.
type Deliverer interface {
	// Deliver queues an event in the caller's own commit.
	Deliver(*store.Tx, Event) (*squadv1.Receipt, error)
}
