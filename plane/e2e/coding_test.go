package e2e

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	"github.com/squadplane/squad/plane/planetest/rig"
)

func TestAgentFixesAFailingTestOverEachAPI(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey)
	p.Squad("new", "scout")
	for _, api := range []string{fakemodel.Chat, fakemodel.Responses, fakemodel.Anthropic} {
		// One conversation throughout, so each API also has to take the history of those before it.
		p.Configure(rig.ModelSettings(api, p.Model.URL))
		p.Sh("scout", `printf 'def add(a, b):\n    return a - b\n' > calc.py; printf 'from calc import add\nassert add(2, 3) == 5\nprint("PASS")\n' > test.py`)
		before := len(p.Model.Requests())
		test := planetest.Bash("python3 -B test.py")
		test.Reasoning = "See it fail first."
		p.Model.SetScript(fakemodel.Sequence(
			test,
			fakemodel.Call("read", `{"path":"calc.py"}`),
			fakemodel.Call("edit", `{"path":"calc.py","old_text":"a - b","new_text":"a + b"}`),
			test,
			fakemodel.Say("Fixed: **add** subtracted."),
		))

		out := p.Try("wake", "fix the failing test")
		if out.Status != 0 || out.Stdout != "Fixed: **add** subtracted.\n" {
			t.Fatalf("%s: %+v", api, out)
		}
		planetest.Contains(t, out.Stderr, "python3 -B test.py", "calc.py")
		requests := p.Model.Requests()[before:]
		for i, want := range []string{"fix the failing test", "AssertionError", "return a - b", "calc.py", "PASS"} {
			planetest.Contains(t, requests[i].Last().Text, want)
			if r := requests[i]; r.API != api || !r.OneCall || r.System != p.Model.Requests()[0].System || fmt.Sprint(r.Tools) != fmt.Sprint(requests[0].Tools) {
				t.Errorf("%s: request %d went to %s, one call %t, or its prefix changed", api, i, r.API, r.OneCall)
			}
		}
		planetest.Contains(t, p.Sh("scout", "python3 -B test.py"), "PASS")
	}
	planetest.Contains(t, p.LastRequest().System, "Read before you write", "AGENTS.md", "summary")

	feed := p.Squad("logs", "--no-follow")
	for _, line := range []string{
		`scout +bash +python3 -B test.py`, `scout +bash +✗ after \S+: .*AssertionError`, `scout +read +calc.py`,
		`scout +answer +Fixed`, `scout +spent +\S+ · \S+ tokens · \$0\.\d+ · 127\.0\.0\.1 ×5`,
	} {
		if !regexp.MustCompile(line).MatchString(feed) {
			t.Errorf("no line like %q in:\n%s", line, feed)
		}
	}
}
