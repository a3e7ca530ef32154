package hosts_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/squadplane/squad/plane"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/sshd"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// fixture is the hosts, with a home of its own.
type fixture struct {
	*hosts.Hosts
	t    *testing.T
	home *sshd.Client
	// woken has what was said to agents.
	woken []inbox.Event
}

func start(t *testing.T) *fixture {
	home, dir := sshd.Home(t), t.TempDir()
	t.Setenv("HOME", home.Home)
	t.Setenv("SSH_AUTH_SOCK", "")
	db, err := store.Open(dir)
	planetest.Must(t, err)
	core, err := plane.Open(db, dir, nil)
	planetest.Must(t, err)
	_, err = core.Agents.Create("scout", nil)
	planetest.Must(t, err)
	p := &fixture{t: t, home: home}
	p.Hosts = hosts.New(hosts.Deps{DB: db, Settings: core.Settings, Secrets: core.Secrets, Agents: core.Agents, Log: core.Log, Desk: core.Desk, Turns: p})
	t.Cleanup(func() {
		p.Close()
		core.Close()
		db.Close()
	})
	return p
}

func (p *fixture) Deliver(tx *store.Tx, e inbox.Event) (*squadv1.Receipt, error) {
	tx.OnCommit(func() { p.woken = append(p.woken, e) })
	return nil, nil
}

func (p *fixture) apply(format string, args ...any) error {
	return p.Settings.Update(func(next *squadv1.Settings) error {
		return settings.Apply(next, fmt.Appendf(nil, "fleet.connect_timeout = '1m'\n"+format, args...))
	})
}

func (p *fixture) configure(format string, args ...any) {
	p.t.Helper()
	planetest.Must(p.t, p.apply(format, args...))
}

// host adds a trusted host called name.
func (p *fixture) host(name string, config ...string) *sshd.Server {
	server := sshd.Start(p.t, p.home, config...)
	p.configure("hosts.%s.ssh = %q", name, server.Target)
	return server
}

func (p *fixture) run(host string, c hosts.Command) hosts.Output {
	p.t.Helper()
	out, err := p.Run(p.t.Context(), host, c)
	planetest.Must(p.t, err)
	return out
}

func (p *fixture) fails(host string, wants ...string) {
	p.t.Helper()
	planetest.Contains(p.t, fmt.Sprint(p.Connect(p.t.Context(), host)), wants...)
}

func write(t *testing.T, path, format string, args ...any) {
	planetest.Must(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
}

func TestArgumentsAndInputArriveByteForByte(t *testing.T) {
	words := []string{"it's a \"test\"\nwith a line", "", " ", "$(touch x) `id` $HOME $N", `back\slash\`, "'\n'", "-n", "*", "é\xff\x01\x1e\r\t!", strings.Repeat("'a\n", 5000)}
	want := strings.Join(words, "\x00") + "\x00" + "in\x00put\n\x1e"
	p := start(t)
	// The login shell is the account's, so a forced command stands in for one that is dash.
	p.host("own")
	p.host("dash", `ForceCommand echo Welcome; echo to you >&2; exec dash -c "$SSH_ORIGINAL_COMMAND"`)
	for _, host := range []string{"own", "dash"} {
		out := p.run(host, hosts.Command{Line: `printf '%s\0' ` + hosts.Quote(words...) + "\ncat; printf oops >&2; exit 3", Stdin: []byte("in\x00put\n\x1e")})
		if out != (hosts.Output{Stdout: want, Stderr: "oops", Status: 3}) {
			t.Errorf("%s: %.300q, %q, %d", host, out.Stdout, out.Stderr, out.Status)
		}
	}
	if _, err := p.Run(t.Context(), "own", hosts.Command{Line: "a\x00"}); !errors.Is(err, fault.Invalid) {
		t.Errorf("a NUL gave %v", err)
	}
	p.host("closed", "ForceCommand echo This account is not available.; exit 1")
	_, err := p.Run(t.Context(), "closed", hosts.Command{Line: "true"})
	planetest.Contains(t, fmt.Sprint(err), "not run", "This account is not available.")
}

func TestOutputIsBoundedAndABackgroundChildDelaysNothing(t *testing.T) {
	p := start(t)
	p.host("web")
	out := p.run("web", hosts.Command{Line: "seq 300000", MaxOutput: 1000})
	if !out.Cut || len(out.Stdout) > 1100 || !strings.HasPrefix(out.Stdout, "1\n2\n") || !strings.HasSuffix(out.Stdout, "\n300000\n") {
		t.Errorf("got %+v", out)
	}
	out = p.run("web", hosts.Command{Line: "sleep 600 & printf $!"})
	if ended := p.run("web", hosts.Command{Line: "kill " + out.Stdout}); ended.Status != 0 {
		t.Errorf("the child did not outlive its command: %+v", ended)
	}
}

func TestAStopEndsTheRemoteProcessTree(t *testing.T) {
	p := start(t)
	p.host("web")
	stopped := errors.New("stopped")
	ctx, stop := context.WithCancelCause(t.Context())
	// One child is in a session of its own, and one does not end when asked to.
	const line = `setsid sleep 600 & a=$!; (trap '' TERM; echo $$ $a; sleep 600) & wait`
	out, err := p.Run(ctx, "web", hosts.Command{Line: line, Stream: func([]byte) { stop(stopped) }})
	if !errors.Is(err, stopped) || errors.Is(err, tool.ErrOutcomeUnknown) || out.Status != -1 {
		t.Fatalf("got %+v, %v", out, err)
	}
	ids := strings.Fields(out.Stdout)
	if left := p.run("web", hosts.Command{Line: fmt.Sprintf(`ps -A -o pgid= -o stat= -o args= | grep -E '^ *(%s|%s) +[^Z ]'`, ids[0], ids[1])}); left.Stdout != "" {
		t.Errorf("still running:\n%s", left.Stdout)
	}
	if _, err := p.Run(t.Context(), "web", hosts.Command{Line: "sleep 600", Timeout: 50 * time.Millisecond}); !errors.Is(err, hosts.ErrTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestAStopSignalsThroughKillAs(t *testing.T) {
	p := start(t)
	server := p.host("web")
	// This stands in for sudo. The command ignores the account's own TERM, and heeds only the stand-in.
	as := []string{"sh", "-c", `echo "$@" >>"$0/as"; shift 3; kill -s USR1 "$@"`, server.Home}
	line := fmt.Sprintf(`exec sh -c 'trap "" TERM; trap "echo tidied >$0/ended; exit" USR1; echo $$; while :; do sleep 0.05; done' %s`, server.Home)
	ctx, stop := context.WithCancel(t.Context())
	out, err := p.Run(ctx, "web", hosts.Command{Line: line, KillAs: as, Stream: func([]byte) { stop() }})
	if stop(); !errors.Is(err, context.Canceled) || errors.Is(err, tool.ErrOutcomeUnknown) {
		t.Fatalf("got %+v, %v", out, err)
	}
	planetest.Contains(t, read(t, filepath.Join(server.Home, "as")), "kill -s TERM ", " "+strings.TrimSpace(out.Stdout))
	planetest.Contains(t, read(t, filepath.Join(server.Home, "ended")), "tidied")
}

func TestOneConnectionServesManyCommandsAndComesBack(t *testing.T) {
	p := start(t)
	connected := make(chan string, 8)
	p.OnConnect(func(host string) { connected <- host })
	server := p.host("web", "MaxSessions 3")
	var all sync.WaitGroup
	for i := range 24 {
		all.Go(func() {
			if out, err := p.Run(t.Context(), "web", hosts.Command{Line: fmt.Sprint("printf ", i)}); err != nil || out.Stdout != fmt.Sprint(i) {
				t.Errorf("%d: %+v, %v", i, out, err)
			}
		})
	}
	if all.Wait(); server.Connections() != 1 || <-connected != "web" {
		t.Errorf("%d connections", server.Connections())
	}

	// A command whose connection is cut is never run again.
	log := filepath.Join(server.Home, "ran")
	_, err := p.Run(t.Context(), "web", hosts.Command{Line: "echo once >>" + log + "; while echo .; do sleep 0.1; done", Stream: func([]byte) { server.Drop() }})
	if ran := p.run("web", hosts.Command{Line: "cat " + log}); !errors.Is(err, tool.ErrOutcomeUnknown) || ran.Stdout != "once\n" {
		t.Errorf("got %v, and %q", err, ran.Stdout)
	}
	<-connected

	// A host that is given to an agent is redialled with nobody asking.
	p.configure("agents.scout.hosts = ['web']")
	p.Start()
	server.Drop()
	<-connected
	planetest.Contains(t, p.Describe("scout"), "connected: web")
}

func TestDeadAndHungHostsDelayNobodyPastTheTimeout(t *testing.T) {
	p := start(t)
	p.host("web")
	p.host("dead").Close()
	p.host("hung").Silence(true)
	p.configure("agents.scout.hosts = ['web', 'dead', 'hung']")
	timeouts := map[string]time.Duration{"hung": 100 * time.Millisecond}
	results := hosts.Each(t.Context(), p.Hosts, tool.Call{Agent: "scout"}, []string{"hung", "dead", "web"}, func(ctx context.Context, host string) (hosts.Output, error) {
		return p.Run(ctx, host, hosts.Command{Line: "echo up", Timeout: timeouts[host]})
	})
	planetest.Contains(t, fmt.Sprint(results[0].Err), "not run: timed out")
	planetest.Contains(t, fmt.Sprint(results[1].Err), "not run", "connection refused")
	planetest.Contains(t, results[2].Value.Stdout, "up")
	planetest.Contains(t, fmt.Sprint(p.Problem(t.Context())), "dead: unreachable")
	if host, err := p.Reachable(t.Context(), []string{"dead", "web", "hung"}); host != "web" {
		t.Errorf("got %q, %v", host, err)
	}
}

func TestAnAgentNamesOnlyWhatItWasGiven(t *testing.T) {
	p := start(t)
	p.configure(`
hosts = {a = {}, b = {}, c = {}, d = {}}
groups = {web.hosts = ['b', 'a'], all.hosts = ['a', 'b', 'c', 'd'], db.hosts = ['d']}
profiles.prod.hosts = ['web', 'c']
agents.scout.hosts = ['prod']`)
	for targets, want := range map[string]string{"web": "[a b]", "c group:WEB a": "[c a b]", "all": "[a b c]", "d": "[]", "db": "[]", "prod": "[]", "a d": "[]"} {
		if got, err := p.Resolve("scout", strings.Fields(targets)...); fmt.Sprint(got) != want || (err != nil) != (want == "[]") {
			t.Errorf("%s: %v, %v", targets, got, err)
		}
	}
	for toml, want := range map[string]string{
		"groups.a.hosts = ['b']":                  "a is a host already",
		"groups.web.hosts = ['e']":                `no host called "e"`,
		"profiles.prod.hosts = ['prod']":          `no host or group called "prod"`,
		"agents.scout.hosts = ['wbe']":            "web",
		"hosts.'Web 1' = {}":                      "cannot be a name",
		"hosts.a.ssh = '-oProxyCommand=x'":        "not [user@]host[:port]",
		"hosts.a.ssh = 'me@a;id'":                 "not [user@]host[:port]",
		"hosts.a.ssh = 'me@a:99999'":              "port",
		"hosts.a.ssh = 'me:hunter2@a'":            "leave the password out",
		"hosts.a.password = 'hunter2'":            "name of a secret",
		"hosts.a.read_paths = ['/var/log/*.log']": "absolute path",
	} {
		refusal := fmt.Sprint(p.apply("%s", toml))
		planetest.Contains(t, refusal, want)
		planetest.Lacks(t, refusal, "hunter2")
	}
}
