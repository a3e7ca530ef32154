// Package outbox carries answers, and whatever else a channel has to say, to the outside. An item
// is queued in the commit that causes it and tried until it is sent, so it goes at least once: a
// crash between sending it and noting that sends it again.
package outbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// maxQueued bounds one agent's items on one channel.
const maxQueued = 1000

var items = store.JSON[record]("outbox")

// record is an Item as it is stored.
type record struct {
	Item
	To store.Message[*squadv1.Destination] `json:"to"`
}

func (item *Item) save(tx *store.Tx) error {
	return items.Put(tx, item.key(), &record{*item, store.Wrap(item.To)})
}

func (r *record) item() *Item {
	r.Item.To = r.To.Proto
	return &r.Item
}

// Kind says what an item is. A channel may add kinds for its own items.
type Kind string

// The kinds that turns queue, and that of a channel's own words.
const (
	Answer  Kind = "answer"
	Failure Kind = "failure"
	Pause   Kind = "pause"
	Notice  Kind = "notice"
)

// Item is one thing to send.
type Item struct {
	// ID is unique on the plane and the same at each attempt. Put sets it, and Queued.
	ID     uint64    `json:"id"`
	Queued time.Time `json:"queued"`
	// Agent is empty for an item of the plane's own.
	Agent string               `json:"agent"`
	To    *squadv1.Destination `json:"-"`
	Kind  Kind                 `json:"kind"`
	// Text is Markdown that a model may have written.
	Text string `json:"text"`
	// From is the channel that started the turn, such as "schedule:nightly"; Conversation and Turn
	// say where that turn is.
	From         string `json:"from,omitempty"`
	Conversation uint64 `json:"conversation,omitempty"`
	Turn         uint64 `json:"turn,omitempty"`
	// Data is the channel's own.
	Data json.RawMessage `json:"data,omitempty"`
	// Parts counts the pieces that have gone out; see Advance.
	Parts int `json:"parts,omitempty"`

	Attempts int       `json:"attempts,omitempty"`
	Due      time.Time `json:"due,omitzero"`
}

// Channel is a way out.
type Channel struct {
	// Send makes one attempt. Its error is shown to the operator, so it must contain no secret; see
	// Permanent and After. Items for one destination come in order, one at a time.
	Send func(context.Context, *Item) error
	// Drafts says that Send leaves a draft when To.Draft is set. Without it, it gets no such item.
	Drafts bool
	// Audience names those who read at a destination, as "channel:id", or returns "" if only the
	// operator does. Without it, every destination counts as an outside thread of its own.
	Audience func(*store.Tx, *squadv1.Destination) string
	// Check, if set, says why an agent can't deliver there now, such as that nobody is paired.
	Check func(agent string, to *squadv1.Destination) error
}

// Deps are the parts of the plane that the outbox uses.
type Deps struct {
	DB     *store.DB
	Agents *agent.Registry
	Log    *conversation.Log
	Feed   *feed.Feed
}

// Outbox is the queue. Add channels and listeners before Run.
type Outbox struct {
	Deps
	Feature   feature.Feature
	channels  map[string]Channel
	listeners []func(*store.Tx, *Item, error) error

	mu      sync.Mutex
	ctx     context.Context // nil unless running
	lanes   map[string]*lane
	sending sync.WaitGroup
}

// New returns the outbox, which queues the answer at the end of every turn.
func New(deps Deps) *Outbox {
	o := &Outbox{Deps: deps, channels: map[string]Channel{}, lanes: map[string]*lane{}}
	o.Agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error { return items.DeleteAll(tx, store.Name(name)) }})
	o.Feature = feature.Feature{Hooks: feature.Hooks{Ended: o.ended, Paused: o.paused}, Loop: o.Run}
	return o
}

// Handle adds a channel. It also gets the items of "name:anything".
func (o *Outbox) Handle(name string, c Channel) {
	if c.Audience == nil {
		c.Audience = func(_ *store.Tx, to *squadv1.Destination) string {
			return name + ":" + cmp.Or(to.GetThread(), to.GetRecipient())
		}
	}
	o.channels[name] = c
}

// OnLost calls fn in the commit that gives up on an item.
func (o *Outbox) OnLost(fn func(tx *store.Tx, item *Item, cause error) error) {
	o.listeners = append(o.listeners, fn)
}

func (o *Outbox) channel(to *squadv1.Destination) (Channel, error) {
	name, _, _ := strings.Cut(to.GetChannel(), ":")
	c, known := o.channels[name]
	switch {
	case !known:
		return c, fault.Precondition.New("this plane has no %s channel", name)
	case to.GetDraft() && !c.Drafts:
		return c, fault.Precondition.New("%s has nowhere to keep drafts, so this one is only in the conversation", name)
	}
	return c, nil
}

// Check says why an agent can't deliver to a destination now, or returns nil.
func (o *Outbox) Check(agent string, to *squadv1.Destination) error {
	c, err := o.channel(to)
	if err != nil || c.Check == nil {
		return err
	}
	return c.Check(agent, to)
}

func (item *Item) channelKey() store.Key { return store.Name(item.Agent).Name(item.To.GetChannel()) }

// laneKey is shared by the items that must stay in order.
func (item *Item) laneKey() store.Key {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", item.To.GetThread(), item.To.GetRecipient()))
	return append(item.channelKey(), sum[:16]...)
}

func (item *Item) key() store.Key { return item.laneKey().Number(item.ID) }

// Put queues an item with the rest of tx. If it is refused (fault.Precondition or Exhausted), it
// has written nothing.
func (o *Outbox) Put(tx *store.Tx, item Item) (err error) {
	if _, err := o.channel(item.To); err != nil {
		return err
	}
	if len(items.Keys(tx, store.Range{Prefix: item.channelKey(), Limit: maxQueued})) == maxQueued {
		return fault.Exhausted.New("%d messages already wait to go by %s", maxQueued, item.To.GetChannel())
	}
	if item.ID, err = items.Next(tx); err != nil {
		return err
	}
	item.Queued = time.Now()
	tx.OnCommit(func() { o.kick(item.laneKey()) })
	return item.save(tx)
}

// TryPut is Put for an item that can be done without: if the outbox is full, the item is dropped and
// the commit goes on.
func (o *Outbox) TryPut(tx *store.Tx, item Item) error {
	if err := o.Put(tx, item); !errors.Is(err, fault.Exhausted) {
		return err
	}
	return nil
}

// Advance is for a Send that goes out in pieces: it adds one to item.Parts on disk, so that the
// next attempt can start after those that have gone.
func (o *Outbox) Advance(item *Item) error {
	item.Parts++
	return o.DB.Update(func(tx *store.Tx) error { return rewrite(tx, item) })
}

// rewrite stores an item again, unless it has been purged.
func rewrite(tx *store.Tx, item *Item) error {
	if !queued(tx, item) {
		return nil
	}
	return item.save(tx)
}

func queued(tx *store.Tx, item *Item) bool {
	return len(items.Keys(tx, store.Range{Prefix: item.key()})) > 0
}
