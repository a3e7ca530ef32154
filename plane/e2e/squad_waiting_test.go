package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gdamore/tcell/v2"

	"github.com/squadplane/squad/console/consoletest"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// The orchestrator here does nothing that the operator does not spell out.
func TestSquadSaysWhoWaitsForWhom(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, func(r fakemodel.Request) fakemodel.Response {
		if strings.HasSuffix(r.Last().Text, "\nbreak down") {
			return fakemodel.Fail(400, "no such luck")
		}
		return squadPlaybook(r)
	})
	dir := t.TempDir()
	git := func(script string) string {
		cmd := exec.Command("bash", "-ec", script)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", script, err, out)
		}
		return string(out)
	}
	git("git init -q -b main && echo one >a.txt && git add -A && git -c user.name=me -c user.email=me@squad.invalid commit -qm Begin")
	p.Squad("new", "lead", "--from", dir)
	planetest.Contains(t, p.Refused("config", "set", "roles.bilder.tools.bash", "off"), "not built in")
	planetest.Contains(t, p.Refused("config", "set", "squad.max_workers", "0"), "from 1 to 32")
	p.Configure("[agents.lead.tools]\ngrep = 'off'\n[roles.scribe]\nprompt = 'Write it down.'\ntools = {ls = 'off', grep = 'autonomous'}")
	planetest.Contains(t, p.Squad("do", "/squad", "start"), "a local folder · round 1: round-1")
	planetest.Contains(t, p.Squad("do", `/squad setup "true && true"`), "setup: true && true")
	p.Squad("do", "/squad", "setup", "off")
	heard := func() string { return p.Squad("transcript", "lead") }
	stalled := func(what string, state pb.WorkerState) {
		t.Helper()
		squadSee(t, p, what, func(s *pb.Squad) bool { return s.GetStalled() != "" && s.GetWorkers()[0].GetState() == state })
	}

	// A question waits for the operator, through a restart, and is answered in the console.
	p.Squad("wake", squadCall("spawn_agent", "name", "Notes", "role", "scribe", "brief",
		squadCall("ask_operator", "question", "Which colour?")+"$ echo two >b.txt && git add -A && git commit -qm Two\n"+squadCall("request_review", "summary", "Added b.")))
	p.AwaitCard("lead-notes")
	p.Restart(syscall.SIGTERM)
	s := consoletest.Open(t, p, 110, 30).See("round 1: round-1", "lead-notes  scribe  squad/notes", "waits for you", "  ? lead-notes")
	amber := s.StyleOf("waits for you")
	s.Press(tcell.KeyDown).See("Which colour?", "^Y answer", "esc stop", "¬│ │ >").Press(tcell.KeyCtrlY).See("your answer").Type("teal\r").See("The operator answers: teal")

	// It is reminded once, and then it is the operator's move.
	stalled("the stall", pb.WorkerState_WORKER_STATE_REVIEW)
	s.Press(tcell.KeyUp).See("1 file +1 -0", "waits for lead to review", "stalled: lead has not answered lead-notes", "? lead ")
	if s.StyleOf("waits for lead") == amber || s.StyleOf("stalled: lead has") != amber {
		t.Errorf("amber is not for what waits for the operator alone:\n%s", s)
	}
	if n := strings.Count(heard(), "‹squad:reminder›"); n != 1 {
		t.Errorf("it was reminded %d times:\n%s", n, heard())
	}
	for _, r := range p.Model.Requests() {
		if strings.HasPrefix(r.System, "You are lead-notes") {
			planetest.Contains(t, r.System, "Write it down.")
			planetest.Lacks(t, strings.Join(r.Tools, " "), " ls ", " grep ")
		}
	}

	// Only the commit that was reviewed is merged.
	merge, review := squadCall("merge_agent", "name", "notes"), squadCall("review_agent", "name", "notes")
	planetest.Contains(t, p.Squad("wake", merge), "call review_agent first")
	p.Sh("lead-notes", "echo late >c.txt && git add -A && git commit -qm Late")
	planetest.Contains(t, p.Squad("wake", review), "Added b.", "+two")
	p.Squad("wake", merge)
	stalled("the missing pull request", pb.WorkerState_WORKER_STATE_MERGED)
	planetest.Contains(t, p.Squad("do", "/squad"), "has not gone through open_pull_request")
	open := func(check string) string {
		return p.Squad("wake", squadCall("open_pull_request", "title", "Two", "body", "", "check", check))
	}
	planetest.Contains(t, open(""), "has set no check")
	planetest.Contains(t, open("echo repaired >a.txt"), "changed while it was checked")
	p.Sh("lead", "git checkout -q a.txt")
	planetest.Contains(t, open("test -e b.txt"), "squad pull lead --branch round-1")
	planetest.Contains(t, p.Squad("do", "/squad"), "check, as lead proposes: test -e b.txt")
	planetest.Contains(t, p.Squad("pull", "lead", "--branch", "round-1"), "Fetched")
	if got := git("git ls-tree --name-only lead/round-1"); got != "a.txt\nb.txt\n" {
		t.Errorf("the branch holds %q", got)
	}
	if _, err := os.Stat(filepath.Join(dir, "b.txt")); err == nil {
		t.Error("fetching the branch changed the folder")
	}

	// Every ending reaches the orchestrator: a failure, the shared ceiling, a stop.
	p.Squad("wake", squadCall("message_agent", "name", "notes", "message", "break down"))
	stalled("the failure", pb.WorkerState_WORKER_STATE_ENDED)
	planetest.Contains(t, heard(), "no such luck")
	p.Squad("wake", squadCall("message_agent", "name", "notes", "message", "$ "+squadGate("one")+"\n$ touch loose; "+squadGate("two")))
	squadAwait(t, p, "lead-notes", "one")
	p.Squad("do", "lead", "/limit", "0")
	squadOpen(p, "lead-notes", "one")
	p.AwaitActivity("lead", pb.Activity_ACTIVITY_PAUSED)
	planetest.Contains(t, p.Squad("do", "/squad"), "waits for money")
	p.Squad("do", "lead", "/limit", "5")
	squadAwait(t, p, "lead-notes", "two")
	p.Squad("stop", "lead-notes")
	stalled("the stop", pb.WorkerState_WORKER_STATE_ENDED)
	planetest.Contains(t, heard(), "At the spending ceiling", "Stopped: stopped by the operator")

	// Stopping the whole squad wakes nobody.
	p.Squad("wake", squadCall("message_agent", "name", "notes", "message", "$ "+squadGate("three")))
	squadAwait(t, p, "lead-notes", "three")
	asked := len(p.Model.Requests())
	p.Squad("do", "/squad", "stop")
	if stalled("the squad's stop", pb.WorkerState_WORKER_STATE_ENDED); len(p.Model.Requests()) != asked {
		t.Errorf("it went on after /squad stop:\n%s", heard())
	}

	// What the operator does between turns wakes nobody either, so the board still says who waits.
	planetest.Contains(t, p.Squad("do", "lead", "/squad", "round"), "Kept, with work that is not merged: lead-notes")
	planetest.Contains(t, p.Squad("do", "lead", "/squad"), "stalled: lead has not answered lead-notes")
	planetest.Contains(t, p.Refused("do", "lead-notes", "/trigger", "add", "all", "email", "Read it."), "give this to lead")
	planetest.Contains(t, p.Squad("wake", squadCall("spawn_agent", "name", "head", "brief", "Go.")), "pick another name")
	stalled("the reminder after that turn", pb.WorkerState_WORKER_STATE_ENDED)

	// Work that is not merged goes only by name, and even then is kept.
	planetest.Contains(t, p.Refused("do", "/squad", "end"), "/squad dismiss lead-notes")
	planetest.Contains(t, p.Squad("do", "/squad", "dismiss", "notes"), "kept as refs/dismissed/notes-")
	planetest.Contains(t, p.Sh("lead", "git ls-tree --name-only $(git for-each-ref --format='%(refname)' refs/dismissed)"), "c.txt", "loose")
	p.Squad("do", "/squad", "end")
	planetest.Contains(t, p.Squad("wake", review), `no tool called "review_agent"`)
}
