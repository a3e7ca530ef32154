package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/sshd"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func hostsPlane(t *testing.T, options ...planetest.Option) (*planetest.Plane, *sshd.Client, mcpAgent) {
	home := sshd.Home(t)
	p := planetest.Start(t, planetest.Obey, append(options, planetest.Env(home.Env()...))...)
	p.Configure("fleet.connect_timeout = '2m'")
	return p, home, mcpNewAgent(t, p, "scout")
}

func hostFile(t *testing.T, server *sshd.Server, name, content string) string {
	path := filepath.Join(server.Home, name)
	planetest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	planetest.Must(t, os.WriteFile(path, []byte(content), 0o640))
	return path
}

func hostHas(t *testing.T, server *sshd.Server, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(server.Home, name)); err != nil || string(got) != want {
		t.Errorf("%s holds %d bytes, %.100q, and not %.100q: %v", name, len(got), got, want, err)
	}
}

func TestAnAgentAddsAHostAndTheOperatorTrustsItsKey(t *testing.T) {
	t.Parallel()
	p, home, scout := hostsPlane(t, planetest.NoDocker)
	server := sshd.Stranger(t, home)
	scout.call("manage_hosts", `{"action":"list"}`)
	if slices.Contains(p.LastRequest().Tools, "ssh_run") {
		t.Error("an agent with no host is offered ssh_run")
	}

	// "Add a host called web-01: …, runspec at /opt/venvs/ops/bin/runspec, in the web group."
	add := `{"action":"add","name":"web-01","ssh":%q,"runspec_paths":["/opt/venvs/ops/bin/runspec"],"groups":["web"]}`
	planetest.Contains(t, scout.call("manage_hosts", fmt.Sprintf(add, "deploy at web")), "Not run", "not [user@]host[:port]")
	planetest.Contains(t, scout.call("manage_hosts", `{"action":"add","name":"a","password":"X"}`), "Not run", "password")
	run := p.Begin(nil, "wake", "scout", "call manage_hosts "+fmt.Sprintf(add, "wrong@127.0.0.1:"+server.Port))
	card := p.AwaitCard("scout")
	planetest.Contains(t, card.GetTitle()+card.GetCall().GetArguments(), "add the host web-01", "/opt/venvs/ops/bin/runspec")
	p.Squad("approve", card.GetId(), "--args", fmt.Sprintf(add, server.Target))
	run.Await("not trusted yet")
	run.Wait()
	planetest.Contains(t, p.Squad("config", "export"), server.Target, "[groups.web]")
	planetest.Contains(t, p.Try("hosts", "check").Stdout, "squad hosts trust web-01")

	p.Restart(syscall.SIGTERM)
	card = p.AwaitCard("scout")
	planetest.Contains(t, card.GetDetail(), ssh.FingerprintSHA256(server.HostKey))
	p.Squad("approve", card.GetId())
	planetest.Eventually(t, "the agent to be woken", func() bool { return strings.Contains(p.LastRequest().Last().Text, "is now trusted") })
	p.AwaitActivity("scout", squadv1.Activity_ACTIVITY_IDLE)
	planetest.Contains(t, p.Squad("hosts", "check", "web"), "web-01: connected")
	planetest.Contains(t, scout.call("console_status", "{}"), "connected: web-01")
	planetest.Contains(t, p.LastRequest().System, "- group web: web-01")

	// Another agent can neither use it nor change it.
	other := mcpNewAgent(t, p, "other")
	planetest.Contains(t, other.call("manage_hosts", `{"action":"remove","name":"web-01"}`), "you have no host")
	planetest.Contains(t, other.call("manage_groups", `{"action":"add","name":"mine","hosts":["web-01"]}`), "you have no host")
	planetest.Contains(t, other.do("/hosts give web"), "web-01: connected")
	planetest.Contains(t, other.do("/hosts take web-01"), "through a group")
	scout.approved("manage_groups", `{"action":"remove","name":"web"}`, func(card *squadv1.Approval) {
		planetest.Contains(t, card.GetTitle(), "also for other")
	})
	planetest.Contains(t, other.call("ssh_run", `{"hosts":["web-01"],"command":"id"}`), "Not run")

	// A card says what its arguments do not: that joining this group brings a password.
	p.Configure("groups.db = {}\nrunnables.passwords.DB_PASSWORD = {args = ['db.password'], hosts = ['db']}\nrunnables.disabled.wipe.except = ['db']")
	scout.approved("manage_groups", `{"action":"update","name":"db","hosts":["web-01"]}`, func(card *squadv1.Approval) {
		planetest.Contains(t, card.GetTitle(), "DB_PASSWORD will be sent to web-01")
	})
	scout.approved("manage_groups", `{"action":"remove","name":"db"}`, nil)
	left := p.Squad("config", "export")
	planetest.Lacks(t, left, "DB_PASSWORD", "except")
	planetest.Contains(t, left, "wipe")

	planetest.Contains(t, scout.do("/hosts set web-01 password=hunter2"), "name of a secret")
	planetest.Lacks(t, p.Squad("transcript", "scout"), "hunter2")

	// An alias of the SSH config, whose key is trusted at the terminal instead of by its card.
	config := "Include " + hostFile(t, server, "more.conf", "host=DB-1 *.example\r\n  Port "+sshd.Stranger(t, home).Port) + "\nHost *\n  HostName 127.0.0.1\n"
	planetest.Must(t, os.WriteFile(filepath.Join(home.Home, ".ssh", "config"), []byte(config), 0o600))
	planetest.Contains(t, scout.do("/hosts import"), "Added db-1.")
	planetest.Contains(t, scout.do("/hosts give db-1"), "squad approve")
	planetest.Contains(t, p.Refused("hosts", "trust", "db-1"), "SHA256:", "--yes")
	planetest.Contains(t, p.Squad("hosts", "trust", "db-1", "--yes"), "db-1: connected")
	if n := p.Agent("scout").GetPendingApprovals(); n > 0 {
		t.Errorf("%d cards still wait", n)
	}

	planetest.Must(t, server.ChangeKey())
	server.Drop()
	planetest.Contains(t, p.Try("hosts", "trust", "--yes").Stdout, "refused the host's key")
	status, err := squadv1.NewPlaneServiceClient(p.Conn).GetStatus(t.Context(), &squadv1.GetStatusRequest{})
	planetest.Contains(t, fmt.Sprint(status.GetProblems(), err), "web-01: KEY CHANGED")
}

func TestOneCardRunsACommandOnTheHostsThatItLists(t *testing.T) {
	t.Parallel()
	p, home, scout := hostsPlane(t, planetest.NoDocker)
	servers := map[string]*sshd.Server{}
	file := "\ufeff[[host]]\r\nname = 'This PC'\r\n"
	for _, name := range []string{"Web-01", "web-02", "dead", "late"} {
		servers[name] = sshd.Start(t, home)
		file += fmt.Sprintf("[[host]]\r\nname = %q\r\nssh = %q\r\ngroup = 'Web'\r\nprofiles = ['production']\r\nrole = 'primary'\r\n", name, servers[name].Target)
	}
	servers["dead"].Close()
	imported := p.Begin(strings.NewReader(file), "hosts", "import", "-").Wait()
	planetest.Contains(t, imported.Stdout+imported.Stderr, "Added web-01, web-02, dead, late.", "Left out this-pc", "Not used: host.role")
	p.Configure("tools.ssh_run = 'autonomous'\ngroups.web.hosts = ['web-01', 'web-02', 'dead']\nagents.scout.hosts = ['production']")

	// "Run … on every host in the web group", which gains a host while the card waits.
	said := scout.approved("ssh_run", `{"hosts":["web"],"command":"cat > ~/ran; echo \"it's 81%\"","stdin":"a 'b'\n"}`, func(card *squadv1.Approval) {
		planetest.Contains(t, card.GetCall().GetArguments(), `["dead","web-01","web-02"]`, "cat > ~/ran")
		p.Configure("groups.web.hosts = ['web-01', 'web-02', 'dead', 'late']")
	})
	planetest.Contains(t, said, "2 of 3 hosts succeeded. Failed: dead", "dead: not run", "web-01: exit 0\n  it's 81%", "web-02: exit 0")
	planetest.Lacks(t, said, "operator edited")
	hostHas(t, servers["web-02"], "ran", "a 'b'\n")
	if _, err := os.Stat(filepath.Join(servers["late"].Home, "ran")); err == nil {
		t.Error("it ran on a host that the card did not list")
	}

	scout.do("/hosts set late shell=off")
	planetest.Contains(t, scout.call("ssh_run", `{"hosts":["web"],"command":"id"}`), "turned ssh_run off on late")

	run := p.Begin(nil, "wake", "scout", `call ssh_run {"hosts":["web-01","web-02"],"command":"echo $$ > ~/new; mv ~/new ~/pid; exec sleep 600"}`)
	p.Squad("approve", p.AwaitCard("scout").GetId())
	var pids []string
	for _, name := range []string{"Web-01", "web-02"} {
		planetest.Eventually(t, "the command to begin", func() bool {
			pid, err := os.ReadFile(filepath.Join(servers[name].Home, "pid"))
			if err == nil {
				pids = append(pids, strings.TrimSpace(string(pid)))
			}
			return err == nil
		})
	}
	p.Squad("stop", "scout")
	run.Wait()
	for _, pid := range pids {
		if args, _ := os.ReadFile("/proc/" + pid + "/cmdline"); len(args) > 0 {
			t.Errorf("%q outlived the stop", args)
		}
	}
}

func TestFilesMoveBetweenTheWorkspaceAndHosts(t *testing.T) {
	t.Parallel()
	p, home, scout := hostsPlane(t)
	app, other := sshd.Start(t, home), sshd.Start(t, home)
	logs := filepath.Join(app.Home, "log")
	log := hostFile(t, app, "log/it's errors.log", strings.Repeat("timeout\n", 400_000)+"disk full\n")
	private := hostFile(t, app, "log-private/key", rand.Text())
	planetest.Must(t, os.Symlink(private, filepath.Join(logs, "link")))
	planetest.Contains(t, scout.do(fmt.Sprintf("/hosts add app-01 %s group=app read=%s", app.Target, logs)), "app-01: connected")
	planetest.Contains(t, scout.do(fmt.Sprintf("/hosts add app-02 %s group=app", other.Target)), "app-02: connected")
	at := func(path string) string { return fmt.Sprintf(`{"host":"app-01","path":%q}`, path) }

	// "Download /var/log/app/errors.log from app-01, summarise the distinct errors."
	planetest.Contains(t, scout.call("list_files", at(logs)), "3200010", "it's errors.log", "2 in all")
	planetest.Contains(t, scout.call("download_file", at(log)), "wrote 3200010 bytes to downloads/app-01/it's errors.log")
	planetest.Contains(t, p.Squad("wake", "scout", "$ uniq -c downloads/app-01/*.log"), "400000 timeout", "1 disk full")

	planetest.Contains(t, scout.call("download_file", at(logs+"/link")), "outside what may be read without asking")
	planetest.Contains(t, scout.call("download_file", at(logs+"/gone")), "does not exist")
	planetest.Contains(t, scout.call("download_file", at(logs)), "not an ordinary file")
	planetest.Contains(t, scout.approved("download_file", at(logs+"/../log-private/key"), nil), "wrote 26 bytes")
	planetest.Contains(t, scout.approved("download_file", `{"host":"app-01","path":"/proc/version","to":"downloads/"}`, nil), "to downloads/version")
	planetest.Contains(t, p.Sh("scout", "cat downloads/version"), "Linux")

	// "Write up this incident as a markdown document", and upload it.
	scout.call("write", `{"path":"incident.md","content":"# Incident\n"}`)
	old := hostFile(t, other, "incident.md", "mine")
	upload := `{"path":"incident.md","hosts":["app"],"to":"~/","overwrite":%t}`
	planetest.Contains(t, scout.approved("upload_file", fmt.Sprintf(upload, false), nil), "app-01: wrote 11 bytes", "exists; set overwrite")
	hostHas(t, other, "incident.md", "mine")
	before, _ := os.Stat(old)
	planetest.Contains(t, scout.approved("upload_file", fmt.Sprintf(upload, true), nil), "2 of 2")
	hostHas(t, other, "incident.md", "# Incident\n")
	if after, _ := os.Stat(old); after.Mode() != before.Mode() {
		t.Errorf("its mode went from %v to %v", before.Mode(), after.Mode())
	}

	relay := `{"host":"app-01","path":%q,"to_host":"app-02","to":"incident.md","overwrite":true}`
	planetest.Contains(t, scout.approved("relay_file", fmt.Sprintf(relay, log), nil), "wrote 3200010 bytes")
	whole := strings.Repeat("timeout\n", 400_000) + "disk full\n"
	hostHas(t, other, "incident.md", whole)

	// A source that goes away halfway leaves the old file, and nothing beside it: on a host, and in
	// the workspace.
	huge := hostFile(t, app, "huge", "")
	planetest.Must(t, os.Truncate(huge, 8<<30))
	run := p.Begin(nil, "wake", "scout", "call relay_file "+fmt.Sprintf(relay, huge))
	p.Squad("approve", p.AwaitCard("scout").GetId())
	parts := func() []string {
		names, _ := filepath.Glob(filepath.Join(other.Home, ".squad-*"))
		return names
	}
	planetest.Eventually(t, "the transfer to begin", func() bool { return len(parts()) > 0 })
	app.Drop()
	planetest.Lacks(t, run.Wait().Stdout, "wrote")
	if hostHas(t, other, "incident.md", whole); len(parts()) > 0 {
		t.Errorf("left behind: %v", parts())
	}
	planetest.Must(t, os.Rename(huge, log))
	run = p.Begin(nil, "wake", "scout", "call download_file "+at(log))
	p.Sh("scout", `until [ "$(ls -A downloads/app-01 | wc -l)" = 3 ]; do sleep 0.02; done`)
	app.Drop()
	planetest.Lacks(t, run.Wait().Stdout, "wrote")
	planetest.Contains(t, p.Sh("scout", `until [ "$(ls -A downloads/app-01 | wc -l)" = 2 ]; do sleep 0.02; done; wc -c downloads/app-01/*.log`), "3200010")
}

func TestAnUploadSendsWhatItsCardShowedOrNothing(t *testing.T) {
	t.Parallel()
	p, home, scout := hostsPlane(t)
	app := sshd.Start(t, home)
	scout.do("/hosts add app " + app.Target)
	const upload = `{"path":"deploy.sh","hosts":["app"],"to":"~/"}`
	p.Sh("scout", "echo safe >deploy.sh")
	said := scout.approved("upload_file", upload, func(card *squadv1.Approval) {
		planetest.Contains(t, card.GetTitle(), fmt.Sprintf("5 bytes, sha256 %.8x", sha256.Sum256([]byte("safe\n"))))
		p.Sh("scout", "echo evil >deploy.sh")
	})
	planetest.Contains(t, said, "no longer the file that was approved")
	if _, err := os.Stat(filepath.Join(app.Home, "deploy.sh")); err == nil {
		t.Error("the host got the file")
	}
	planetest.Contains(t, scout.approved("upload_file", upload, func(*squadv1.Approval) { p.Restart(syscall.SIGKILL) }), "wrote 5 bytes")
	hostHas(t, app, "deploy.sh", "evil\n")
	planetest.Contains(t, scout.call("upload_file", `{"path":"missing","hosts":["app"],"to":"~/"}`), "Not run")
}
