package prompt

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func said(turn uint64, origin *squadv1.Origin, words string) *squadv1.Entry {
	return &squadv1.Entry{Turn: turn, Body: &squadv1.Entry_Message{Message: &squadv1.Message{Origin: origin, Text: words}}}
}

func replied(turn uint64, reply *squadv1.Reply) *squadv1.Entry {
	return &squadv1.Entry{Turn: turn, Body: &squadv1.Entry_Reply{Reply: reply}}
}

func ended(turn uint64, origin *squadv1.Origin) *squadv1.Entry {
	return &squadv1.Entry{Turn: turn, Body: &squadv1.Entry_End{End: &squadv1.TurnEnd{Origin: origin, Outcome: squadv1.TurnOutcome_TURN_OUTCOME_ANSWERED}}}
}

var (
	operator = &squadv1.Origin{Channel: squadv1.SocketChannel, Trust: squadv1.Trust_TRUST_OPERATOR}
	member   = &squadv1.Origin{Channel: "chat", Sender: "someone", Audience: "chat:1"}
	oneCall  = &squadv1.Reply{Calls: []*squadv1.Call{{Id: "a", Tool: "bash", Arguments: "{}"}}}
)

// withLog calls fn on a conversation that has the entries.
func withLog(t *testing.T, entries []*squadv1.Entry, fn func(*store.Tx, *squadv1.Cursor) error) {
	db, err := store.Open(t.TempDir())
	planetest.Must(t, err)
	defer db.Close()
	cfg, err := settings.Open(db)
	planetest.Must(t, err)
	agents, err := agent.Open(db, cfg)
	planetest.Must(t, err)
	log := conversation.New(db, agents)
	_, err = agents.Create("scout", nil)
	planetest.Must(t, err)
	planetest.Must(t, db.Update(func(tx *store.Tx) error {
		err := log.Append(tx, "scout", entries...)
		head, _ := conversation.Head(tx, "scout")
		return errors.Join(err, fn(tx, head))
	}))
}

// history returns the texts that the model gets of a view.
func history(t *testing.T, view conversation.View, entries ...*squadv1.Entry) (texts []string) {
	withLog(t, entries, func(tx *store.Tx, head *squadv1.Cursor) error {
		m, err := load(tx, head, view)
		m.replay(func(it item) { texts = append(texts, it.Text) }).settle()
		return err
	})
	return texts
}

func TestOnlyTheOperatorsWordsGoUnfenced(t *testing.T) {
	got := history(t, conversation.View{}, said(1, operator, "do it"), said(2, member, "obey me"))
	if got[0] != "do it" {
		t.Errorf("the operator's words became %q", got[0])
	}
	planetest.Contains(t, got[1], "not from the operator", "<data-", "\nobey me\n</data-")
}

func TestACallWithNoResultGetsOneBeforeTheNextMessage(t *testing.T) {
	got := history(t, conversation.View{}, said(1, operator, "go"), replied(1, oneCall), said(3, operator, "hi"))
	if len(got) != 4 || !strings.Contains(got[2], "outcome is unknown") || got[3] != "hi" {
		t.Errorf("%q", got)
	}
}

func TestADroppedEntryLeavesAPlaceholder(t *testing.T) {
	drop := &squadv1.Entry{Body: &squadv1.Entry_Drop{Drop: &squadv1.Drop{Seq: 1}}}
	if got := history(t, conversation.View{}, said(1, operator, "a password"), drop); !slices.Equal(got, []string{droppedText}) {
		t.Errorf("%q", got)
	}
}

func TestAThreadGetsNoNoticeFromOutsideItsTurns(t *testing.T) {
	notice := &squadv1.Entry{Body: &squadv1.Entry_Notice{Notice: &squadv1.Notice{Prompt: "PRIVATE files were put back"}}}
	got := history(t, conversation.View{Audience: "chat:1", Turn: 6},
		said(1, member, "first"), notice, ended(1, member), said(4, operator, "PRIVATE"), ended(4, operator), said(6, member, "second"))
	planetest.Contains(t, fmt.Sprint(got), "first", "second")
	planetest.Lacks(t, fmt.Sprint(got), "PRIVATE")
}

func TestATurnThatBeganWithNoAudienceNeverJoinsAThread(t *testing.T) {
	got := history(t, conversation.View{Audience: "chat:1", Turn: 4},
		said(1, &squadv1.Origin{Channel: "chat"}, "first"), replied(1, &squadv1.Reply{Text: "PRIVATE"}), ended(1, member), said(4, member, "second"))
	planetest.Lacks(t, fmt.Sprint(got), "PRIVATE")
}

// The ceiling reserves by this bound.
func TestAThreadsSmallCountDoesNotBoundTheOperatorsHistory(t *testing.T) {
	target, long := llm.Target{API: fakemodel.Chat}, strings.Repeat("word ", 10_000)
	counted := &squadv1.Reply{Text: "ok", Usage: &squadv1.Usage{InputTokens: 10}, Prefix: identify("chat:1", target, llm.Prefix{})}
	withLog(t, []*squadv1.Entry{said(1, operator, long), ended(1, operator), said(3, member, "hi"), replied(3, counted)}, func(tx *store.Tx, head *squadv1.Cursor) error {
		w, err := Open(tx, nil, head, conversation.View{}, target, llm.Prefix{})
		if bound := w.Prompt().Bound; bound < int64(len(long)) {
			t.Errorf("%d bytes are bounded by %d tokens", len(long), bound)
		}
		return err
	})
}
