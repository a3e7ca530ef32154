package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/sshd"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// runnableScript is every runnable of testdata/runspec/ops.toml. Each run leaves a line in the file ran.
const runnableScript = `#!/bin/sh
root=${0%/bin/*} name=${0##*/}
echo "$name $* agent=$RUNSPEC_AGENT$RUNSPEC_TRIGGER" >>"$root/ran"
case $name in
cert-check) echo "$1 expires in 21 days" ;;
disk-usage) echo '[{"mount":"/","used":91},{"mount":"/var","used":40}]'; echo "runspec: $name completed in 1ms" >&2 ;;
diagnostics) seq 20000 ;;
say) printf '%s\0' "$@" >"$root/said" ;;
db) printf %s "$RUNSPEC_DB_ARG_PASSWORD" >"$root/password"; printf "logged in with %s" "$RUNSPEC_DB_ARG_PASSWORD" ;;
slow) echo $$ >"$root/pid"; exec sleep 600 ;;
*) echo "$name done" ;;
esac
`

// runnableSudo stands in for sudo, which the machine may lack. It changes no account.
const runnableSudo = "#!/bin/sh\necho \"$*\" >>\"${0%/*}/sudo.log\"; shift 3; exec \"$@\"\n"

var buildRunspec sync.Mutex

// runnableRig is a plane with the agent scout, and hosts behind real OpenSSH servers.
type runnableRig struct {
	*planetest.Plane
	t       *testing.T
	dir     string
	client  *sshd.Client
	servers map[string]*sshd.Server
}

func startRunnableRig(t *testing.T, options ...planetest.Option) *runnableRig {
	f := &runnableRig{t: t, dir: t.TempDir(), client: sshd.Home(t), servers: map[string]*sshd.Server{}}
	f.Plane = planetest.Start(t, planetest.Obey, append(options, planetest.Env(f.client.Env()...))...)
	buildRunspec.Lock()
	defer buildRunspec.Unlock()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", filepath.Join(planetest.Bin(t), "runspec"), "./testdata/runspec").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	planetest.Must(t, os.WriteFile(filepath.Join(f.dir, "sudo"), []byte(runnableSudo), 0o755))
	f.Squad("new", "scout")
	return f
}

func (f *runnableRig) path(host, name string) string {
	return filepath.Join(f.dir, host, "ops", name)
}

func (f *runnableRig) read(host, name string) string {
	content, _ := os.ReadFile(f.path(host, name))
	return string(content)
}

func (f *runnableRig) write(host, name, content string) {
	planetest.Must(f.t, os.WriteFile(f.path(host, name), []byte(content), 0o755))
}

// install starts a host with the runnables, after replacing pairs of texts in their runspec.toml.
func (f *runnableRig) install(host string, edits ...string) *sshd.Server {
	spec, err := os.ReadFile("testdata/runspec/ops.toml")
	planetest.Must(f.t, err)
	planetest.Must(f.t, os.MkdirAll(f.path(host, "bin"), 0o755))
	f.write(host, "runspec.toml", strings.NewReplacer(edits...).Replace(string(spec)))
	planetest.Must(f.t, os.Symlink(filepath.Join(planetest.Bin(f.t), "runspec"), f.path(host, "bin/runspec")))
	for name := range strings.FieldsSeq("cert-check http-check disk-usage diagnostics log-rotate reboot-host wipe internal say slow db") {
		f.write(host, "bin/"+name, runnableScript)
	}
	f.servers[host] = sshd.Start(f.t, f.client, fmt.Sprintf("SetEnv HOME=%s PATH=%[1]s:/usr/bin:/bin", f.dir))
	return f.servers[host]
}

// add is install for a host that the plane is told of.
func (f *runnableRig) add(host string, edits ...string) {
	f.Configure(fmt.Sprintf("[hosts.%s]\nssh = %q\nrunspec_paths = [%q]", host, f.install(host, edits...).Target, f.path(host, "bin/runspec")))
}

// call has the agent make a call that needs no card, and returns what the model was told.
func (f *runnableRig) call(tool, arguments string) string {
	f.t.Helper()
	f.Squad("wake", "call "+tool+" "+arguments)
	return f.LastRequest().Last().Text
}

// ask says something that leads to a card.
func (f *runnableRig) ask(text string) *squadv1.Approval {
	f.t.Helper()
	f.Squad("wake", "--detach", text)
	return f.AwaitCard("scout")
}

// approve says yes, and returns what the model was last told once the turn is over.
func (f *runnableRig) approve(card *squadv1.Approval, flags ...string) string {
	f.t.Helper()
	f.Squad(append([]string{"approve", card.GetId()}, flags...)...)
	f.AwaitActivity("scout", squadv1.Activity_ACTIVITY_IDLE)
	return f.LastRequest().Last().Text
}

// await repeats a slash command until it prints text.
func (f *runnableRig) await(line, text string) {
	f.t.Helper()
	planetest.Eventually(f.t, line+" to say "+text, func() bool { return strings.Contains(f.Squad("do", line), text) })
}
