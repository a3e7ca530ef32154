package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakegithub"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// squadCall is a line of a playbook that calls a tool, with its arguments in pairs.
func squadCall(tool string, pairs ...string) string {
	return fmt.Sprintf("call %s %s\n", tool, fakemodel.CallWith(tool, pairs...).Calls[0].Arguments)
}

// squadTurn returns what began the turn, and how many replies it has had.
func squadTurn(r fakemodel.Request) (said string, step int) {
	for i, m := range r.Messages {
		switch {
		case m.Role == fakemodel.Assistant:
			step++
		case m.Role == fakemodel.User && i > 0 && r.Messages[i-1].Role == fakemodel.User:
			said += "\n" + m.Text
		case m.Role == fakemodel.User:
			said, step = m.Text, 0
		}
	}
	return said, step
}

// squadPlaybook obeys one line of its message at each step, and then repeats the last result.
func squadPlaybook(r fakemodel.Request) fakemodel.Response {
	said, step := squadTurn(r)
	lines := slices.DeleteFunc(strings.Split(said, "\n"), func(line string) bool {
		return !strings.HasPrefix(line, "$ ") && !strings.HasPrefix(line, "call ")
	})
	switch {
	case step < len(lines):
		return planetest.Obey(fakemodel.Request{Messages: []fakemodel.Message{{Role: fakemodel.User, Text: lines[step]}}})
	case step == 0:
		return fakemodel.Say("Noted.")
	}
	return fakemodel.Say("result: " + r.Last().Text)
}

var squadAsking = regexp.MustCompile(`asks you to review[^<]*<data-\w+ source="worker:(\S+)`)

// squadLead is an orchestrator that goes by what its tools tell it, in whatever order workers finish.
func squadLead(r fakemodel.Request) fakemodel.Response {
	said, step := squadTurn(r)
	asking := squadAsking.FindStringSubmatch(said)
	if asking == nil {
		return squadPlaybook(r)
	}
	name, last := asking[1], r.Last().Text
	again := "\n" + squadCall("request_review", "summary", "Done again.")
	switch {
	case step == 0:
		return fakemodel.CallWith("review_agent", "name", name)
	case step == 1 && strings.Contains(last, "+draft"):
		return fakemodel.CallWith("message_agent", "name", name, "message", "$ echo final >docs.txt && git commit -qam Finish"+again)
	case step == 1:
		return fakemodel.CallWith("merge_agent", "name", name)
	case strings.Contains(last, "conflicts with your head in:\nlist.txt"):
		return planetest.Bash("cd widget && git status --porcelain && test ! -e .git/MERGE_HEAD && echo untouched")
	case last == "untouched\n":
		return fakemodel.CallWith("message_agent", "name", name, "message", `$ git merge squad/head; printf 'api\nui\n' >list.txt && git commit -qam Resolve`+again)
	case strings.HasPrefix(last, "The check failed"):
		return planetest.Bash("cd widget && touch CHANGES && git add CHANGES && git commit -qm Note && echo mended")
	case last == "mended\n", strings.HasPrefix(last, "Merged ") && strings.Count(strings.Join(r.Texts(fakemodel.Tool), "\n"), "Your head is") == 3:
		return fakemodel.CallWith("open_pull_request", "title", "Three parts", "body", "All three.", "check", "true")
	}
	return fakemodel.Say("result: " + last)
}

// squadGate is a command that waits for squadOpen, once squadAwait has seen it begin.
func squadGate(name string) string {
	return fmt.Sprintf("echo >>/tmp/%s-began; until [ -e /tmp/%[1]s-open ]; do sleep 0.05; done", name)
}

func squadAwait(t *testing.T, p *planetest.Plane, agent, gate string) {
	t.Helper()
	planetest.Eventually(t, agent+" to reach "+gate, func() bool { return p.Try("sh", agent, "--", "test", "-e", "/tmp/"+gate+"-began").Status == 0 })
}

func squadOpen(p *planetest.Plane, agent, gate string) { p.Sh(agent, "touch /tmp/"+gate+"-open") }

func squadSee(t *testing.T, p *planetest.Plane, what string, ready func(*pb.Squad) bool) *pb.Squad {
	t.Helper()
	planetest.Eventually(t, what, func() bool {
		a := p.Agent("lead")
		return ready(a.GetSquad()) && a.GetActivity() == pb.Activity_ACTIVITY_IDLE && a.GetQueued() == 0
	})
	return p.Agent("lead").GetSquad()
}

func TestSquadEndsInOnePullRequest(t *testing.T) {
	t.Parallel()
	const name, token = "acme/widget", "token-5d1c9e7a3b"
	p, github := planetest.Start(t, squadLead), fakegithub.Start(t, token)
	url, base := github.Create(name), github.Git(name, "rev-parse", "main")
	p.Squad("new", "lead")
	planetest.Contains(t, p.Refused("do", "/squad", "start"), "holds no repository")
	p.Configure(fmt.Sprintf(`[web]
ca_bundle = %q
[squad]
max_workers = 3
setup = "touch ~/built"
check = %q
[agents.lead.repos.widget]
url = %q
key = "GIT"`, github.CAFile, squadGate("check")+"; test -e ~/built && test -e CHANGES", url))
	p.Begin(strings.NewReader(token), "key", "set", "GIT").Wait()
	planetest.Contains(t, p.Refused("do", "/squad", "start", "trunk"), "has no branch called trunk")
	planetest.Contains(t, p.Squad("do", "/squad", "start"), "ceiling of $5.00 a day", "round 1: lead/round-1 → main")

	workers := []string{"lead-api", "lead-ui", "lead-docs"}
	plan := ""
	for part, work := range map[string]string{"api": "echo api >list.txt", "ui": "echo ui >list.txt", "docs": "echo draft >docs.txt"} {
		plan += squadCall("spawn_agent", "name", part, "brief", "$ test -e ~/built && "+squadGate("work")+" && "+work+"\n"+
			squadCall("request_review", "summary", "Too soon.")+"$ git add -A && git commit -qm "+part+"\n"+squadCall("request_review", "summary", "Did "+part+"."))
	}
	planetest.Contains(t, p.Squad("wake", plan+squadCall("spawn_agent", "name", "extra", "brief", "More.")), "has had its 3 workers")

	// All three are in the middle of a command when the plane dies.
	for _, w := range workers {
		squadAwait(t, p, w, "work")
	}
	p.Restart(syscall.SIGKILL)
	planetest.Contains(t, p.Refused("wake", "lead-api", "do it my way"), "say it to lead")
	planetest.Contains(t, p.Sh("lead-api", reachProxied+"git commit -q --allow-empty -m Try; git push "+url+" HEAD:lead/own 2>&1 || git reset -q HEAD^"), "a worker never pushes")
	planetest.Contains(t, p.Sh("lead", reachProxied+"git -C widget push origin HEAD:lead/own 2>&1 || true"), "only open_pull_request pushes")
	for _, w := range workers {
		squadOpen(p, w, "work")
	}
	squadAwait(t, p, "lead", "check")
	p.Restart(syscall.SIGKILL)
	squadOpen(p, "lead", "check")
	board := squadSee(t, p, "the pull request", func(s *pb.Squad) bool { return s.GetPullUrl() != "" })

	planetest.Contains(t, p.Squad("transcript", "lead"), "conflicts with your head", "untouched", "The check failed", "Pull request #1 is opened")
	planetest.Contains(t, p.Squad("transcript", "lead-docs"), "these files are not committed", "Finish")
	pulls := github.Issues()
	if len(pulls) != 1 || pulls[0].Head != "lead/round-1" || pulls[0].Base != "main" {
		t.Fatalf("the host has %+v", pulls)
	}
	if got := github.Git(name, "show", "lead/round-1:list.txt", "lead/round-1:docs.txt"); got != "api\nui\nfinal" {
		t.Errorf("the pull request holds %q", got)
	}
	if got, want := github.Git(name, "for-each-ref", "--format=%(objectname) %(refname:short)"), board.GetDelivered()+" lead/round-1\n"+base+" main"; got != want {
		t.Errorf("the host has the refs\n%s\nwant\n%s", got, want)
	}
	if runs := p.Sh("lead", "wc -l </tmp/check-began"); runs != "2\n" {
		t.Errorf("the check ran %q times, not once to fail and once to pass", runs)
	}
	spent := board.GetRoundMicros()
	for _, w := range board.GetWorkers() {
		if spent -= w.GetCostMicros(); w.GetState() != pb.WorkerState_WORKER_STATE_MERGED || w.GetCostMicros() == 0 || w.GetFiles() != 1 {
			t.Errorf("on the board: %v", w)
		}
	}
	if lead := p.Agent("lead"); spent <= 0 || lead.GetSpentMicros() < board.GetRoundMicros() {
		t.Errorf("the workers' cost is not the orchestrator's: %v", lead)
	}
	for _, r := range p.Model.Requests() {
		if strings.HasPrefix(r.System, "You are lead-") {
			planetest.Lacks(t, strings.Join(r.Tools, " "), "spawn_agent", "send_to", "wake_me", "console_command")
		}
	}

	// Comments come as data, once, and a follow-up joins the same pull request.
	github.SetChecks(board.GetDelivered(), fakegithub.Check{Name: "lint", Status: "completed", Conclusion: "failure"})
	github.Edit(1, func(i *fakegithub.Issue) {
		i.Comments, i.Reviews, i.LineComments = slices.Repeat([]string{"Nice."}, 101), []string{"Sort it."}, []string{"A typo."}
	})
	planetest.Contains(t, p.Squad("do", "/squad", "sync"), "new comments, 103; failed checks, 1")
	p.AwaitActivity("lead", pb.Activity_ACTIVITY_IDLE)
	_, fenced, _ := strings.Cut(p.LastRequest().Last().Text, "<data-")
	planetest.Contains(t, fenced, "Check lint: failure", "Sort it.", "README.md:1")
	github.SetChecks(board.GetDelivered())
	planetest.Contains(t, p.Squad("do", "/squad", "sync"), "no new comment")

	theirs := github.Git(name, "commit-tree", "-p", "lead/round-1", "-m", "Suggest", "lead/round-1^{tree}")
	github.Git(name, "update-ref", "refs/heads/lead/round-1", theirs)
	commit, open := "$ git -C widget commit -q --allow-empty -m More\n", squadCall("open_pull_request", "title", "Four parts", "body", "More.")
	planetest.Contains(t, p.Squad("wake", commit+open), "someone else has pushed")
	planetest.Contains(t, p.Squad("wake", "$ git -C widget merge -q --no-edit origin/lead/round-1\n"+open), "#1 is updated")
	if pulls = github.Issues(); len(pulls) != 1 || pulls[0].Title != "Four parts" {
		t.Errorf("the host has %+v", pulls)
	}

	// The merge ends the round. Workers with unsaved work outlive it, and the next finds a host with no API.
	p.Sh("lead-ui", "touch unsaved")
	p.Sh("lead-docs", "echo aside >docs.txt && git stash -q")
	github.Git(name, "update-ref", "refs/heads/main", "lead/round-1")
	github.Edit(1, func(i *fakegithub.Issue) { i.State, i.Merged = "closed", true })
	planetest.Contains(t, p.Squad("wake", "$ cd widget && git branch --show-current && cat docs.txt"), "lead/round-2\nfinal")
	planetest.Contains(t, strings.Join(p.LastRequest().Texts(fakemodel.User), "\n"), "#1 was merged", "Kept, with work that is not merged")
	if s := p.Agent("lead").GetSquad(); len(s.GetWorkers()) != 2 || s.GetPullUrl() != "" || s.GetRoundMicros() >= s.GetLifetimeMicros() {
		t.Errorf("the second round's board is %v", s)
	}
	p.Squad("config", "set", "agents.lead.repos.widget.api", github.URL+"/no-api")
	planetest.Contains(t, p.Squad("wake", commit+open), "Pushed lead/round-2", "no pull-request API")

	p.Squad("rm", "lead", "--purge", "--yes")
	if left, _ := p.Docker("volume"); len(left) > 0 {
		t.Errorf("the squad left the volumes %q", left)
	}
}
