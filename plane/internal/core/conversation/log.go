// Package conversation keeps conversations: one append-only log each, of which one per agent is current.
package conversation

import (
	"errors"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

var (
	entries = store.Proto[squadv1.Entry]("log")           // by conversation and seq
	drops   = store.JSON[struct{}]("drops")               // by conversation and seq
	owned   = store.JSON[struct{}]("conversations")       // by agent and conversation
	current = store.JSON[uint64]("current_conversations") // by agent
)

// Log writes conversations and tells their watchers.
type Log struct {
	db *store.DB

	mu   sync.Mutex
	hubs map[string]*hub
}

// New returns the log. Every agent starts with an empty conversation.
func New(db *store.DB, agents *agent.Registry) *Log {
	l := &Log{db: db, hubs: map[string]*hub{}}
	agents.Hook(agent.Hooks{
		Create: func(tx *store.Tx, name string) error {
			_, err := l.Open(tx, name, 0)
			return err
		},
		Purge: l.purge,
	})
	return l
}

// Head returns the end of an agent's current conversation.
func Head(tx *store.Tx, name string) (*squadv1.Cursor, error) {
	id, err := current.Get(tx, store.Name(name))
	if err != nil {
		return nil, err
	}
	if id == nil {
		return nil, deleted(name)
	}
	return &squadv1.Cursor{Conversation: *id, Seq: Length(tx, *id)}, nil
}

func deleted(name string) error { return fault.NotFound.New("%s has been deleted", name) }

// Length returns the seq of a conversation's last entry.
func Length(tx *store.Tx, conversation uint64) uint64 {
	for _, key := range entries.Keys(tx, store.Range{Prefix: store.Number(conversation), Backwards: true, Limit: 1}) {
		return key.LastNumber()
	}
	return 0
}

// Append adds entries to an agent's current conversation, filling in their seq and time.
func (l *Log) Append(tx *store.Tx, name string, batch ...*squadv1.Entry) error {
	if len(batch) == 0 {
		return nil
	}
	head, err := Head(tx, name)
	if err != nil {
		return err
	}
	prefix, now, settles := store.Number(head.GetConversation()), timestamppb.Now(), false
	for _, e := range batch {
		head.Seq++
		e.Seq, e.Time = head.GetSeq(), now
		if err := errors.Join(entries.Put(tx, prefix.Number(e.GetSeq()), e), index(tx, head.GetConversation(), e)); err != nil {
			return err
		}
		switch body := e.GetBody().(type) {
		case *squadv1.Entry_Message, *squadv1.Entry_Reply, *squadv1.Entry_Result, *squadv1.Entry_Notice, *squadv1.Entry_Summary, *squadv1.Entry_End:
			settles = true
		case *squadv1.Entry_Drop:
			if err := drops.Put(tx, prefix.Number(body.Drop.GetSeq()), &struct{}{}); err != nil {
				return err
			}
		}
	}
	tx.OnCommit(func() { l.hub(name).advance(head, settles) })
	return nil
}

// Span picks entries of one conversation.
type Span struct {
	Conversation uint64
	// After, or Before if it is set, is the seq to start from, not included. Before goes backwards.
	After, Before uint64
	// Limit and Bytes, if set, bound the span as in store.Range.
	Limit, Bytes int
}

func (s Span) keys() store.Range {
	prefix := store.Number(s.Conversation)
	r := store.Range{Prefix: prefix, Past: prefix.Number(s.After), Limit: s.Limit, Bytes: s.Bytes}
	if s.Before > 0 {
		r.Past, r.Backwards = prefix.Number(s.Before), true
	}
	return r
}

// Scan calls fn for each entry in s until it returns false.
func Scan(tx *store.Tx, s Span, fn func(*squadv1.Entry) bool) error {
	return entries.Scan(tx, s.keys(), func(_ store.Key, e *squadv1.Entry) bool { return fn(e) })
}

// List returns the entries in s.
func List(tx *store.Tx, s Span) ([]*squadv1.Entry, error) { return entries.List(tx, s.keys()) }

// Get returns one entry, or nil.
func Get(tx *store.Tx, conversation, seq uint64) (*squadv1.Entry, error) {
	return entries.Get(tx, store.Number(conversation).Number(seq))
}

// Dropped returns the seqs that Drop entries have named.
func Dropped(tx *store.Tx, conversation uint64) map[uint64]bool {
	seqs := map[uint64]bool{}
	for _, key := range drops.Keys(tx, store.Range{Prefix: store.Number(conversation)}) {
		seqs[key.LastNumber()] = true
	}
	return seqs
}

// All returns an agent's conversations, newest first.
func All(tx *store.Tx, name string) []uint64 {
	var ids []uint64
	for _, key := range owned.Keys(tx, store.Range{Prefix: store.Name(name), Backwards: true}) {
		ids = append(ids, key.LastNumber())
	}
	return ids
}

// Owned fails unless the conversation is the agent's.
func Owned(tx *store.Tx, name string, conversation uint64) error {
	found, err := owned.Get(tx, store.Name(name).Number(conversation))
	if err == nil && found == nil {
		return fault.NotFound.New("%s has no conversation %d; /history lists them", name, conversation)
	}
	return err
}

// Open makes a conversation the agent's current one: a new one, given 0. No turn may be running.
func (l *Log) Open(tx *store.Tx, name string, conversation uint64) (_ uint64, err error) {
	if conversation != 0 {
		err = Owned(tx, name, conversation)
	} else if conversation, err = owned.Next(tx); err == nil {
		err = owned.Put(tx, store.Name(name).Number(conversation), &struct{}{})
	}
	if err != nil {
		return 0, err
	}
	head := &squadv1.Cursor{Conversation: conversation, Seq: Length(tx, conversation)}
	tx.OnCommit(func() { l.hub(name).advance(head, true) })
	return conversation, current.Put(tx, store.Name(name), &conversation)
}

// Delete removes a conversation that is not current.
func Delete(tx *store.Tx, name string, conversation uint64) error {
	key := store.Number(conversation)
	return errors.Join(entries.DeleteAll(tx, key), drops.DeleteAll(tx, key), threads.DeleteAll(tx, key), owned.Delete(tx, store.Name(name).Number(conversation)))
}

func (l *Log) purge(tx *store.Tx, name string) error {
	for _, id := range All(tx, name) {
		if err := Delete(tx, name, id); err != nil {
			return err
		}
	}
	tx.OnCommit(func() { l.closeHub(name) })
	return current.Delete(tx, store.Name(name))
}
