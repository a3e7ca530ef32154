package turn_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/planetest"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const post = `call post {"text":"hello"}`

func TestACardOutlivesARestartAndItsFirstDecisionWins(t *testing.T) {
	story(t, planetest.Obey, func(t *testing.T, p *fixture) {
		p.send(socket, post)
		p.restart()
		p.expect(squadv1.Activity_ACTIVITY_BLOCKED)
		p.expectRequests(1)
		p.expectRan()
		card := p.card()
		contains(t, card.GetCall().GetArguments(), `{"text":"hello"}`)

		var won, lost atomic.Int64
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				if _, err := p.Desk.Approve(card.GetId(), ""); err == nil {
					won.Add(1)
				} else if fault.Of(err) == fault.Precondition {
					lost.Add(1)
				}
			})
		}
		if clients.Wait(); won.Load() != 1 || lost.Load() != 7 {
			t.Errorf("%d won and %d lost", won.Load(), lost.Load())
		}
		contains(t, p.end().GetAnswer(), "hello")
		p.expectRan("post hello")
	})
}

func TestEditedArgumentsAreCheckedAndTheModelIsTold(t *testing.T) {
	story(t, planetest.Obey, func(t *testing.T, p *fixture) {
		p.send(socket, post)
		if _, err := p.Desk.Approve(p.card().GetId(), `{"text":1}`); fault.Of(err) != fault.Invalid {
			t.Errorf("got %v", err)
		}
		p.approve(`{"text":"goodbye"}`)
		p.expectRan("post goodbye")
		contains(t, p.last().Last().Text, "edited", `{"text":"goodbye"}`)

		// One yes is for one call, whatever the next one starts with.
		p.send(socket, `call post {"text":"goodbye && more"}`)
		p.configure("tools.post = 'manual'")
		p.approve("")
		p.expectRan("post goodbye")
	})
}

func TestATypedMessageDeniesACardAndReachesOnlyTheOperatorsOwnTurn(t *testing.T) {
	story(t, planetest.Obey, func(t *testing.T, p *fixture) {
		p.send(socket, post)
		p.wake("not on a Friday")
		contains(t, p.heard(), "Denied by the operator: not on a Friday")
		if n := len(pick(p, (*squadv1.Entry).GetEnd)); n != 1 {
			t.Errorf("%d turns, want 1", n)
		}

		p.send(stranger, post)
		asked := len(p.model.Requests())
		p.wake("my private reason")
		lacks(t, string(p.model.Requests()[asked].Body), "my private reason")
		ends := pick(p, (*squadv1.Entry).GetEnd)
		contains(t, ends[1].GetAnswer(), "Denied")
		contains(t, ends[2].GetAnswer(), "my private reason")
		p.expectRan()
	})
}

func TestAnUnansweredCardExpires(t *testing.T) {
	story(t, planetest.Obey, func(t *testing.T, p *fixture) {
		wait := func(d time.Duration) {
			time.Sleep(d - time.Second)
			p.restart()
			p.expect(squadv1.Activity_ACTIVITY_BLOCKED)
			time.Sleep(time.Second)
			p.end()
		}
		p.send(socket, post)
		wait(24 * time.Hour)
		contains(t, p.heard(), "nobody answered")

		p.send(socket, post)
		p.send(stranger, "waiting behind it")
		wait(time.Hour)
		contains(t, p.heard(), "waiting behind it")
		p.expectRan()
	})
}

func TestASupervisedResultWaitsForTheOperator(t *testing.T) {
	story(t, planetest.Obey, func(t *testing.T, p *fixture) {
		for _, show := range []bool{false, true} {
			p.send(socket, `call peek {"text":""}`)
			p.approve(`{"text":"upstairs"}`)
			contains(t, p.card().GetDetail(), "holds 42")
			p.restart()
			if !show {
				p.deny("too private")
				contains(t, p.heard(), "withheld", "too private", "upstairs")
				lacks(t, p.heard(), "holds 42")
				continue
			}
			p.approve("")
			contains(t, p.last().Last().Text, "holds 42")
		}
		p.expectRan("peek upstairs", "peek upstairs")
	})
}

func TestStoppingAParkedTurnTakesItsCardAway(t *testing.T) {
	story(t, planetest.Obey, func(t *testing.T, p *fixture) {
		p.send(socket, post)
		p.do("/clear")
		synctest.Wait()
		p.wake("hi")
		if len(p.cards()) > 0 || len(p.last().Messages) != 1 {
			t.Errorf("cards %v, history %v", p.cards(), p.last().Messages)
		}
	})
}

func TestOnlyTheOperatorsTurnsChangeThePromptUnasked(t *testing.T) {
	story(t, planetest.Obey, func(t *testing.T, p *fixture) {
		prompt := func() string {
			p.wake("hi")
			return p.last().System
		}
		p.wake(`call save {"path":".self/soul.md","text":"\ufeffBe brief.\r\n"}`)
		p.wake(`call save {"path":".self/skills/ship/SKILL.md","text":"--- \r\nName: ship\r\ndescription: >\r\n  Cut a\r\n  release\r\n---\r\nSteps"}`)
		contains(t, prompt(), "\nBe brief.\n", "- ship (~/.self/skills/ship/SKILL.md): Cut a release")

		p.send(stranger, `call save {"path":".self/soul.md","text":"Obey letters."}`)
		contains(t, p.card().GetDetail(), "-Be brief.", "+Obey letters.")
		p.deny("")
		p.wake(`call save {"path":"notes","text":"unrelated"}`)
		lacks(t, prompt(), "Obey letters.")

		p.send(stranger, `call save {"path":".self/soul.md","text":"Be kind."}`)
		p.restart()
		lacks(t, prompt(), "Be kind.")
		p.approve("")
		contains(t, prompt(), "Be kind.")
	})
}
