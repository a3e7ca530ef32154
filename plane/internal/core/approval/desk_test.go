package approval

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	approved = squadv1.ApprovalState_APPROVAL_STATE_APPROVED
	denied   = squadv1.ApprovalState_APPROVAL_STATE_DENIED
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// fixture is a desk with the agent scout, on a fake clock.
type fixture struct {
	*Desk
	*testing.T
	dir string
	// decided gets the cards whose answer was acted on.
	decided chan *squadv1.Approval
}

func withDesk(t *testing.T, story func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, dir: t.TempDir(), decided: make(chan *squadv1.Approval, 16)}
		f.start()
		defer f.stop()
		must(f.agents.Create("scout", nil))
		story(f)
	})
}

func (f *fixture) start() {
	db := must(store.Open(f.dir))
	agents := must(agent.Open(db, must(settings.Open(db))))
	f.Desk = New(db, agents, conversation.New(db, agents), feed.New(db, agents))
	f.Handle("call", Kind{
		Edit: func(_ *squadv1.Approval, arguments string) (*squadv1.Call, error) {
			if !json.Valid([]byte(arguments)) {
				return nil, errors.New("that is not JSON")
			}
			return &squadv1.Call{Arguments: arguments}, nil
		},
		Decided: func(tx *store.Tx, card *squadv1.Approval) error {
			tx.OnCommit(func() { f.decided <- card })
			return nil
		},
	})
	check(f.Start())
}

func (f *fixture) stop() {
	f.Close()
	check(f.db.Close())
}

func (f *fixture) raise(name string, editable bool) string {
	card := &squadv1.Approval{Agent: name, Kind: "call", Title: "run it", Editable: editable, Call: &squadv1.Call{Arguments: `{"n":1}`}}
	check(f.db.Update(func(tx *store.Tx) error { return f.Raise(tx, card) }))
	return card.GetId()
}

func (f *fixture) hurry(id string) {
	check(f.db.Update(func(tx *store.Tx) error { return f.Hurry(tx, must(Find(tx, id))) }))
}

// waiting checks scout's pending cards, as listed and as counted.
func (f *fixture) waiting(want int) {
	f.Helper()
	synctest.Wait()
	list := must(service{desk: f.Desk}.ListApprovals(f.Context(), &squadv1.ListApprovalsRequest{Agent: "scout"})).GetApprovals()
	if counted := f.agents.Get("scout").GetPendingApprovals(); len(list) != want || int(counted) != want {
		f.Errorf("%d cards are listed and %d counted, want %d", len(list), counted, want)
	}
}

// answered returns the one card that has been decided since it was last called.
func (f *fixture) answered(want squadv1.ApprovalState) *squadv1.Approval {
	f.Helper()
	if synctest.Wait(); len(f.decided) != 1 {
		f.Fatalf("%d answers were acted on, want 1", len(f.decided))
	}
	card := <-f.decided
	if card.GetState() != want {
		f.Errorf("the card is %s, want %s", card.GetState(), want)
	}
	return card
}

func (f *fixture) cannotApprove(id, arguments string, class fault.Class, says string) {
	f.Helper()
	if _, err := f.Approve(id, arguments); !errors.Is(err, class) || !strings.Contains(err.Error(), says) {
		f.Errorf("got %v; want %q, saying %q", err, class, says)
	}
}

func TestTheFirstDecisionWins(t *testing.T) {
	withDesk(t, func(f *fixture) {
		id := f.raise("scout", false)
		must(f.Refuse(id, "not today"))
		f.cannotApprove(id, "", fault.Precondition, "already denied: not today")
		f.answered(denied)
		f.waiting(0)
	})
}

func TestApprovalsThatRaceAreActedOnOnce(t *testing.T) {
	withDesk(t, func(f *fixture) {
		id := f.raise("scout", false)
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() { _, _ = f.Approve(id, "") })
		}
		clients.Wait()
		f.answered(approved)
		f.waiting(0)
	})
}

func TestTheRightNumberWithOtherLettersDecidesNothing(t *testing.T) {
	withDesk(t, func(f *fixture) {
		id := f.raise("scout", false)
		for _, slip := range []string{"1", "1ll", "2" + id[1:], ""} { // ids have no l
			f.cannotApprove(slip, "", fault.NotFound, "no card")
		}
		must(f.Approve(" "+strings.ToUpper(id)+"\n", ""))
		f.answered(approved)
	})
}

func TestCardsAndDecisionsSurviveARestart(t *testing.T) {
	withDesk(t, func(f *fixture) {
		first, second := f.raise("scout", false), f.raise("scout", false)
		must(f.Approve(first, ""))
		f.answered(approved)
		f.stop()
		f.start()
		f.waiting(1)
		f.cannotApprove(first, "", fault.Precondition, "already approved")
		must(f.Approve(second, ""))
		f.answered(approved)
	})
}

func TestACardIsDeniedAfterADay(t *testing.T) {
	withDesk(t, func(f *fixture) {
		id := f.raise("scout", false)
		time.Sleep(24*time.Hour - time.Second)
		f.waiting(1)
		time.Sleep(time.Second)
		f.answered(denied)
		f.cannotApprove(id, "", fault.Precondition, "nobody answered")
	})
}

func TestACardThatExpiredWhileThePlaneWasDownIsDeniedAtStart(t *testing.T) {
	withDesk(t, func(f *fixture) {
		f.raise("scout", false)
		f.stop()
		time.Sleep(48 * time.Hour)
		f.start()
		f.answered(denied)
		f.waiting(0)
	})
}

func TestAHurriedCardHasAnHourFromWhenItWasRaised(t *testing.T) {
	for name, restart := range map[string]bool{"running": false, "restarted": true} {
		t.Run(name, func(t *testing.T) {
			withDesk(t, func(f *fixture) {
				id := f.raise("scout", false)
				time.Sleep(30 * time.Minute)
				if f.hurry(id); restart {
					f.stop()
					f.start()
				}
				time.Sleep(30*time.Minute - time.Second)
				f.waiting(1)
				time.Sleep(time.Second)
				f.answered(denied)
			})
		})
	}
}

func TestAnEditIsCheckedAndThenIsWhatRuns(t *testing.T) {
	withDesk(t, func(f *fixture) {
		id := f.raise("scout", true)
		f.cannotApprove(id, `{"n":`, fault.Invalid, "not JSON; the card is still pending")
		must(f.Approve(id, `{"n":2}`))
		if card := f.answered(approved); card.GetCall().GetArguments() != `{"n":2}` || !card.GetEdited() {
			f.Errorf("got %v", card)
		}
	})
}

func TestAnEditThatChangesNothingIsNoEdit(t *testing.T) {
	withDesk(t, func(f *fixture) {
		must(f.Approve(f.raise("scout", true), `{"n":1}`))
		if f.answered(approved).GetEdited() {
			f.Error("the card says that it was edited")
		}
	})
}

func TestOnlyAnEditableCardTakesArguments(t *testing.T) {
	withDesk(t, func(f *fixture) {
		f.cannotApprove(f.raise("scout", false), `{"n":2}`, fault.Invalid, "no arguments to edit")
		f.waiting(1)
	})
}

func TestADecisionThatCannotBeActedOnIsNotRecorded(t *testing.T) {
	withDesk(t, func(f *fixture) {
		f.Handle("call", Kind{Decided: func(*store.Tx, *squadv1.Approval) error { return fault.Exhausted.New("the inbox is full") }})
		f.cannotApprove(f.raise("scout", false), "", fault.Exhausted, "the inbox is full")
		f.waiting(1)
	})
}

func TestPurgingAnAgentDropsItsCardsUnanswered(t *testing.T) {
	withDesk(t, func(f *fixture) {
		must(f.agents.Create("other", nil))
		purged, kept := f.raise("scout", false), f.raise("other", false)
		check(f.agents.Remove(f.Context(), "scout", true))
		must(f.agents.Create("scout", nil))
		f.waiting(0)
		f.cannotApprove(purged, "", fault.NotFound, "no card")
		time.Sleep(24 * time.Hour)
		if got := f.answered(denied).GetId(); got != kept {
			f.Errorf("card %s expired, want %s", got, kept)
		}
	})
}
