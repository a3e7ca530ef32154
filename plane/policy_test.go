package plane

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	"github.com/squadplane/squad/plane/planetest/rig"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	operator, data = squadv1.Trust_TRUST_OPERATOR, squadv1.Trust_TRUST_DATA
	worker         = "scout-api"
)

// turns is every kind of turn, in the order of the columns of verdicts.
var turns = []struct {
	kind, agent string
	origin      *squadv1.Origin
}{
	{"console", scout, &squadv1.Origin{Channel: squadv1.SocketChannel, Trust: operator}},
	{"paired chat", scout, &squadv1.Origin{Channel: "telegram", Thread: "7", Trust: operator}},
	{"operator in a group", scout, &squadv1.Origin{Channel: "telegram", Thread: "-1", Trust: operator}},
	{"stranger in a group", scout, &squadv1.Origin{Channel: "telegram", Thread: "-1", Trust: data}},
	{"guest's mail", scout, &squadv1.Origin{Channel: "email", Thread: "t", Sender: "guest@example.org", Trust: data}},
	{"stranger in a group that has everything shared", scout, &squadv1.Origin{Channel: "telegram", Thread: "-2", Trust: data}},
	{"schedule", scout, &squadv1.Origin{Channel: "schedule:nightly", Trust: operator}},
	{"trigger", scout, &squadv1.Origin{Channel: "trigger:mail", Trust: data, Terms: &squadv1.Terms{DraftOnly: true}}},
	{"webhook", scout, &squadv1.Origin{Channel: "webhook:ci", Trust: data}},
	{"another agent", scout, &squadv1.Origin{Channel: "team:peer", Sender: "peer", Trust: data}},
	{"worker", worker, &squadv1.Origin{Channel: "orchestrator:scout", Sender: scout, Trust: squadv1.Trust_TRUST_ORCHESTRATOR}},
}

// The rows that several calls share. R runs, c waits on a card, and - is refused. The groups of
// columns are: the operator alone; outside threads; unattended turns; a worker.
const (
	public        = "RR RRRR RRRR -"
	private       = "RR cccR RRRR -"
	sandboxWork   = "RR cccR RRRR R"
	asks          = "cc cccc cccc -"
	sends         = "cc cccc c-cc -"
	adjusts       = "RR cccc Rccc -"
	readsConfig   = "R- ---- ---- -"
	changesConfig = "c- ---- ---- -"
)

// verdicts has a call of every tool, and an ask of every command that an agent may ask for.
var verdicts = map[string]string{
	`bash {"command":"ls"}`:                           sandboxWork,
	`read {"path":"a"}`:                               sandboxWork,
	`write {"path":"a","content":""}`:                 sandboxWork,
	`edit {"path":"a","old_text":"a","new_text":"b"}`: sandboxWork,
	`ls {}`:                                             sandboxWork,
	`grep {"pattern":"a"}`:                              sandboxWork,
	`run_python_sandboxed {"code":"1"}`:                 "cc cccc cccc c",
	`run_sql_sandboxed {"sql":"select 1"}`:              sandboxWork,
	`run_sql_sandboxed {"sql":"select 1","write":true}`: "cc cccc cccc c",
	`console_status {}`:                                 "RR RRRR RRRR R",

	`remember {"text":"a"}`:              public,
	`remember {"text":"a","pin":true}`:   private,
	`remember {"text":"a","replaces":1}`: private,
	`search_memory {"query":"a"}`:        private,

	`web_search {"query":"a"}`:                      "RR RRRR RRRR R",
	`fetch_url {"url":"https://open.example/"}`:     "RR RRRR RRRR R",
	`fetch_url {"url":"https://keyed.example/"}`:    sandboxWork,
	`fetch_url {"url":"https://unopened.example/"}`: "cc cccc cccc c",
	`search_mcp_tools {"query":"a"}`:                private,
	`describe_mcp_tool {"id":"a"}`:                  private,
	`run_mcp_tool {"id":"unknown"}`:                 "-- ---- ---- -",

	`wake_me {"seconds":9,"note":"a"}`:                                             public,
	`cancel_wake {}`:                                                               private,
	`create_schedule {"name":"a","every":"1h","prompt":"a"}`:                       changesConfig,
	`manage_triggers {"action":"list"}`:                                            readsConfig,
	`manage_triggers {"action":"save","name":"a","source":"webhook","prompt":"a"}`: changesConfig,
	`manage_rota {}`:                                                               readsConfig,
	`manage_rota {"time_zone":"Europe/Oslo"}`:                                      changesConfig,

	`send_to {"agent":"peer","note":"a"}`:  "RR RRRR R-RR -",
	`send_to {"agent":"other","note":"a"}`: sends,

	`search_mail {}`:              private,
	`read_mail {"id":"1"}`:        private,
	`save_attachments {"id":"1"}`: private,
	`list_events {}`:              private,
	`draft_mail {"to":["a@example.org"],"subject":"a","body":"a"}`: asks,
	`send_mail {"to":["a@example.org"],"subject":"a","body":"a"}`:  sends,
	`create_event {"subject":"a","start":"a","end":"a"}`:           sends,

	`ssh_run {"hosts":["prod"],"command":"id"}`:                          asks,
	`list_files {"host":"prod","path":"/var/log"}`:                       private,
	`list_files {"host":"prod","path":"/etc"}`:                           asks,
	`download_file {"host":"prod","path":"/var/log/a"}`:                  private,
	`download_file {"host":"prod","path":"/etc/a"}`:                      asks,
	`upload_file {"path":"a","hosts":["prod"],"to":"a","sha256":"0"}`:    asks,
	`relay_file {"host":"prod","path":"a","to_host":"staging","to":"a"}`: asks,
	`manage_hosts {"action":"list"}`:                                     readsConfig,
	`manage_hosts {"action":"remove","name":"staging"}`:                  changesConfig,
	`manage_groups {"action":"list"}`:                                    readsConfig,
	`manage_groups {"action":"add","name":"a"}`:                          changesConfig,
	`manage_denylist {"action":"list"}`:                                  readsConfig,
	`manage_denylist {"action":"enable","runnable":"a"}`:                 changesConfig,
	`list_runnables {}`:                                                  private,
	`search_runnables {"query":"a"}`:                                     private,
	`describe_runnable {"id":"a"}`:                                       private,
	`run_runnable {"id":"unknown"}`:                                      "-- ---- ---- -",
	`save_runbook {"id":"a","title":"a","steps":"a"}`:                    changesConfig,
	`run_runbook {}`: private,

	`spawn_agent {"name":"a","brief":"a"}`:       "RR cccc RRRR -",
	`list_agents {}`:                             private,
	`review_agent {"name":"a"}`:                  private,
	`message_agent {"name":"a","message":"a"}`:   private,
	`merge_agent {"name":"a"}`:                   private,
	`stop_agent {"name":"a"}`:                    "RR cccc RRRR -",
	`dismiss_agent {"name":"a"}`:                 "RR cccc RRRR -",
	`open_pull_request {"title":"a","body":"a"}`: "RR cccc R-RR -",
	`request_review {"summary":"a"}`:             sandboxWork,
	`ask_operator {"question":"a"}`:              "cc cccc cccc c",

	`/limit`:                             public,
	`/limit 0`:                           adjusts,
	`/model dear`:                        adjusts,
	`/install jq`:                        asks,
	`/serve`:                             public,
	`/serve 3000`:                        adjusts,
	`/serve stop 3000`:                   adjusts,
	`/serve 5432`:                        asks,
	`/reach`:                             private,
	`/reach open.example read`:           private,
	`/reach unopened.example`:            asks,
	`/mcp`:                               public,
	`/mcp drop docs`:                     adjusts,
	`/mcp add docs https://mcp.example/`: asks,
	`/schedule pause nightly`:            asks,
}

// judged returns a whole plane in which scout leads a squad, and every agent has every tool.
func judged(t *testing.T) *Plane {
	t.Helper()
	p := wired(t)
	p.Gate.Add(p.Gate.Known()...)
	for _, name := range []string{"peer", "other"} {
		_, err := p.Agents.Create(name, nil)
		planetest.Must(t, err)
	}
	_, err := p.Agents.CreateWorker(worker, scout, nil, func(*store.Tx) error { return nil })
	planetest.Must(t, err)
	p.Agents.Set(scout, func(a *squadv1.Agent) {
		a.Squad = &squadv1.Squad{Workers: []*squadv1.Worker{{Agent: worker, Role: "builder"}}}
	})
	configure(t, p, rig.ModelSettings(fakemodel.Chat, "http://127.0.0.1:1")+`
[models.dear]
provider = "scripted"
id = "dear"
context_tokens = 1000
input_usd_per_mtok = 99
output_usd_per_mtok = 99
[grants]
open = { host = "open.example" }
keyed = { host = "keyed.example", key = "KEY", agents = ["scout"] }
[hosts]
prod = { ssh = "prod.example", read_paths = ["/var/log"] }
staging = { ssh = "staging.example" }
[groups]
test = { hosts = ["staging"] }
[agents.scout]
hosts = ["prod", "staging"]
team = ["peer"]
`)
	do(t, p, "/share telegram:-2")
	return p
}

func configure(t *testing.T, p *Plane, toml string) {
	t.Helper()
	planetest.Must(t, p.Settings.Update(func(s *squadv1.Settings) error { return settings.Apply(s, []byte(toml)) }))
}

func do(t *testing.T, p *Plane, line string) string {
	t.Helper()
	resp, err := p.Commands.Run(t.Context(), scout, line, true)
	planetest.Must(t, err)
	return resp.GetOutput()
}

// judge puts a call, or an ask, to the gate as the loop would.
func judge(t *testing.T, p *Plane, agent string, origin *squadv1.Origin, call string) (tool.Pass, error) {
	t.Helper()
	origin = proto.CloneOf(origin)
	planetest.Must(t, p.DB.View(func(tx *store.Tx) error {
		origin.Audience = p.Outbox.Audience(tx, origin)
		return nil
	}))
	if strings.HasPrefix(call, "/") {
		call = fmt.Sprintf(`console_command {"command":%q}`, call)
	}
	name, arguments, _ := strings.Cut(call, " ")
	return p.Gate.Judge(t.Context(), policy.Turn{Agent: agent, Seq: 1, Origin: origin}, name, arguments)
}

func mark(pass tool.Pass, err error) byte {
	switch {
	case err != nil:
		return '-'
	case pass.Card:
		return 'c'
	}
	return 'R'
}

func TestEveryCallInEveryKindOfTurn(t *testing.T) {
	p := judged(t)
	for call, row := range verdicts {
		row = strings.ReplaceAll(row, " ", "")
		for i, turn := range turns {
			if pass, err := judge(t, p, turn.agent, turn.origin, call); mark(pass, err) != row[i] {
				t.Errorf("%s, in the turn of a %s: %c, want %c (%v)", call, turn.kind, mark(pass, err), row[i], err)
			}
		}
	}
}

func TestEveryToolAndAskableCommandHasAVerdict(t *testing.T) {
	p := wired(t)
	listed := map[string]bool{"console_command": true}
	for call := range verdicts {
		listed[strings.Fields(call)[0]] = true
	}
	for _, known := range p.Gate.Known() {
		if !listed[known.Name] {
			t.Errorf("the tool %s has no row in verdicts", known.Name)
		}
	}
	for _, c := range p.Commands.Rows() {
		if askable := c.Ask.Effects != nil; askable != listed["/"+c.Name] || askable != (c.Ask.May != "") {
			t.Errorf("/%s needs all of Ask.May, Ask.Effects and a row in verdicts, or none", c.Name)
		}
	}
}

func TestEveryOtherCommandIsRefusedToAnAgent(t *testing.T) {
	p := wired(t)
	for _, c := range p.Commands.Rows() {
		if c.Ask.Effects != nil {
			continue
		}
		pass, err := judge(t, p, scout, turns[0].origin, "/"+c.Name+" hunter2")
		planetest.Must(t, err)
		result, err := pass.Run(t.Context(), tool.Call{Agent: scout, Approved: true})
		if err != nil || !strings.HasPrefix(result.Text, "Refused") || c.Secret && strings.Contains(pass.Summary, "hunter2") {
			t.Errorf("/%s: %+v, %v, shown as %q", c.Name, result, err, pass.Summary)
		}
	}
}

func TestAStandingApprovalCoversOnlyTheHostsThatItNames(t *testing.T) {
	p := judged(t)
	const relay = `relay_file {"host":"prod","path":"a","to_host":"staging","to":"a"}`
	for _, c := range []struct {
		hosts, call string
		want        byte
	}{
		{"staging", `ssh_run {"hosts":["staging"],"command":"id"}`, 'R'},
		{"test", `ssh_run {"hosts":["staging"],"command":"id"}`, 'R'},
		{"staging", `ssh_run {"hosts":["prod"],"command":"id"}`, 'c'},
		{"staging", `ssh_run {"hosts":["staging","prod"],"command":"id"}`, 'c'},
		{"", `ssh_run {"hosts":["staging"],"command":"id"}`, 'c'},
		{"staging", `download_file {"host":"prod","path":"/etc/a"}`, 'c'},
		{"staging", relay, 'c'},
		{"staging prod", relay, 'R'},
		{"staging", `/install jq`, 'c'},
	} {
		terms := &squadv1.Terms{ApprovedTools: []string{"ssh_run", "download_file", "relay_file", "console_command"}, ApprovedHosts: strings.Fields(c.hosts)}
		if got := mark(judge(t, p, scout, &squadv1.Origin{Channel: "schedule:a", Trust: operator, Terms: terms}, c.call)); got != c.want {
			t.Errorf("%s with approve_hosts=%s: %c, want %c", c.call, c.hosts, got, c.want)
		}
	}
	planetest.Contains(t, do(t, p, "/schedule add a every 1h approve_tools=ssh_run go"), "ssh_run is approved on no SSH host")
	planetest.Lacks(t, do(t, p, "/schedule add b every 1h approve_tools=ssh_run approve_hosts=test go"), "no SSH host")
}

func TestNoJobCanApproveAToolThatConfigures(t *testing.T) {
	p := judged(t)
	for _, name := range []string{"manage_denylist", "manage_rota"} {
		_, err := p.Commands.Run(t.Context(), scout, "/schedule add a every 1h approve_tools="+name+" go", true)
		planetest.Contains(t, fmt.Sprint(err), name+" changes the configuration")
	}
	// One that was saved before that rule.
	origin := &squadv1.Origin{Channel: "schedule:a", Trust: operator, Terms: &squadv1.Terms{ApprovedTools: []string{"manage_denylist"}}}
	_, err := judge(t, p, scout, origin, `manage_denylist {"action":"enable","runnable":"a"}`)
	planetest.Contains(t, fmt.Sprint(err), "manage_denylist changes the configuration")
}

func TestToolsSaysWhatWillReallyHappen(t *testing.T) {
	p := judged(t)
	planetest.Contains(t, do(t, p, "/tools ssh_run autonomous"), "ssh_run stays at confirm", "waits on a card")
	planetest.Contains(t, do(t, p, "/tools list_files autonomous"), "outside the host's read_paths still waits on a card")
	planetest.Contains(t, do(t, p, "/tools send_mail autonomous"), "send_mail is now autonomous for scout.")
	configure(t, p, "roles.orchestrator.tools.bash = 'confirm'")
	planetest.Contains(t, do(t, p, "/tools bash autonomous"), "bash stays at confirm")

	for call := range verdicts {
		name := strings.Fields(call)[0]
		if strings.HasPrefix(name, "/") {
			continue
		}
		said := do(t, p, "/tools "+name+" autonomous")
		if mark(judge(t, p, scout, turns[0].origin, call)) == 'c' && strings.HasSuffix(said, "autonomous for scout.") {
			t.Errorf("%s waits on a card, though /tools said: %s", call, said)
		}
	}
}

func TestACommandNeedsTheKeysSharedIfTheAgentHasAny(t *testing.T) {
	p := judged(t)
	member, bash := turns[3].origin, `bash {"command":"ls"}`
	planetest.Contains(t, do(t, p, "/share telegram:-1 workspace"), "bash still waits on a card", "No message from that thread")
	if pass, err := judge(t, p, scout, member, bash); err != nil || pass.Unshared != policy.Keys {
		t.Errorf("with a keyed grant: %+v, %v", pass.Verdict, err)
	}
	do(t, p, "/reach drop keyed")
	if got := mark(judge(t, p, scout, member, bash)); got != 'R' {
		t.Errorf("with no keyed grant: %c", got)
	}
}

func TestARefusalNamesNoHostToAnOutsideThread(t *testing.T) {
	p := judged(t)
	const call = `ssh_run {"hosts":["nowhere"],"command":"id"}`
	_, err := judge(t, p, scout, turns[0].origin, call)
	planetest.Contains(t, fmt.Sprint(err), "staging")
	_, err = judge(t, p, scout, turns[3].origin, call)
	planetest.Contains(t, fmt.Sprint(err), "not shared with the thread: hosts")
	planetest.Lacks(t, fmt.Sprint(err), "staging")
}

func TestOnlyTheTimeIsAPublicFact(t *testing.T) {
	for _, fact := range wired(t).facts {
		if (fact.Reveals == 0) != (fact.Label == "time") {
			t.Errorf("%s reveals %q", fact.Label, fact.Reveals)
		}
	}
}

func TestWhoReadsAMail(t *testing.T) {
	p := wired(t)
	audience := func(to *squadv1.Destination) string {
		to.Channel = "email"
		said, _ := p.DB.Read(func(tx *store.Tx) (string, error) {
			return p.Outbox.Audience(tx, &squadv1.Origin{Terms: &squadv1.Terms{Deliver: []*squadv1.Destination{to}}}), nil
		})
		return said
	}
	configure(t, p, "email.allow = ['me@example.com', 'example.org']")
	for to, want := range map[*squadv1.Destination]string{
		{Recipient: "Me@Example.com", Thread: "t"}:       "",
		{Recipient: "guest@example.org", Thread: "t"}:    "email:guest@example.org",
		{Recipient: "guest@example.org", Draft: true}:    "",
		{Recipient: "guest@example.org", Operator: true}: "email:guest@example.org",
		{Recipient: "list@example.net", Operator: true}:  "email:list@example.net",
	} {
		if got := audience(to); got != want {
			t.Errorf("%v: %q, want %q", to, got, want)
		}
	}
}
