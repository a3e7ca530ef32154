package conversation_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

var (
	errUndo     = errors.New("rolled back")
	errCaughtUp = errors.New("caught up")
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The log is compared with plain slices. Conversations share one table, so each is also a check
// that none reads into its neighbours.
func TestTheLogIsWhatWasCommitted(t *testing.T) {
	dir := t.TempDir()
	var db *store.DB
	var agents *agent.Registry
	var log *conversation.Log
	open := func(t rapid.TB) {
		var err error
		db, err = store.Open(dir)
		must(t, err)
		cfg, err := settings.Open(db)
		must(t, err)
		agents, err = agent.Open(db, cfg)
		must(t, err)
		log = conversation.New(db, agents)
	}
	open(t)
	t.Cleanup(func() { must(t, db.Close()) })
	made := 0

	rapid.Check(t, func(t *rapid.T) {
		made++
		name := fmt.Sprint("a", made)
		_, err := agents.Create(name, nil)
		must(t, err)
		head, err := db.Read(func(tx *store.Tx) (*squadv1.Cursor, error) { return conversation.Head(tx, name) })
		must(t, err)
		current := head.GetConversation()
		want := map[uint64][]string{current: nil}
		pick := func() uint64 { return rapid.SampledFrom(slices.Sorted(maps.Keys(want))).Draw(t, "conversation") }
		text := rapid.Custom(func(t *rapid.T) string {
			return rapid.String().Draw(t, "text") + strings.Repeat("x", rapid.SampledFrom([]int{0, 0, 900, 5000}).Draw(t, "padding"))
		})

		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				texts, undo := rapid.SliceOfN(text, 0, 6).Draw(t, "texts"), rapid.IntRange(0, 3).Draw(t, "undo") == 3
				err := db.Update(func(tx *store.Tx) error {
					var batch []*squadv1.Entry
					for _, said := range texts {
						batch = append(batch, &squadv1.Entry{Body: &squadv1.Entry_Reply{Reply: &squadv1.Reply{Text: said}}})
					}
					if err := log.Append(tx, name, batch...); err != nil || !undo {
						return err
					}
					return errUndo
				})
				if !undo {
					must(t, err)
					want[current] = append(want[current], texts...)
				}
			},
			// As /new does, or with forget as /clear does: in one commit, which leaves emptied pages in its view.
			"start another": func(t *rapid.T) {
				old, forget := current, rapid.Bool().Draw(t, "forget")
				must(t, db.Update(func(tx *store.Tx) (err error) {
					if forget {
						must(t, conversation.Delete(tx, name, old))
						delete(want, old)
					}
					for id, texts := range want {
						if got := conversation.Length(tx, id); got != uint64(len(texts)) {
							t.Errorf("within the commit, conversation %d has %d entries, want %d", id, got, len(texts))
						}
					}
					current, err = log.Open(tx, name, 0)
					return err
				}))
				want[current] = nil
			},
			"reopen": func(t *rapid.T) {
				current = pick()
				must(t, db.Update(func(tx *store.Tx) error {
					_, err := log.Open(tx, name, current)
					return err
				}))
			},
			"restart": func(t *rapid.T) {
				must(t, db.Close())
				open(t)
			},
			"page": func(t *rapid.T) {
				id, backwards := pick(), rapid.Bool().Draw(t, "backwards")
				span := conversation.Span{Conversation: id, Limit: rapid.IntRange(0, 4).Draw(t, "limit"), Bytes: rapid.IntRange(0, 8000).Draw(t, "bytes")}
				if backwards {
					span.Before = math.MaxUint64
				}
				var got []string
				for more := true; more && span.Before != 1; {
					page, err := db.Read(func(tx *store.Tx) ([]*squadv1.Entry, error) { return conversation.List(tx, span) })
					must(t, err)
					for _, e := range page {
						if got, span.After = append(got, e.GetReply().GetText()), e.GetSeq(); backwards {
							span.Before = e.GetSeq()
						}
					}
					more = len(page) > 0
				}
				if backwards {
					slices.Reverse(got)
				}
				if !slices.Equal(got, want[id]) {
					t.Fatalf("paged %d entries of %d, or other ones", len(got), len(want[id]))
				}
			},
			"resume a watch": func(t *rapid.T) {
				id := pick()
				after := rapid.IntRange(0, len(want[id])).Draw(t, "after")
				expected := want[id][after:]
				if id != current {
					expected = slices.Concat(expected, []string{"restart"}, want[current])
				}
				var got []string
				err := log.Watch(context.Background(), name, &squadv1.Cursor{Conversation: id, Seq: uint64(after)}, conversation.Watcher{
					Tail:    math.MaxUint64,
					Restart: func(*squadv1.Cursor) error { got = append(got, "restart"); return nil },
					Entry:   func(e *squadv1.Entry) error { got = append(got, e.GetReply().GetText()); return nil },
					Inbox:   func(*squadv1.Cursor) error { return errCaughtUp },
				})
				if !errors.Is(err, errCaughtUp) || !slices.Equal(got, expected) {
					t.Fatalf("watched %d entries of %d, or other ones: %v", len(got), len(expected), err)
				}
			},
		})
	})
}
