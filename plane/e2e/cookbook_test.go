package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/squadplane/squad/console/consoletest"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakegraph"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// recipe says a prompt, to which the model makes the calls, each given as "TOOL JSON". It approves
// one card for each text in cards, which that card must contain, and returns the calls' results.
func (f *runnableRig) recipe(prompt string, cards []string, calls ...string) string {
	f.t.Helper()
	var replies []fakemodel.Response
	for _, call := range calls {
		name, arguments, _ := strings.Cut(call, " ")
		replies = append(replies, fakemodel.Call(name, arguments))
	}
	f.Model.SetScript(fakemodel.Sequence(append(replies, fakemodel.Say("Done."))...))
	f.Squad("wake", "--detach", prompt)
	for _, want := range cards {
		card := f.AwaitCard("scout")
		planetest.Contains(f.t, card.GetTitle()+card.GetDetail(), want)
		f.Squad("approve", card.GetId())
	}
	f.AwaitActivity("scout", squadv1.Activity_ACTIVITY_IDLE)
	results := f.LastRequest().Texts(fakemodel.Tool)
	return strings.Join(results[len(results)-len(calls):], "\n")
}

func TestCookbook(t *testing.T) {
	t.Parallel()
	f := startRunnableRig(t)
	for _, host := range []string{"web-02", "app-01", "app-02"} {
		f.add(host)
	}
	f.Configure(`groups.web.hosts = ["web-02"]` + "\n" + `agents.scout.hosts = ["web", "app-01", "app-02"]`)
	card := func(texts ...string) []string { return texts }
	has := func(got string, wants ...string) { t.Helper(); planetest.Contains(t, got, wants...) }

	has(f.recipe("Add a host called web-01, in the web group.", card("web-01"),
		fmt.Sprintf(`manage_hosts {"action":"add","name":"web-01","ssh":%q,"runspec_paths":[%q],"groups":["web"]}`, f.install("web-01").Target, f.path("web-01", "bin/runspec"))), "web-01")
	has(f.recipe("What runnables do you have on each host?", nil, `list_runnables {}`), "ops__wipe", "manual", "4 hosts")
	has(string(f.LastRequest().Body), "Probe a URL and print its status code")

	has(f.recipe("When does the certificate of portal.example.com expire?", nil, `ops__cert-check {"host":"web-01","arg_host":"portal.example.com"}`), "portal.example.com expires in 21 days")
	has(f.recipe("Run disk-usage on the web group.", card("2 hosts (web-01, web-02)"), `ops__disk-usage {"host":"web"}`),
		`"web-01": {"status":"ok","output":[{"mount":"/","used":91}`, `"web-02": {"status":"ok"`)
	consoletest.Open(t, f.Plane, 100, 40).See("Done.", "web-01", "mount", "/var")

	has(f.recipe("Save that as a runbook, with a days argument of 30.", card("add cert-sweep", "edit cert-sweep"),
		`save_runbook {"id":"cert-sweep","title":"Certificates","steps":"Look.","args":{"days":{"default":30}}}`,
		`save_runbook {"id":"cert-sweep","steps":"Run cert-check on web; report any within {{days}} days."}`,
		`run_runbook {"id":"cert-sweep","args":{"days":"soon"}}`, `run_runbook {"id":"cert-sweep"}`), "not a whole number", "within 30 days")
	has(f.recipe("Run it every Monday at 08:00.", card("runbook cert-sweep days=14"),
		`create_schedule {"name":"sweep","cron":"0 8 * * mon","runbook":"cert-sweep","args":{"days":14}}`), "Added sweep")
	f.Squad("do", "/schedule run sweep")
	f.await("/schedule show sweep", "done")
	has(f.LastRequest().Last().Text, "within 14 days")

	has(f.recipe("Every night at 02:00, run log-rotate on whichever of app-01 and app-02 is up.", card("first reachable of app-01, app-02"),
		`create_schedule {"name":"rotate","cron":"0 2 * * *","runnable":"log-rotate","any_of":["app-01","app-02"]}`), "Added rotate")

	f.write("app-01", "errors.log", "timeout in cart.py\ntimeout in cart.py\nno such user\n")
	has(f.recipe("Download the error log from app-01 and sum it up.", card("errors.log"),
		fmt.Sprintf(`download_file {"host":"app-01","path":%q,"to":"errors.log"}`, f.path("app-01", "errors.log")),
		`bash {"command":"sort errors.log | uniq -c"}`, `ops__diagnostics {"host":"app-01"}`), "2 timeout in cart.py", "bytes of the output are in")

	f.servers["app-01"].Close()
	asked := len(f.Model.Requests())
	f.Squad("do", "/schedule run rotate")
	f.await("/schedule show rotate", "done: on app-02: log-rotate done")
	if len(f.Model.Requests()) != asked {
		t.Error("a runnable's schedule called the model")
	}

	wiki := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<html><h1>Deploying</h1><p>Drain the canary first.</p></html>")
	}))
	defer wiki.Close()
	f.Configure(fmt.Sprintf("grants.wiki = {host = %q, private = true}", wiki.Listener.Addr()))
	has(f.recipe("Read "+wiki.URL+" and turn it into a runbook.", card("add deploy"),
		fmt.Sprintf(`fetch_url {"url":%q}`, wiki.URL), `save_runbook {"id":"deploy","steps":"Drain the canary first."}`), "Drain the canary", "Saved deploy")

	has(f.recipe("Disable reboot-host everywhere until I say otherwise.", card("disable reboot-host on every host"),
		`manage_denylist {"action":"disable","runnable":"reboot-host"}`, `ops__reboot-host {"host":"web"}`), "denies reboot-host", "is disabled")

	f.recipe("Write up the incident, and put it on app-02.", card("incident.md"),
		`write {"path":"incident.md","content":"# Full disk\n"}`, fmt.Sprintf(`upload_file {"path":"incident.md","hosts":["app-02"],"to":%q}`, f.path("app-02", "")))
	has(f.read("app-02", "incident.md"), "# Full disk")
	has(f.recipe("Remember that app-02 is the canary.", nil, `remember {"text":"app-02 is the canary"}`, `search_memory {"query":"canary"}`), "app-02 is the canary")

	graph := fakegraph.Start(t)
	f.Configure(fmt.Sprintf("outlook = {login_url = %[1]q, graph_url = %[1]q, client_id = %[2]q, check_every = '1s'}", graph.URL, fakegraph.ClientID))
	f.Squad("do", "/outlook login")
	graph.EnterCode()
	awaitFeed(t, f.Plane, "logged in as")
	mail := graph.Deliver(time.Now().Add(-time.Hour), exchangeMail("pass", "the certificate", ""))
	has(f.recipe("Anything urgent in my inbox? Draft an answer about the certificate.", card("draft_mail"), `search_mail {"unread":true}`,
		fmt.Sprintf(`draft_mail {"to":["it@example.net"],"subject":"Re: the certificate","body":"Renewed.","reply_to_id":%q}`, mail)), "the certificate")

	f.recipe("When example.net mails about an outage, run diagnostics on that host and draft a reply.", card("outage"),
		`manage_triggers {"action":"save","name":"outage","source":"outlook","match":{"subject":"outage","from":"@example\\.net$"},"prompt":"Run diagnostics there.","draft_reply":true}`)
	f.Model.SetScript(fakemodel.Sequence(fakemodel.Call("ops__diagnostics", `{"host":"web-01"}`), fakemodel.Say("The disk is full.")))
	graph.Deliver(time.Now(), exchangeMail("pass", "Outage", ""))
	planetest.Eventually(t, "the trigger's draft", func() bool { return len(graph.Folder("drafts")) == 2 })
	has(graph.Folder("drafts")[1].Body+f.read("web-01", "ran"), "The disk is full.", "diagnostics  agent=1outage")
	f.AwaitActivity("scout", squadv1.Activity_ACTIVITY_IDLE)

	has(f.recipe("My hours are Monday to Friday, 09:00 to 17:30.", card("09:00"),
		`manage_rota {"enabled":true,"hours":{"mon-fri":"09:00-17:30"}}`, `console_status {}`), "09:00", "web-01", "runbook cert-sweep", "runs log-rotate")
}
