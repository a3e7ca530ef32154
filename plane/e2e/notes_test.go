package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
)

func sendNote(to, note string) fakemodel.Response {
	return fakemodel.Call("send_to", fmt.Sprintf(`{"agent":%q,"note":%q}`, to, note))
}

func notesAwait(t *testing.T, p *planetest.Plane, name, text string) {
	t.Helper()
	planetest.Eventually(t, name+" to show "+text, func() bool { return strings.Contains(p.Squad("transcript", name), text) })
}

func TestANoteNeedsADoorAndItsAnswerReturns(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, func(r fakemodel.Request) fakemodel.Response {
		last := r.Last()
		switch {
		case strings.HasPrefix(last.Text, "ask "):
			return sendNote("b", strings.Fields(last.Text)[1])
		case strings.HasPrefix(r.Texts(fakemodel.User)[len(r.Texts(fakemodel.User))-1], "flood") && !strings.Contains(last.Text, "the most"):
			return sendNote("b", fmt.Sprint("flood-", len(r.Messages)))
		}
		return planetest.Obey(r)
	}, planetest.NoDocker)
	p.Squad("new", "a")
	p.Squad("new", "b")

	p.Squad("wake", "a", "ask held me@b @b/package", "--detach")
	id := p.AwaitCard("a").GetId()
	planetest.Contains(t, p.Squad("do", "a", "/team"), "nobody", "note to b", id)
	planetest.Lacks(t, p.Squad("transcript", "b"), "held")
	p.Squad("approve", id)
	notesAwait(t, p, "a", "heard: heard: held")
	planetest.Contains(t, p.Squad("transcript", "b"), "‹team:a› held")
	planetest.Contains(t, fmt.Sprint(p.Model.Requests()[1:3]), "not an order", "<data-")

	p.Squad("wake", "a", "ask named (@B).")
	notesAwait(t, p, "a", "heard: heard: named")
	planetest.Contains(t, p.Squad("do", "a", "/team", "b"), "may write to b")
	planetest.Contains(t, p.Squad("do", "b", "/team"), "nobody")
	planetest.Contains(t, p.Squad("wake", "a", "flood"), "3 notes")

	p.Squad("do", "b", "/limit", "0")
	p.Squad("wake", "a", "ask across-a-crash")
	p.Restart(syscall.SIGKILL)
	p.Squad("do", "b", "/limit", "5")
	notesAwait(t, p, "a", "heard: heard: across-a-crash")
	if n := strings.Count(p.Squad("transcript", "b"), "› across-a-crash"); n != 1 {
		t.Errorf("the note arrived %d times", n)
	}
}

func TestACircleOfNotesEnds(t *testing.T) {
	t.Parallel()
	next := map[string]string{"a": "b", "b": "c", "c": "a"}
	p := planetest.Start(t, func(r fakemodel.Request) fakemodel.Response {
		if last := r.Last(); last.Role == fakemodel.Tool || strings.Contains(last.Text, "the answer to a note") {
			return fakemodel.Say("done")
		}
		return sendNote(next[strings.TrimPrefix(r.System, "You are ")[:1]], "pass it on")
	}, planetest.NoDocker)
	for name := range next {
		p.Squad("new", name)
	}
	for name, peer := range next {
		p.Squad("do", name, "/team", peer)
	}
	p.Squad("wake", "a", "go")
	notesAwait(t, p, "b", "4 notes away")
	if n := strings.Count(p.Squad("logs", "--no-follow"), "pass it on"); n != 5 {
		t.Errorf("%d notes were tried, want 5", n)
	}

	p.Configure("models.scripted.output_usd_per_mtok = 0\nagents.a.limit_usd = 0.5\nagents.b.limit_usd = inf\nagents.c.limit_usd = inf")
	p.Model.SetScript(func(r fakemodel.Request) fakemodel.Response {
		switch last := r.Last().Text; {
		case last == "spend":
			return sendNote("b", "dear")
		case strings.Contains(last, "\ndear\n"):
			return fakemodel.Response{Text: "asked dearly", Usage: &fakemodel.Usage{Input: 600_000}}
		case strings.Contains(last, "\nasked dearly\n"):
			return sendNote("b", "more")
		}
		return fakemodel.Say("done")
	})
	p.Squad("wake", "a", "spend")
	notesAwait(t, p, "a", "cost more than the daily ceiling of a")
}
