// Package approval keeps cards: every question that waits for the operator, whatever raised it.
package approval

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	patience = 24 * time.Hour
	// hurried is how long a card lasts when other events wait behind it.
	hurried = time.Hour
	// remembered is how many decided cards are kept, so that a second decision can be told of the first.
	remembered = 1000
	maxReason  = 2000
	maxAnswer  = 16 << 10
)

type verdict struct {
	ID       string `json:"id"`
	Approved bool   `json:"approved"`
	Reason   string `json:"reason,omitempty"`
}

var (
	cards    = store.Proto[squadv1.Approval]("approvals") // pending, by number
	verdicts = store.JSON[verdict]("verdicts")            // by number
)

// Kind is what the raiser of one kind of card does about the answer.
type Kind struct {
	// Edit, for editable cards, checks new arguments and returns the call that would run.
	Edit func(card *squadv1.Approval, arguments string) (*squadv1.Call, error)
	// Decided acts on the answer, in the commit that records it.
	Decided func(tx *store.Tx, card *squadv1.Approval) error
}

// Desk keeps the pending cards. Add kinds before Start.
type Desk struct {
	db     *store.DB
	agents *agent.Registry
	log    *conversation.Log
	feed   *feed.Feed
	kinds  map[string]Kind
	raised []func(*store.Tx, *squadv1.Approval) error

	mu     sync.Mutex
	timers map[string]*time.Timer // by card; nil once closed
}

// New returns the desk.
func New(db *store.DB, agents *agent.Registry, log *conversation.Log, lines *feed.Feed) *Desk {
	d := &Desk{db: db, agents: agents, log: log, feed: lines, kinds: map[string]Kind{}, timers: map[string]*time.Timer{}}
	agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error {
		pending, err := d.Pending(tx, name)
		for _, card := range pending {
			err = errors.Join(err, d.drop(tx, card))
		}
		return err
	}})
	return d
}

// Handle adds a kind of card.
func (d *Desk) Handle(name string, kind Kind) { d.kinds[name] = kind }

// OnRaise calls fn in the commit that stores a card.
func (d *Desk) OnRaise(fn func(*store.Tx, *squadv1.Approval) error) { d.raised = append(d.raised, fn) }

// Start counts the stored cards in their agents' state, and starts their expiry timers.
func (d *Desk) Start() error {
	pending, err := d.db.Read(func(tx *store.Tx) ([]*squadv1.Approval, error) { return cards.List(tx, store.Range{}) })
	for _, card := range pending {
		d.agents.Set(card.GetAgent(), func(a *squadv1.Agent) { a.PendingApprovals++ })
	}
	for _, card := range pending {
		d.arm(card.GetId(), card.GetExpires().AsTime())
	}
	return err
}

// Close stops the expiry timers.
func (d *Desk) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, timer := range d.timers {
		timer.Stop()
	}
	d.timers = nil
}

// number returns the number in a card's id. Two random letters follow it, so that a slip of one
// digit does not approve the card next to it.
func number(id string) uint64 {
	n, _ := strconv.ParseUint(strings.TrimRight(id, "abcdefghijklmnopqrstuvwxyz"), 10, 64)
	return n
}

func key(id string) store.Key { return store.Number(number(id)) }

// Raise stores a card, filling in its id, state and times. The caller logs it with Entry.
func (d *Desk) Raise(tx *store.Tx, card *squadv1.Approval) error {
	const letters = "abcdefghjkmnpqrstuvwxyz"
	n, err := cards.Next(tx)
	if err != nil {
		return err
	}
	salt, now := rand.Text(), time.Now()
	card.Id = fmt.Sprintf("%d%c%c", n, letters[int(salt[0])%len(letters)], letters[int(salt[1])%len(letters)])
	card.State = squadv1.ApprovalState_APPROVAL_STATE_PENDING
	card.Created, card.Expires = timestamppb.New(now), timestamppb.New(now.Add(patience))
	tx.OnCommit(func() {
		d.agents.Set(card.GetAgent(), func(a *squadv1.Agent) { a.PendingApprovals++ })
		d.arm(card.GetId(), card.GetExpires().AsTime())
	})
	for _, fn := range d.raised {
		if err := fn(tx, card); err != nil {
			return err
		}
	}
	return errors.Join(
		cards.Put(tx, key(card.GetId()), card),
		d.feed.Add(tx, feed.Line{Agent: card.GetAgent(), Label: "asks", Text: fmt.Sprintf("%s (squad approve %s)", text.Line(card.GetTitle(), 300), card.GetId())}),
	)
}

// Entry is a card as the log has it.
func Entry(card *squadv1.Approval) *squadv1.Entry {
	return &squadv1.Entry{Body: &squadv1.Entry_Approval{Approval: card}}
}

// Pending returns an agent's cards, oldest first.
func (d *Desk) Pending(tx *store.Tx, name string) (pending []*squadv1.Approval, err error) {
	err = cards.Scan(tx, store.Range{}, func(_ store.Key, card *squadv1.Approval) bool {
		if card.GetAgent() == name {
			pending = append(pending, card)
		}
		return true
	})
	return pending, err
}

// Find returns a pending card, or says what became of it.
func Find(tx *store.Tx, id string) (*squadv1.Approval, error) {
	id = strings.ToLower(strings.TrimSpace(id))
	card, err := cards.Get(tx, key(id))
	if err != nil || card != nil && card.GetId() == id {
		return card, err
	}
	switch v, err := verdicts.Get(tx, key(id)); {
	case err != nil:
		return nil, err
	case v == nil || v.ID != id:
		return nil, fault.NotFound.New("no card has the id %.40q; `squad approvals` lists them", id)
	case v.Approved:
		return nil, fault.Precondition.New("card %s was already approved", id)
	default:
		return nil, fault.Precondition.New("%s", strings.TrimSuffix("card "+id+" was already denied: "+v.Reason, ": "))
	}
}

// Hurry shortens a card's life, because other events wait behind it.
func (d *Desk) Hurry(tx *store.Tx, card *squadv1.Approval) error {
	due := card.GetCreated().AsTime().Add(hurried)
	if !due.Before(card.GetExpires().AsTime()) {
		return nil
	}
	card.Expires = timestamppb.New(due)
	tx.OnCommit(func() { d.arm(card.GetId(), due) })
	return cards.Put(tx, key(card.GetId()), card)
}

func (d *Desk) arm(id string, due time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if timer := d.timers[id]; timer != nil {
		timer.Reset(time.Until(due))
	} else if d.timers != nil {
		d.timers[id] = time.AfterFunc(time.Until(due), func() { d.expire(id) })
	}
}

func (d *Desk) expire(id string) {
	err := d.db.Update(func(tx *store.Tx) error {
		card, err := Find(tx, id)
		if err != nil {
			return err
		}
		return d.Deny(tx, card, "nobody answered in "+show.Duration(time.Since(card.GetCreated().AsTime())))
	})
	if err != nil && fault.Of(err) == "" {
		slog.Error("a card could not be expired", "card", id, "error", err)
		d.arm(id, time.Now().Add(time.Minute))
	}
}

// Approve says yes to a pending card, with other arguments if any are given.
func (d *Desk) Approve(id, arguments string) (*squadv1.Approval, error) {
	return d.approve(id, arguments, "")
}

func (d *Desk) approve(id, arguments, answer string) (card *squadv1.Approval, err error) {
	if answer = strings.TrimSpace(text.Valid(answer)); len(answer) > maxAnswer {
		return nil, fault.Invalid.New("the answer has %d bytes, and can have 16 KiB", len(answer))
	}
	var edited *squadv1.Call
	if arguments != "" {
		if card, err = d.db.Read(func(tx *store.Tx) (*squadv1.Approval, error) { return Find(tx, id) }); err != nil {
			return nil, err
		}
		if !card.GetEditable() {
			return nil, fault.Invalid.New("card %s has no arguments to edit; approve or deny it as it is", card.GetId())
		}
		if edited, err = d.kinds[card.GetKind()].Edit(card, arguments); err != nil {
			return nil, fault.Invalid.New("%w; the card is still pending", err)
		}
	}
	err = d.db.Update(func(tx *store.Tx) (err error) {
		if card, err = Find(tx, id); err != nil {
			return err
		}
		if answer != "" && !card.GetAnswerable() {
			return fault.Invalid.New("card %s is not a question; approve it with no more words, or deny it with a reason", card.GetId())
		}
		if edited != nil {
			card.Call, card.Edited = edited, edited.GetArguments() != card.GetCall().GetArguments()
		}
		card.State, card.Reason = squadv1.ApprovalState_APPROVAL_STATE_APPROVED, answer
		said := card.GetTitle()
		if card.GetEdited() {
			said = "as edited, " + edited.GetTool() + ": " + edited.GetSummary()
		}
		return d.decide(tx, card, feed.Line{Label: "approved", Text: said})
	})
	return card, err
}

// Refuse says no to a pending card.
func (d *Desk) Refuse(id, reason string) (card *squadv1.Approval, err error) {
	err = d.db.Update(func(tx *store.Tx) (err error) {
		if card, err = Find(tx, id); err != nil {
			return err
		}
		return d.Deny(tx, card, reason)
	})
	return card, err
}

// Deny says no to a card that Find or Pending returned in the same transaction.
func (d *Desk) Deny(tx *store.Tx, card *squadv1.Approval, reason string) error {
	card.State, card.Reason = squadv1.ApprovalState_APPROVAL_STATE_DENIED, text.Line(reason, maxReason)
	said := strings.TrimSuffix(text.Line(card.GetTitle(), 200)+" — "+card.GetReason(), " — ")
	return d.decide(tx, card, feed.Line{Label: "denied", Text: said, Failed: true})
}

func (d *Desk) decide(tx *store.Tx, card *squadv1.Approval, line feed.Line) error {
	line.Agent = card.GetAgent()
	logged := proto.CloneOf(card)
	logged.Detail = "" // the log has it from when the card was raised
	entry := Entry(logged)
	if card.GetBlocking() {
		entry.Turn = card.GetTurn()
	}
	v := &verdict{ID: card.GetId(), Approved: card.GetState() == squadv1.ApprovalState_APPROVAL_STATE_APPROVED, Reason: card.GetReason()}
	old := store.Range{Past: store.Number(number(v.ID) - min(number(v.ID), remembered)), Backwards: true}
	return errors.Join(
		d.drop(tx, card),
		verdicts.DeleteKeys(tx, verdicts.Keys(tx, old)),
		verdicts.Put(tx, key(v.ID), v),
		d.log.Append(tx, card.GetAgent(), entry),
		d.feed.Add(tx, line),
		d.kinds[card.GetKind()].Decided(tx, card),
	)
}

func (d *Desk) drop(tx *store.Tx, card *squadv1.Approval) error {
	tx.OnCommit(func() {
		d.agents.Set(card.GetAgent(), func(a *squadv1.Agent) { a.PendingApprovals-- })
		d.mu.Lock()
		defer d.mu.Unlock()
		if timer := d.timers[card.GetId()]; timer != nil {
			timer.Stop()
			delete(d.timers, card.GetId())
		}
	})
	return cards.Delete(tx, key(card.GetId()))
}
