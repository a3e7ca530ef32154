package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gdamore/tcell/v2"

	"github.com/squadplane/squad/console/consoletest"
	"github.com/squadplane/squad/plane/planetest"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func TestRunnableLevelsArgumentsAndPasswords(t *testing.T) {
	t.Parallel()
	f := startRunnableRig(t, planetest.NoDocker)
	f.add("web-01")
	f.add("web-02", "[diagnostics]", "[diagnostics]\nautonomy = 'manual'", "[cert-check]", "[cert-check]\nautonomy = 'confirm'")
	f.add("vault")
	f.Configure(`groups.web.hosts = ["web-01", "web-02"]` + "\n" + `agents.scout.hosts = ["web"]`)

	nasty := []string{"it's a \"b\"\n$(touch x) `id` \\ * ünï\r\n", "--key=x", "", "#"}
	arguments, err := json.Marshal(map[string]any{"host": "web-01", "text": nasty[0], "more": nasty})
	planetest.Must(t, err)
	planetest.Contains(t, f.call("ops__say", string(arguments)), "<data-", "say on web-01")
	if got, want := f.read("web-01", "said"), strings.Join(slices.Concat([]string{"--text", nasty[0], "--"}, nasty, []string{""}), "\x00"); got != want {
		t.Errorf("the arguments arrived as %q", got)
	}
	planetest.Lacks(t, strings.Join(f.LastRequest().Tools, " "), "internal", "run_runnable")
	planetest.Lacks(t, string(f.LastRequest().Body), `"password"`, "vault")

	// None of these gets as far as a card, or a host.
	f.write("web-01", "ran", "")
	for _, c := range [][3]string{
		{"ops__wipe", `{"host":"web-01"}`, "is manual"},
		{"ops__say", `{"host":"web-01","key":"x"}`, "is manual"},
		{"ops__diagnostics", `{"host":"web"}`, "is manual"},
		{"ops__log-rotate", `{"host":"web","keep":99}`, "between 1 and 30"},
		{"ops__log-rotate", `{}`, "say where"},
		{"ops__log-rotate", `{"host":"vault"}`, "not a host"},
		{"ops__db", `{"host":"web-01","command":"status"}`, "no secret is set"},
		{"create_schedule", `{"name":"x","every":"1h","runnable":"wipe","on":["web-01"]}`, "is manual"},
		{"console_command", `{"command":"/run web-01 wipe"}`, "Refused"},
	} {
		planetest.Contains(t, f.call(c[0], c[1]), c[2])
	}
	planetest.Contains(t, f.Squad("do", "/tools ops__wipe autonomous"), "stays manual")
	planetest.Contains(t, f.call("ops__wipe", `{"host":"web-01"}`), "is manual")
	if ran := f.read("web-01", "ran"); ran != "" {
		t.Errorf("it ran %s", ran)
	}

	// An edit on the card is checked as the model's call was.
	card := f.ask(`call ops__log-rotate {"host":"web"}`)
	planetest.Contains(t, f.Refused("approve", card.GetId(), "--args", `{"host":"web","keep":0}`), "between 1 and 30")
	f.approve(card, "--args", `{"host":"web-02","keep":2}`)
	if ran := f.read("web-01", "ran") + f.read("web-02", "ran"); ran != "log-rotate --keep 2 agent=1\n" {
		t.Errorf("it ran %q", ran)
	}

	// One host's confirm applies to the group, and the list that was approved is the list that runs.
	f.Configure(`llm.tool_mode = "search"`)
	planetest.Contains(t, f.call("search_runnables", `{"query":"certificate","group":"web"}`), "ops__cert-check", "web-01, web-02")
	card = f.ask(`call run_runnable {"id":"ops__cert-check","host":"web","args":{"host":"example.com"}}`)
	planetest.Contains(t, card.GetTitle(), "cert-check on 2 hosts (web-01, web-02)")
	f.Configure(`groups.web.hosts = ["web-01", "web-02", "vault"]`)
	f.servers["web-02"].Close()
	planetest.Contains(t, f.approve(card), `"web-01": {"status":"ok","output":"example.com expires in 21 days"}`, `"web-02": {"status":"not run`)
	planetest.Lacks(t, f.read("vault", "ran"), "cert-check")
	f.Configure(`llm.tool_mode = "dedup"`)

	const password = `p"ss w0rd's $HOME\n`
	f.Begin(strings.NewReader(password), "key", "set", "DB_PASSWORD").Wait()
	f.Configure(`runnables.passwords.DB_PASSWORD = {args = ["db.password"], hosts = ["web-01"]}`)
	planetest.Contains(t, f.call("ops__db", `{"host":"vault","command":"status"}`), "no secret is set")
	card = f.ask(`call ops__db {"host":"web-01","command":"backup","name":"shop"}`)
	planetest.Contains(t, card.GetTitle(), "run db backup on web-01 as postgres")
	f.Squad("approve", card.GetId())
	review := f.AwaitCard("scout")
	planetest.Contains(t, review.GetDetail(), "logged in with ••••")
	f.approve(review)
	sudo, err := os.ReadFile(filepath.Join(f.dir, "sudo.log"))
	planetest.Must(t, err)
	planetest.Contains(t, string(sudo), "-n -u postgres", "backup --name shop")
	planetest.Contains(t, f.read("web-01", "password"), password)

	planetest.Contains(t, f.Refused("do", "/run web-01 db status password=w0rd"), "stored secret")
	planetest.Contains(t, f.Squad("do", "/run web-01,vault wipe"), "wipe done")
	planetest.Contains(t, f.Squad("do", "/run vault internal"), "internal done")
	planetest.Contains(t, f.read("vault", "ran"), "wipe  agent=\n")
	planetest.Lacks(t, string(sudo)+f.Squad("transcript")+f.Squad("logs", "--no-follow")+string(f.LastRequest().Body), "w0rd")

	// A level that rose behind the plane's back is not acted on at the old one.
	planetest.Must(t, f.Stop(syscall.SIGTERM))
	f.write("web-01", "runspec.toml", strings.Replace(f.read("web-01", "runspec.toml"), `default = "autonomous"`, `default = "manual"`, 1))
	planetest.Must(t, f.Start())
	planetest.Contains(t, f.call("ops__http-check", `{"host":"web-01","url":"x"}`), "manual")
	planetest.Lacks(t, f.read("web-01", "ran"), "http-check")
	planetest.Contains(t, f.Squad("do", "/runnables"), "ops__internal", "hidden", "web-02 could not be asked")
}

func TestRunnableDenylist(t *testing.T) {
	t.Parallel()
	f := startRunnableRig(t, planetest.NoDocker)
	for _, host := range []string{"new", "old", "away"} {
		f.add(host)
	}
	f.Configure(`agents.scout.hosts = ["new", "old", "away"]` + "\n" + `fleet.connect_timeout = "1m"`)
	f.write("old", "old", "")
	f.write("old", "runspec_denylist.toml", "[denylist]\nmode = 'warn'\n[[denylist.rule]]\nrunnables = ['wipe', 'slow']\n[[denylist.rule]]\nrunnables = ['say']\nusers = ['guest']")
	f.Squad("do", "/runnables")
	f.servers["away"].Close()

	f.Squad("do", "/denylist disable log-rotate")
	said := f.approve(f.ask(`call manage_denylist {"action":"disable","runnable":"ops__say","reason":"noisy"}`))
	planetest.Contains(t, said, "refuses say on every host: noisy", "denies log-rotate; say, because noisy", "only the plane refuses it")

	// The host is back, with no rule of its own.
	f.Configure(fmt.Sprintf("hosts.away.ssh = %q", f.install("away-again").Target))
	planetest.Contains(t, f.call("ops__say", `{"host":"away"}`), "disabled by the denylist: noisy")
	planetest.Contains(t, f.Refused("do", "/run away say"), "disabled")

	f.approve(f.ask(`call manage_denylist {"action":"enable","runnable":"say","hosts":["new","old"]}`))
	f.Squad("do", "/denylist enable slow old")
	planetest.Contains(t, f.call("manage_denylist", `{"action":"list"}`),
		"refuses say on away", "refuses log-rotate on every host", f.path("new", "bin/runspec")+": denies log-rotate\n", "denies wipe; say for guest; log-rotate (its mode is warn")
	planetest.Contains(t, f.call("ops__say", `{"hosts":["new","away"]}`), `"new": {"status":"ok"}`, `"away": {"status":"not run: say is disabled`)
	planetest.Lacks(t, f.read("away", "ran"), "say")
}

func TestRunnableJobs(t *testing.T) {
	t.Parallel()
	f := startRunnableRig(t, planetest.NoDocker)
	f.add("app")
	f.Configure(`agents.scout.hosts = ["app"]` + "\n" + `webhooks.listen = "127.0.0.1:0"`)
	f.Squad("do", "/runnables")
	sender := &webhookSender{t: t, p: f.Plane}
	secret := sender.add("ci", "github")
	sender.find()

	planetest.Contains(t, f.Refused("do", "/trigger add x webhook runnable=say on=app key={{body}}"), "is manual")
	planetest.Contains(t, f.Refused("do", "/trigger add x webhook runnable=say on=app text={{bdy}}"), "no field")
	f.Squad("do", "/trigger add rotate webhook event~full runnable=log-rotate on=app keep={{body}}")
	sender.github("ci", secret, "1", "full", "3")
	sender.github("ci", secret, "2", "full", "3; reboot")
	f.await("/trigger show rotate", "not a whole number")
	if ran := f.read("app", "ran"); ran != "log-rotate --keep 3 agent=1rotate\n" {
		t.Errorf("it ran %q", ran)
	}

	f.Squad("do", "/schedule add nap every 1d runnable=slow on=app")
	begin := func() (pid int) {
		f.write("app", "pid", "")
		f.Squad("do", "/schedule run nap")
		planetest.Eventually(t, "the run to begin", func() bool {
			pid, _ = strconv.Atoi(strings.TrimSpace(f.read("app", "pid")))
			return pid > 0
		})
		return pid
	}
	pid := begin()
	f.Squad("stop")
	f.await("/schedule show nap", "stopped")
	planetest.Eventually(t, "the remote command to end", func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z ")
	})

	pid = begin()
	f.Restart(syscall.SIGKILL)
	planetest.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	f.await("/schedule show nap", "outcome is unknown")
	if runs, asked := strings.Count(f.read("app", "ran"), "slow"), len(f.Model.Requests()); runs != 2 || asked != 0 {
		t.Errorf("it ran %d times, and the model was asked %d times", runs, asked)
	}
}

const runspecRunbooks = "\ufeff" + `[[runbook]]
id = "disk-full"
title = "Free a full disk"
tags = ["disk"]
steps = """
Keep {{ days }} days on {{where}}. Leave {{other}}."""
[runbook.args]
days = {default = 7, range = [1, 30]}
where = {options = ["web", "db"]}

[[runbook]]
id = "hello"
steps = "Say hello."
`

func TestRunbooksAreSharedAndPickedFromTheMenu(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	p.Squad("new", "scout")
	p.Configure(strings.ReplaceAll(runspecRunbooks, "\n", "\r\n"))
	shared := p.Squad("config", "export", "--only", "runbooks")
	planetest.Lacks(t, shared, "models")
	p.Squad("config", "unset", "runbooks")
	p.Configure(shared)
	for edit, want := range map[string]string{"default = 70": "between 1 and 30", "type = 'password'": "none can be a password"} {
		planetest.Contains(t, fmt.Sprint(p.Apply(strings.Replace(runspecRunbooks, "default = 7", edit, 1))), want)
	}
	planetest.Contains(t, p.Refused("do", "/runbook run disk-full"), "where is required")

	s := consoletest.Open(t, p, 100, 30).See("scout  scripted")
	s.Type("$5 each").See("go on typing").Type("\r").See("> $5 each").Press(tcell.KeyCtrlW, tcell.KeyCtrlW)
	s.Type("$ ls").See("> $ ls").Press(tcell.KeyCtrlW, tcell.KeyCtrlW)
	s.Type("$").See("Free a full disk", "hello").Type("hel").See("¬Free").Type("\r").See("heard: Follow the runbook hello")
	s.Type("$disk").See("Free a full disk").Type("\r").See("days", "where").Type("0\r").Press(tcell.KeyRight).Type("\r").See("between 1 and 30")
	s.Press(tcell.KeyUp, tcell.KeyBackspace).Type("\r\r").See("heard: Follow the runbook disk-full")
	planetest.Contains(t, p.LastRequest().Last().Text, "Keep 7 days on web. Leave {{other}}.")
	planetest.Contains(t, p.LastRequest().System, "Free a full disk")

	p.Squad("do", "/schedule add weekly cron 0 8 * * mon runbook=hello")
	p.Squad("do", "/runbook remove hello")
	p.AwaitActivity("scout", squadv1.Activity_ACTIVITY_IDLE)
	p.Squad("do", "/schedule run weekly")
	planetest.Contains(t, p.Squad("do", "/schedule show weekly"), "failed", "no runbook called")
}
