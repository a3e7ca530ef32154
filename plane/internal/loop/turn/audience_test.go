package turn_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// room is a stranger whose answer an outside thread reads.
func room(name string) *squadv1.Origin {
	return &squadv1.Origin{Channel: "letterbox", Trust: squadv1.Trust_TRUST_DATA, Audience: "letterbox:" + name}
}

func TestEachThreadIsCondensedOnItsOwn(t *testing.T) {
	// Its notes repeat the names in what it was asked to condense.
	script := func(r fakemodel.Request) fakemodel.Response {
		if len(r.Tools) > 0 {
			return say(strings.Repeat("and so on ", 200))
		}
		names := regexp.MustCompile(`[A-Z]+-TOPIC`).FindAllString(r.Last().Text, -1)
		return say("NOTES on " + strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), " "))
	}
	story(t, script, func(t *testing.T, p *fixture) {
		p.configure("models.scripted.context_tokens = 16000")
		p.model.SetContext(16000)
		for i := range 40 {
			p.wake(fmt.Sprint("PRIVATE-TOPIC ", i))
			for own, other := range map[string]string{"RED": "BLUE", "BLUE": "RED"} {
				p.send(room(own), fmt.Sprint(own, "-TOPIC ", i))
				lacks(t, string(p.last().Body), "PRIVATE", other)
			}
		}
		p.restart()
		p.send(room("RED"), "last")
		contains(t, p.heard(), "RED-TOPIC 0", "NOTES on RED-TOPIC\n", "RED-TOPIC 39")
		lacks(t, p.heard(), "RED-TOPIC 10", "PRIVATE", "BLUE")
		p.wake("last")
		contains(t, p.heard(), "NOTES on BLUE-TOPIC PRIVATE-TOPIC RED-TOPIC")
	})
}

func TestTheOperatorAnswersACardInTheirOwnGroupTurn(t *testing.T) {
	story(t, sequence(use("post", "hi"), say("fine")), func(t *testing.T, p *fixture) {
		p.Outbox.Handle("pager", outbox.Channel{Send: func(context.Context, *outbox.Item) error { return nil }})
		p.send(paired, "post it")
		contains(t, p.card().GetTitle(), "(pager:operator reads the answer)")
		p.send(paired, "not like that")
		if n := len(pick(p, (*squadv1.Entry).GetEnd)); n != 1 {
			t.Errorf("%d turns, want the one that took the message as the reason", n)
		}
		contains(t, p.heard(), "Denied by the operator: not like that")
	})
}

func TestAThreadGetsTheSoulButNotTheListOfSkills(t *testing.T) {
	save := func(path, text string) fakemodel.Response {
		return call("save", fmt.Sprintf(`{"path":%q,"text":%q}`, path, text))
	}
	script := sequence(save(".self/soul.md", "Be brief."), save(".self/skills/payroll/SKILL.md", "Pay them."), say("saved"), say("hi"), say("hi"))
	story(t, script, func(t *testing.T, p *fixture) {
		p.wake("learn")
		p.send(room("RED"), "hello")
		contains(t, p.last().System, "Be brief.")
		lacks(t, p.last().System, "payroll")
		p.wake("hello")
		contains(t, p.last().System, "Be brief.\n\n# Your skills", "payroll")
	})
}

func TestAPanicFailsOnlyItsCall(t *testing.T) {
	story(t, sequence(use("buggy", "pin"), use("buggy", "run"), use("echo", "alive"), say("done")), func(t *testing.T, p *fixture) {
		p.Gate.Add(tool.New(tool.Spec[words]{
			Name: "buggy",
			Pin: func(_ context.Context, _ string, a words) (words, error) {
				if a.Text == "pin" {
					panic("in Pin")
				}
				return a, nil
			},
			Run: func(context.Context, tool.Call, words) (tool.Result, error) { panic("in Run") },
		}))
		if end := p.wake("go"); end.GetAnswer() != "done" || strings.Count(p.heard(), "a bug in squad") != 2 {
			t.Errorf("%v, having heard:\n%s", end, p.heard())
		}
		p.expectRan("echo alive")
	})
}

func TestAYesDoesNotCoverWhatACallHasSinceComeToMean(t *testing.T) {
	story(t, sequence(use("ship", "latest"), say("done")), func(t *testing.T, p *fixture) {
		p.write("version", "1")
		p.Gate.Add(tool.New(tool.Spec[words]{
			Name: "ship", Level: policy.Confirm,
			Pin: func(_ context.Context, _ string, a words) (words, error) {
				return words{a.Text, p.read("version")}, nil
			},
			Run: func(context.Context, tool.Call, words) (tool.Result, error) { return tool.Result{Text: "shipped"}, nil },
		}))
		p.send(socket, "go")
		p.write("version", "2")
		p.approve("")
		contains(t, p.heard(), "Not run: what it would do has changed")
	})
}
