package e2e

import (
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/squadplane/squad/console/consoletest"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/sshd"
)

// connectRun runs a program of this machine, which must succeed.
func connectRun(t *testing.T, argv ...string) {
	t.Helper()
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%q: %v: %s", argv, err, out)
	}
}

// connectCopy returns a copy of the programs that a test may replace.
func connectCopy(t *testing.T) string {
	bin := filepath.Join(t.TempDir(), "bin")
	connectRun(t, "cp", "-R", planetest.Bin(t), bin)
	return bin
}

// connectManagers puts stand-ins for systemd's and launchd's programs on the PATH.
func connectManagers(p *planetest.Plane) {
	p.Env = append(p.Env, "PATH="+filepath.Join(planetest.Root(), "plane/e2e/testdata/managers")+":"+os.Getenv("PATH"))
}

func connectRead(t *testing.T, pattern string) (path, content string) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) != 1 {
		t.Fatalf("%s matches %q", pattern, paths)
	}
	bytes, err := os.ReadFile(paths[0])
	planetest.Must(t, err)
	return paths[0], string(bytes)
}

func TestConnectInstallsOnAServerAndUpdatesIt(t *testing.T) {
	t.Parallel()
	p := planetest.Unstarted(t, connectCopy(t), planetest.Obey, planetest.Env("DEEPSEEK_API_KEY=sk-exported", "TERM=xterm"))
	home, me := filepath.Join(p.Home(), "far"), sshd.Home(t)
	planetest.Must(t, os.Mkdir(home, 0o700))
	planetest.Must(t, os.WriteFile(filepath.Join(home, ".bashrc"), []byte("printf 'Welcome!\\nno newline'\n"), 0o600))
	server := sshd.Start(t, me, "SetEnv GORACE=atexit_sleep_ms=0 HOME="+home+" DOCKER_HOST="+os.Getenv("DOCKER_HOST"))
	config := filepath.Join(me.Home, "config")
	planetest.Must(t, os.WriteFile(config, fmt.Appendf(nil, "Host box\nHostName 127.0.0.1\nPort %s\nIdentityFile %s\nIdentitiesOnly yes\n"+
		"UserKnownHostsFile %s\nGlobalKnownHostsFile /dev/null\nRequestTTY force\nRemoteCommand tmux\n", server.Port, me.KeyFile, me.KnownHosts), 0o600))
	connectRun(t, "ssh-keygen", "-p", "-a", "1", "-N", "open sesame", "-f", me.KeyFile)

	// A key's passphrase is asked for as a password is, and once for all of the steps.
	atTerminal(t, p, "connect", "box", "--ssh-config", config, "--service", "process", "--server-state", "~/it's $here").
		see("Enter passphrase").press("open sesame\n").see("Copying squad").
		see("DEEPSEEK_API_KEY is set").see("[y/N]").press("y\n").see("Connected to the plane in " + home + "/it's $here on box").exits(0)
	p.Adopt()
	far := p.Status().GetStateDir()
	planetest.Contains(t, p.Squad("key", "ls"), "DEEPSEEK_API_KEY  stored")
	p.Squad("new", "scout")
	planetest.Contains(t, p.Squad("wake", "$ echo $((6 * 7))"), "result: 42")

	port, _ := portsTaken(t)
	p.Squad("sh", "--", "bash", "-c", `setsid python3 -c "$0" "$1" >/dev/null 2>&1 & until (: </dev/tcp/127.0.0.1/$1) 2>/dev/null; do sleep 0.05; done`, portsInside, port)
	p.Begin(nil, "serve", port).Await("moved, because")
	local := regexp.MustCompile(`http://scout\.localhost:(\d+)`).FindStringSubmatch(p.Squad("do", "/serve", port))[1]
	served := func() bool { return strings.HasPrefix(portsGet(t, local), "200 OK hello") }
	if n := server.Connections(); n != 1 || !served() {
		t.Errorf("%d ssh connections, and the port gives %s", n, portsGet(t, local))
	}

	// The connection drops. Nothing may ask for the passphrase until a command is typed.
	console := consoletest.Open(t, p, 100, 30).See("result: 42")
	server.Drop()
	plane := consoletest.Client(t, p)
	planetest.Eventually(t, "the refusal", func() bool { return strings.Contains(fmt.Sprint(plane.Probe()), "box wants a new login") })
	atTerminal(t, p, "wake", "again").see("Enter passphrase").press("open sesame\n").see("heard: again").exits(0)
	console.See("heard: again")

	waiting := p.Begin(nil, "wake", "$ until [ -e go ]; do sleep 0.05; done; echo went on")
	waiting.Await("until [ -e go ]")
	before := p.Status().GetPid()
	broken := updateRelease(t, "v2.0.0", updateStubs("echo no such format >&2; exit 1"))
	planetest.Contains(t, p.Refused("update", "--from", broken), "rolled back", "no such format")
	updateIs(t, "", filepath.Join(far, "bin/squadd"), filepath.Join(p.Bin, "squad"))
	p.Squad("update", "--from", updateRelease(t, "v2.0.1", nil))
	updateIs(t, "v2.0.1", filepath.Join(far, "bin/squadd"), filepath.Join(far, "bin/squad"), filepath.Join(p.Bin, "squad"))
	if p.Status().GetPid() == before {
		t.Error("the old plane is still running")
	}
	p.Sh("scout", "touch go")
	planetest.Contains(t, waiting.Wait().Stdout, "result: went on")
	planetest.Eventually(t, "the server from before the update", served)

	// A backup crosses the same connection, both ways.
	file := filepath.Join(t.TempDir(), "far.tar.gz")
	p.Squad("backup", file)
	p.Squad("rm", "scout", "--purge", "--yes")
	p.Squad("config", "unset", "default_model", "models", "providers")
	p.Squad("restore", file)
	p.Squad("release")
	p.Sh("scout", "test -e go")

	planetest.Halt(t, far)
	planetest.Contains(t, p.Refused("ls"), "on box, no plane is running")
	atTerminal(t, p).see("on box").see("Start it now?").press("\n").see("scout").press("\x03").exits(0)
}

func TestConnectAsksTheFirstTime(t *testing.T) {
	t.Parallel()
	p := planetest.Unstarted(t, planetest.Bin(t), planetest.Obey, planetest.NoDocker, connectManagers, planetest.Env("DEEPSEEK_API_KEY=sk-exported", "TERM=xterm"))
	planetest.Contains(t, p.Squad(), "not made yet", "squad connect")
	planetest.Contains(t, p.Refused("connect"), "--here")
	planetest.Contains(t, p.Refused("connect", "two words"), "is not a server")

	first := atTerminal(t, p).see("Where should the agents live?").see("[here] ").press("\n").see("systemd user unit").see("[y/N]")
	p.Adopt()
	first.press("n\n").see("Press return").press("\n").see("new agent").press("\x03").exits(0)
	planetest.Contains(t, first.String(), "Docker is installed but does not answer")
	planetest.Lacks(t, p.Squad("key", "ls"), "DEEPSEEK")
	_, calls := connectRead(t, filepath.Join(p.Home(), "calls"))
	planetest.Contains(t, calls, "systemctl --user enable squad-", "enable-linger")
	unit, text := connectRead(t, filepath.Join(p.Home(), ".config/systemd/user/*"))
	planetest.Lacks(t, text, "sk-exported")

	planetest.Halt(t, p.State)
	atTerminal(t, p).see("squad.db").see("Start it now?").press("n\n").exits(0)
	planetest.Contains(t, p.Refused("ls"), "no plane is running")
	// It comes back on the Docker that it had, not on this shell's.
	p.Env = append(p.Env, "DOCKER_HOST=unix://"+p.State+"/another.sock")
	atTerminal(t, p).see("Start it now?").press("y\n").see("[y/N]").press("n\n").see("new agent").press("\x03").exits(0)
	planetest.Contains(t, p.Squad(), "no-docker.sock")

	p.Squad("connect", "--here", "--service", "launchd", "--keys")
	planetest.Contains(t, p.Squad("key", "ls"), "DEEPSEEK_API_KEY  stored")
	if _, err := os.Stat(unit); err == nil {
		t.Error("the unit outlived the move to launchd")
	}
	_, text = connectRead(t, filepath.Join(p.Home(), "Library/LaunchAgents/*"))
	var plist struct{}
	if err := xml.Unmarshal([]byte(text), &plist); err != nil {
		t.Errorf("%v in:\n%s", err, text)
	}
	p.Squad("connect", "--here")
	p.Squad("ls")
}

func TestConnectLeavesAHandStartedPlaneAlone(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	planetest.Contains(t, p.Try("connect", "--here", "--service", "process").Stderr, "started by hand")
	planetest.Contains(t, p.Refused("update"), "--from URL|DIR")
	planetest.Contains(t, p.Refused("update", "--from", updateRelease(t, "v2.0.0", updateStubs(""))), "started by hand")
	if pid := p.Status().GetPid(); int(pid) != p.PID() {
		t.Errorf("the plane is now process %d", pid)
	}
}
