package sandbox_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/squadplane/squad/sandbox"
)

// TestBox shares one container, because making one is the slow part.
func TestBox(t *testing.T) {
	t.Parallel()
	p := newPlane(t, sandbox.Spec{Memory: 256 << 20, CPUs: 4096, Processes: 64})
	b := p.manager().Box("scout")
	t.Run("hardening", func(t *testing.T) { hardening(t, p, b) })
	for _, test := range []struct {
		name string
		run  func(*testing.T, *sandbox.Box)
	}{
		{"home", home}, {"output and status", outputAndStatus}, {"large output", largeOutput},
		{"background child", backgroundChild}, {"kill and timeout", killAndTimeout}, {"once by ID", onceByID},
		{"limits", limits}, {"signals", signals}, {"ports", ports}, {"shells ahead", shellsAhead},
		{"session on pipes", sessionOnPipes}, {"session line", sessionLine},
		{"session on a terminal", sessionOnTerminal}, {"session cancelled", sessionCancelled},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, b) })
	}
}

func hardening(t *testing.T, p *plane, b *sandbox.Box) {
	want(t, b, `id; ls /sys/class/net; awk '/^(CapBnd|NoNewPrivs)/ {print $2}' /proc/self/status; test ! -w /.squad-guest`,
		"uid=1000(agent) gid=1000(agent) groups=1000(agent)\nlo\n0000000000000000\n1")
	want(t, b, `compgen -e | xargs`,
		"AWS_CA_BUNDLE CARGO_HTTP_CAINFO CURL_CA_BUNDLE DENO_CERT GIT_SSL_CAINFO HOME HOSTNAME HTTPS_PROXY HTTP_PROXY LC_CTYPE LOGNAME "+
			"NODE_EXTRA_CA_CERTS NODE_USE_ENV_PROXY NO_PROXY PATH PWD REQUESTS_CA_BUNDLE SHELL SHLVL SSL_CERT_FILE USER http_proxy https_proxy no_proxy")
	c := p.container("scout")
	h := c.HostConfig
	if h.NetworkMode != "none" || h.Memory != 256<<20 || *h.PidsLimit != 64 || h.NanoCPUs == 0 || h.LogConfig.Type != "none" {
		t.Errorf("host config: %+v", h)
	}
	if len(c.Mounts) != 2 || c.Mounts[0].Type != "volume" || c.Mounts[1].Type != "volume" {
		t.Errorf("mounts: %+v", c.Mounts)
	}
}

func home(t *testing.T, b *sandbox.Box) {
	want(t, b, `pwd; cd ~/.self; ls | xargs; git log --format=%an`, sandbox.Workspace+"\nskills soul.md tools\nscout")
}

func outputAndStatus(t *testing.T, b *sandbox.Box) {
	var streamed []byte
	exit, err := b.Run(t.Context(), sandbox.Command{Script: `pwd; cat; printf '\377' >&2; exit 3`, Dir: ".."},
		func(p []byte) { streamed = append(streamed, p...) })
	if err != nil || exit.Status != 3 || string(exit.Output) != sandbox.Home+"\n\xff" || !bytes.Equal(streamed, exit.Output) {
		t.Errorf("got %+v, %v, streamed %q", exit, err, streamed)
	}
	want(t, b, "wc -c <<'E'\n"+strings.Repeat("x", 1<<20)+"\nE", "1048577")
	exit, err = b.Run(t.Context(), sandbox.Command{Script: "true", Dir: "gone"}, nil)
	if err != nil || exit.Status != 126 || !bytes.Contains(exit.Output, []byte("cannot start in")) {
		t.Errorf("missing folder: %+v, %v", exit, err)
	}
	if _, err := b.Run(t.Context(), sandbox.Command{Script: "a\x00"}, nil); err == nil {
		t.Error("a NUL was accepted")
	}
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			if exit, err := b.Run(t.Context(), sandbox.Command{Script: fmt.Sprint("exit ", i)}, nil); err != nil || exit.Status != i {
				t.Errorf("command %d: %+v, %v", i, exit, err)
			}
		})
	}
	all.Wait()
}

func largeOutput(t *testing.T, b *sandbox.Box) {
	exit, err := b.Run(t.Context(), sandbox.Command{Script: "echo first; head -c 50M /dev/zero; echo last"}, nil)
	must(t, err)
	out, marker := exit.Output, fmt.Sprintf("\n[%d bytes of output dropped]\n", exit.Dropped)
	if len(out) > 8<<20 || !bytes.HasPrefix(out, []byte("first\n")) || !bytes.HasSuffix(out, []byte("last\n")) ||
		!bytes.Contains(out, []byte(marker)) || int64(len(out)-len(marker))+exit.Dropped != 50<<20+11 {
		t.Errorf("%d bytes, %d dropped", len(out), exit.Dropped)
	}
}

func backgroundChild(t *testing.T, b *sandbox.Box) {
	want(t, b, "sleep 600 & echo ok", "ok")
	want(t, b, "setsid sleep 600 & echo ok", "ok")
	sh(t, b, "yes & echo ok")
	want(t, b, "pgrep -cx sleep; pgrep -cx yes; kill $(pgrep -x 'sleep|yes')", "2\n1")
	eventually(t, "the orphans are reaped", func() bool { return sh(t, b, "pgrep -x 'sleep|yes' || true") == "" })
}

func killAndTimeout(t *testing.T, b *sandbox.Box) {
	earlier := sh(t, b, "sleep 601 >/dev/null 2>&1 & echo $!")
	const script = `trap '' TERM; (setsid env -i sleep 90 &); (ulimit -m unlimited; sleep 90 &) ; echo started; sleep 90; touch late`
	const survivors = "ps -C sleep -o stat=,args= | grep -v ^Z | grep -o 'sleep.*'; test ! -e late"
	abandon(t, b, "stopped", script)
	exit, err := b.Kill(t.Context(), "stopped")
	if err != nil || exit.Status != 137 || exit.TimedOut || !bytes.HasPrefix(exit.Output, []byte("started\n")) {
		t.Errorf("killed: %+v, %v", exit, err)
	}
	want(t, b, survivors, "sleep 601")
	exit, err = b.Run(t.Context(), sandbox.Command{Script: script, Timeout: 200 * time.Millisecond}, nil)
	if err != nil || exit.Status != 137 || !exit.TimedOut {
		t.Errorf("timed out: %+v, %v", exit, err)
	}
	want(t, b, survivors+" && kill "+earlier, "sleep 601")
}

func onceByID(t *testing.T, b *sandbox.Box) {
	once := sandbox.Command{ID: "once", Script: "echo ran >>count; cat count"}
	for range 2 {
		if exit, err := b.Run(t.Context(), once, nil); err != nil || string(exit.Output) != "ran\n" {
			t.Errorf("%+v, %v", exit, err)
		}
	}
	for range 20 {
		sh(t, b, "true")
	}
	_, evicted := b.Run(t.Context(), once, nil)
	_, collected := b.Collect(t.Context(), "never", nil)
	_, killed := b.Kill(t.Context(), "overtaken")
	once.ID = "overtaken"
	_, overtaken := b.Run(t.Context(), once, nil)
	for i, err := range []error{evicted, collected, killed, overtaken} {
		if !errors.Is(err, sandbox.ErrUnknownCall) {
			t.Errorf("case %d: %v", i, err)
		}
	}
	want(t, b, "cat count", "ran")
}

func limits(t *testing.T, b *sandbox.Box) {
	exit, err := b.Run(t.Context(), sandbox.Command{Script: `python3 -c 'b"x" * (512 << 20)'`}, nil)
	if err != nil || exit.Status != 137 {
		t.Errorf("past the memory limit: %+v, %v", exit, err)
	}
	abandon(t, b, "crowd", "for i in {1..100}; do sleep 90 & done; wait")
	if exit, err := b.Kill(t.Context(), "crowd"); err != nil || !bytes.Contains(exit.Output, []byte("fork")) {
		t.Errorf("past the process limit: %+v, %v", exit, err)
	}
}

func signals(t *testing.T, b *sandbox.Box) {
	const identity = "cut -d' ' -f22 /proc/1/stat; pgrep -f 'guest attac[h]'"
	before := sh(t, b, identity)
	sh(t, b, "for s in {1..64}; do kill -$s 1; done; kill -9 -1; true")
	want(t, b, identity, before)
	want(t, b, "grep ^SigIgn /proc/self/status", "SigIgn:\t0000000000000000")
}

func ports(t *testing.T, b *sandbox.Box) {
	want(t, b, "curl -s -o /dev/null -w '%{http_code}' http://service.invalid/", "403")
	if _, err := b.Dial(t.Context(), 8000); err == nil || !strings.Contains(err.Error(), "refused") {
		t.Errorf("a closed port: %v", err)
	}
	abandon(t, b, "server", "echo served >page; python3 -u -m http.server -b 127.0.0.1 8000")
	conn, err := b.Dial(t.Context(), 8000)
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, http.MethodGet+" /page HTTP/1.0\r\n\r\n")
	must(t, err)
	if reply, err := io.ReadAll(conn); err != nil || !bytes.HasSuffix(reply, []byte("served\n")) {
		t.Errorf("%q, %v", reply, err)
	}
	_, err = b.Kill(t.Context(), "server")
	must(t, err)
}

// shellsAhead runs commands as a turn does, in shells that were started before them.
func shellsAhead(t *testing.T, b *sandbox.Box) {
	const waiting = "pgrep -f '__squad_[s]cript' | grep -vx $$ | while read p; do test -e /proc/$p/fd/4 && echo $p; done | wc -l"
	release := b.KeepAwake()
	defer release()
	sh(t, b, "true")
	want(t, b, waiting, "1")
	want(t, b, "echo $0 $# $PWD; ls /proc/self/fd | xargs", "bash 0 "+sandbox.Home+"/workspace\n0 1 2 3")
	for _, signal := range []string{"KILL", "TERM", "STOP"} {
		sh(t, b, "kill -"+signal+" -1; true")
		want(t, b, "echo ran", "ran")
	}
	outputAndStatus(t, b)
	if exit, err := b.Run(t.Context(), sandbox.Command{Script: "setsid sleep 91 & sleep 91", Timeout: 200 * time.Millisecond}, nil); err != nil || !exit.TimedOut {
		t.Errorf("timed out: %+v, %v", exit, err)
	}
	want(t, b, "pgrep -fx 'sleep 91' | wc -l", "0")
	release()
	eventually(t, "the shells are gone", func() bool { return sh(t, b, waiting) == "0" })
}
