package conversation

import (
	"errors"
	"slices"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// threads lists the turns that have an audience. The value is the seq of the turn's last entry, or 0
// while it runs.
var threads = store.JSON[uint64]("thread_turns")

func threadKey(conversation uint64, audience string) store.Key {
	return store.Number(conversation).Name(audience)
}

// index notes where a turn with an audience begins and ends.
func index(tx *store.Tx, conversation uint64, e *squadv1.Entry) error {
	if audience := e.GetMessage().GetOrigin().GetAudience(); audience != "" && e.GetSeq() == e.GetTurn() {
		return threads.Put(tx, threadKey(conversation, audience).Number(e.GetTurn()), new(uint64))
	}
	if audience := e.GetEnd().GetOrigin().GetAudience(); audience != "" {
		// A turn that began with no audience may have read anything, so it never joins a thread.
		key := threadKey(conversation, audience).Number(e.GetTurn())
		if begun, err := threads.Get(tx, key); begun == nil {
			return err
		}
		return threads.Put(tx, key, &e.Seq)
	}
	return nil
}

// View is the part of a conversation that a turn may know. The zero value is the operator's, which
// has everything. An outside thread's has only that thread's turns.
type View struct {
	Audience string
	// Turn is the turn in progress.
	Turn uint64
}

// ViewOf returns a turn's view.
func ViewOf(t policy.Turn) View { return View{t.Audience(), t.Seq} }

// Back calls fn for the view's entries, from the one at the cursor back, until fn returns false. It
// reads no other thread's turns, so its cost does not grow with them.
func (v View) Back(tx *store.Tx, from *squadv1.Cursor, fn func(*squadv1.Entry) bool) (err error) {
	if v.Audience == "" {
		return Scan(tx, Span{Conversation: from.GetConversation(), Before: from.GetSeq() + 1}, fn)
	}
	more := true
	back := func(turn, last uint64) bool {
		err = Scan(tx, Span{Conversation: from.GetConversation(), Before: min(last, from.GetSeq()) + 1}, func(e *squadv1.Entry) bool {
			if e.GetTurn() == turn {
				more = fn(e)
			}
			return more && e.GetSeq() > turn
		})
		return more && err == nil
	}
	if !back(v.Turn, from.GetSeq()) {
		return err
	}
	thread := threadKey(from.GetConversation(), v.Audience)
	earlier := store.Range{Prefix: thread, Past: thread.Number(min(v.Turn, from.GetSeq()+1)), Backwards: true}
	indexErr := threads.Scan(tx, earlier, func(key store.Key, last *uint64) bool { return back(key.LastNumber(), *last) })
	return errors.Join(err, indexErr)
}

// Threads returns the first entry of the latest turn of each outside thread that an agent has had.
func Threads(tx *store.Tx, name string) (map[string]*squadv1.Entry, error) {
	latest := map[string]*squadv1.Entry{}
	for _, id := range All(tx, name) {
		for _, key := range slices.Backward(threads.Keys(tx, store.Range{Prefix: store.Number(id)})) {
			audience := key[len(store.Number(id)):].FirstName()
			if latest[audience] != nil {
				continue
			}
			first, err := Get(tx, id, key.LastNumber())
			if err != nil {
				return nil, err
			}
			latest[audience] = first
		}
	}
	return latest, nil
}

// Opening returns the messages that started a turn.
func Opening(tx *store.Tx, t policy.Turn) (opening []*squadv1.Message, err error) {
	err = Scan(tx, Span{Conversation: t.Conversation, After: t.Seq - 1}, func(e *squadv1.Entry) bool {
		if m := e.GetMessage(); m != nil {
			opening = append(opening, m)
		}
		return e.GetMessage() != nil
	})
	return opening, err
}
