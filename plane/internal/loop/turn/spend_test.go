package turn_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func (p *fixture) spent() int64 { return p.Agents.Get(scout).GetSpentMicros() }

// spendthrift thinks for as long as each request allows, and answers at its tenth.
func spendthrift() fakemodel.Script {
	var n atomic.Int64
	return func(r fakemodel.Request) fakemodel.Response {
		if n.Add(1) == 10 {
			return say("done")
		}
		reply := use("echo", fmt.Sprint(n.Load()))
		reply.Usage = &fakemodel.Usage{Input: int64(len(r.Body) / 4), Output: r.MaxOutput}
		return reply
	}
}

func TestTheCeilingIsNeverPassedAndTheTurnGoesOnWhenItLifts(t *testing.T) {
	for name, lift := range map[string]func(*fixture){
		"raised":  func(p *fixture) { p.do("/limit $5,50") },
		"removed": func(p *fixture) { p.do("/limit off") },
		"new day": func(*fixture) { time.Sleep(72 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			story(t, spendthrift(), func(t *testing.T, p *fixture) {
				p.do("/limit 0.12")
				p.send(socket, "go")
				p.send(socket, "kept")
				p.expect(squadv1.Activity_ACTIVITY_PAUSED)
				spent, asked := p.spent(), len(p.model.Requests())
				if spent > 120_000 || spent < 110_000 || p.model.Requests()[0].MaxOutput != 16384 || p.last().MaxOutput >= 16384 {
					t.Errorf("spent %d of 120000, with a last cap of %d", spent, p.last().MaxOutput)
				}
				p.restart()
				p.expect(squadv1.Activity_ACTIVITY_PAUSED)
				p.expectRequests(asked)
				if notices := pick(p, (*squadv1.Entry).GetNotice); p.spent() != spent || len(notices) != 1 {
					t.Errorf("after a restart: %d spent, notices %v", p.spent(), notices)
				}
				contains(t, p.Agents.Get(scout).GetPauseReason(), "ceiling", "/limit")

				p.model.SetScript(sequence(say("done")))
				lift(p)
				p.end()
				if ends := pick(p, (*squadv1.Entry).GetEnd); len(ends) != 2 || ends[0].GetAnswer() != "done" {
					t.Errorf("ended as %v", ends)
				}
				contains(t, p.heard(), "kept")
			})
		})
	}
}

func TestEachKindOfTokenIsPricedOnce(t *testing.T) {
	reply := say("ok")
	reply.Usage = &fakemodel.Usage{Input: 3, CachedInput: 50_000, CacheWrite: 100_000, Output: 10}
	story(t, sequence(reply), func(t *testing.T, p *fixture) {
		p.configure("providers.scripted.api = 'anthropic'\n[models.scripted]\ncached_input_usd_per_mtok = 0.1\ncache_write_usd_per_mtok = 1.25")
		if got, want := p.wake("go").GetUsage().GetCostMicros(), int64(3+5_000+125_000+20); got != want || p.spent() != want {
			t.Errorf("cost %d and spent %d, want %d", got, p.spent(), want)
		}
		if limit := p.Agents.Get(scout).GetLimitMicros(); limit != 5_000_000 {
			t.Errorf("the default ceiling is %d", limit)
		}
	})
}

func TestAStoppedRequestIsPaidForAndARefusedOneIsNot(t *testing.T) {
	story(t, sequence(fakemodel.Fail(400, "no"), fakemodel.Response{Text: "half", Stall: true}), func(t *testing.T, p *fixture) {
		if p.wake("go"); p.spent() != 0 {
			t.Errorf("a refusal cost %d", p.spent())
		}
		p.send(socket, "go")
		_, err := p.Turns.Stop(t.Context(), scout)
		must(t, err)
		if least := int64(len(p.last().System) / 4); p.spent() < least {
			t.Errorf("a stopped request cost %d, less than its input of %d", p.spent(), least)
		}
	})
}

func TestAnEmptyAccountIsTriedOnceAnHour(t *testing.T) {
	story(t, sequence(fakemodel.Fail(402, "no credit")), func(t *testing.T, p *fixture) {
		for range 5 {
			p.send(socket, "go")
			time.Sleep(time.Minute)
		}
		p.expect(squadv1.Activity_ACTIVITY_PAUSED)
		time.Sleep(10 * time.Hour)
		p.expectRequests(5 + 10)
		p.model.SetScript(sequence(say("done")))
		time.Sleep(time.Hour)
		p.end()
	})
}

func TestAPausedTurnReadiesItsToolsOnlyWhenItGoesOn(t *testing.T) {
	story(t, sequence(say("done")), func(t *testing.T, p *fixture) {
		var readied atomic.Int64
		p.do("/limit 0")
		p.send(socket, "go")
		contains(t, p.Agents.Get(scout).GetPauseReason(), "a new day will not be enough")
		p.restart()
		p.Install(feature.Feature{Hooks: feature.Hooks{Ready: func(context.Context, policy.Turn) { readied.Add(1) }}})
		p.do("/limit 0.0001")
		early := readied.Load()
		p.do("/limit 1")
		if p.end(); early != 0 || readied.Load() != 1 {
			t.Errorf("readied %d times while short, and %d in all", early, readied.Load())
		}
	})
}

func TestANewPromptDoesNotPriceTheHistoryByItsBytes(t *testing.T) {
	story(t, sequence(say("done")), func(t *testing.T, p *fixture) {
		p.wake(strings.Repeat("word ", 40_000))
		// This leaves room for its 50,000 tokens again, but not for its 200,000 bytes.
		p.configure("default_limit_usd = 0.15\ntools.echo = 'off'")
		contains(t, p.wake("again").GetAnswer(), "done")
	})
}

func TestAMessageThatCanNeverBeSentDoesNotHoldUpTheNext(t *testing.T) {
	story(t, sequence(say("done")), func(t *testing.T, p *fixture) {
		p.configure("default_limit_usd = 0.2\nmodels.scripted.context_tokens = 32000")
		p.send(stranger, strings.Repeat("word ", 60_000))
		contains(t, p.end().GetReason(), "does not fit")
		contains(t, p.wake("hi").GetAnswer(), "done")
	})
}
