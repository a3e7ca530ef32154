package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	codePython = "run_python_sandboxed"
	codeSQL    = "run_sql_sandboxed"
)

// codeApproved makes a call that must raise a card, and returns the answer.
func codeApproved(p *planetest.Plane, tool, arguments string) string {
	run := p.Begin(nil, "wake", "call "+tool+" "+arguments)
	p.Squad("approve", p.AwaitCard("scout").GetId())
	return run.Wait().Stdout
}

func codeContainers(t *testing.T, p *planetest.Plane) int {
	ids, err := p.Docker("container")
	planetest.Must(t, err)
	return len(ids)
}

// codeSurvey reports what confined code can see and do.
const codeSurvey = `import os, socket, subprocess, sys
def attempt(what, action):
    try:
        action()
        print(what, "allowed")
    except OSError:
        print(what, "refused")
print("interfaces", [name for _, name in socket.if_nameindex() if int(open(f"/sys/class/net/{name}/flags").read(), 16) & 1])
print("home", sorted(os.listdir("/home/agent")), "pid", os.getpid(), "proxy", os.getenv("HTTP_PROXY"))
attempt("subprocess", lambda: subprocess.run(["true"]))
attempt("home", lambda: open("../new", "w"))
attempt("workspace", lambda: open("made", "w").write(open("given").read().upper()))
print("input", open("/home/agent/.scratch/1/big.txt").read())
1 / 0`

func TestPythonRunsInAThrowAwayContainer(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey)
	p.Configure("[sandbox]\nmemory = '128m'")
	p.Squad("new", "scout")
	p.Squad("do", "/exec", "off")
	p.Sh("scout", "echo hello >given; mkdir -p ~/.scratch/1; echo spilled >~/.scratch/1/big.txt")

	lines, err := json.Marshal(strings.Split(codeSurvey, "\n"))
	planetest.Must(t, err)
	planetest.Contains(t, codeApproved(p, codePython, fmt.Sprintf(`{"code":%s,"inputs":["~/.scratch/1/big.txt"]}`, lines)),
		"interfaces ['lo']", "home ['.scratch', 'workspace'] pid 1 proxy None", "subprocess refused", "home refused",
		"workspace allowed", "input spilled", "line 14", "ZeroDivisionError", "exit 1")
	planetest.Contains(t, p.Sh("scout", "cat made"), "HELLO")

	p.Squad("do", "/tools", codePython, "autonomous")
	for arguments, want := range map[string]string{
		`{"code":"import time\ntime.sleep(600)","timeout_seconds":1}`: "time limit of 1 s",
		`{"code":"big = b'x' * (256 << 20)"}`:                         "memory limit of 128MiB",
		`{"code":"pass","inputs":["~/.scratch/../.self/soul.md"]}`:    "is not in ~/.scratch",
	} {
		planetest.Contains(t, p.Squad("wake", "call "+codePython+" "+arguments), want)
	}

	begin := func() {
		p.Squad("wake", "--detach", "call "+codePython+` {"code":"import time\nopen('begun', 'w')\ntime.sleep(600)","timeout_seconds":600}`)
		p.Sh("scout", "until rm begun; do sleep 0.05; done")
	}
	begin()
	p.Squad("stop")
	p.AwaitActivity("scout", squadv1.Activity_ACTIVITY_IDLE)
	if n := codeContainers(t, p); n != 1 {
		t.Errorf("there are %d containers, not just the agent's own", n)
	}
	begin()
	p.Restart(syscall.SIGKILL)
	p.AwaitActivity("scout", squadv1.Activity_ACTIVITY_IDLE)
	planetest.Contains(t, p.LastRequest().Last().Text, "outcome is unknown")
	planetest.Eventually(t, "the orphaned container to be removed", func() bool { return codeContainers(t, p) == 1 })
}

func TestSQLRunsInAThrowAwayContainer(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey)
	p.Squad("new", "scout")
	before := p.Sh("scout", `sqlite3 'my shop.db' "create table item(name, price); insert into item values ('a;b', 2), ('é', 3)"
		sqlite3 wal.db 'pragma journal_mode=wal; create table sale(n); insert into sale values (7)' >/dev/null
		echo '[4, 5]' >list.json; md5sum *`)
	query := func(sql string) string {
		return p.Squad("wake", fmt.Sprintf(`call %s {"database":"my shop.db","attach":{"w":"wal.db"},"sql":%q}`, codeSQL, sql))
	}
	planetest.Contains(t,
		query(`select price from item where name = 'a;b'; select n from w.sale; select sum(value) s from json_each(readfile('list.json'));
			with doomed as (select 1) delete from item`),
		`{"price": 2}`, `{"n": 7}`, `{"s": 9}`, "Statement 4 failed", "Set write")
	planetest.Contains(t, query("create temp table t as select 6 n; select n from t; attach 'wal.db' as again"),
		`{"n": 6}`, "Statement 3 failed: not authorized")
	if after := p.Sh("scout", "md5sum *"); after != before {
		t.Errorf("reading changed the workspace from\n%sto\n%s", before, after)
	}
	planetest.Contains(t, codeApproved(p, codeSQL, `{"database":"my shop.db","sql":"update item set price = 9","write":true}`), `{"changed": 2}`)
	planetest.Contains(t, p.Sh("scout", `sqlite3 'my shop.db' 'select sum(price) from item'`), "18")
}

func TestCodeToolsAndInstallOnABareImage(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey)
	p.Squad("new", "scout")
	image := "squad-test-" + strings.ToLower(rand.Text())
	load := exec.CommandContext(t.Context(), "docker", "import", "-", image)
	load.Stdin = strings.NewReader(p.Sh("scout", `tar -ch /bin/bash $(ldd /bin/bash | grep -o '/[^ ]*') 2>/dev/null`))
	planetest.Must(t, load.Run())
	t.Cleanup(func() { _ = exec.Command("docker", "rmi", "--force", image).Run() })

	for _, settings := range []string{
		"[workspace]\ncode_exec = false",
		fmt.Sprintf("[workspace]\ncode_exec = true\n[sandbox]\nimage = %q", image),
	} {
		p.Configure(settings)
		planetest.Contains(t, p.Squad("wake", "call "+codeSQL+` {"sql":"select 1"}`), "there is no tool called")
		if tools := p.LastRequest().Tools; slices.Contains(tools, codePython) || slices.Contains(tools, codeSQL) {
			t.Errorf("with %q the model has %v", settings, tools)
		}
	}
	planetest.Lacks(t, p.Log(), "cannot tell whether")

	// With no package manager the build fails, and a failed build is not kept.
	planetest.Contains(t, p.Refused("do", "/install", "tree"), "cannot install tree")
	planetest.Contains(t, p.Squad("do", "/install"), "no packages of its own")
	p.Squad("rm", "scout", "--purge", "--yes")
}
