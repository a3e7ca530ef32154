package sandbox_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/containerd/errdefs"

	"github.com/hashicorp/yamux"

	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/docker"
	"github.com/squadplane/squad/sandbox/sandboxtest"
)

func TestSleepAndWake(t *testing.T) {
	t.Parallel()
	const sleepAfter = 50 * time.Millisecond
	p := newPlane(t, sandbox.Spec{SleepAfter: sleepAfter})
	b := p.manager().Box("scout")
	release := b.KeepAwake()
	impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := b.Ready(impatient); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Ready: %v", err)
	}
	eventually(t, "KeepAwake starts it", func() bool { return p.isAwake("scout") })
	first := p.container("scout")
	sh(t, b, "(sleep 0.5; echo finished >result) &")
	release()
	eventually(t, "it sleeps", func() bool { return !p.isAwake("scout") })
	if c := p.container("scout"); c.State.Running || c.State.StartedAt != first.State.StartedAt {
		t.Errorf("asleep: %+v", c.State)
	}
	defer b.KeepAwake()()
	want(t, b, "cat result", "finished")
	if p.container("scout").ID != first.ID {
		t.Error("waking made a new container")
	}

	_, err := b.Run(t.Context(), sandbox.Command{Script: "echo ran >>count; echo go; sleep 90"}, func([]byte) {
		must(t, sandboxtest.Docker(t).ContainerKill(t.Context(), first.ID, "KILL"))
	})
	if !errors.Is(err, sandbox.ErrUnknownCall) {
		t.Errorf("under a killed container: %v", err)
	}
	want(t, b, "cat count", "ran")
}

func TestRestartOfThePlane(t *testing.T) {
	t.Parallel()
	p := newPlane(t, sandbox.Spec{})
	old := p.manager()
	abandon(t, old.Box("scout"), "long", "echo before; until [ -e go ]; do sleep 0.01; done; echo after; exit 5")
	s, err := old.Box("scout").Start(t.Context(), sandbox.Process{Argv: []string{"sleep", "77"}})
	must(t, err)
	first := p.container("scout").ID
	old.Close()
	if _, _, err := s.Wait(); err == nil {
		t.Error("a session outlived its link")
	}

	// The new plane has another guest program and another Spec.
	guests, err := filepath.Glob(filepath.Join(sandboxtest.GuestDir(t), "squad-guest-linux-???64"))
	must(t, err)
	dir := t.TempDir()
	for _, path := range guests {
		program, err := os.ReadFile(path)
		must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, filepath.Base(path)), append(program, 0), 0o600)))
	}
	p.with(func() { p.spec.Processes = 99 })
	m := sandbox.NewManager(docker.New(p.id, dir), p.options())
	defer m.Close()
	b := m.Box("scout")
	eventually(t, "the session is killed", func() bool { return sh(t, b, "pgrep -fx 'sleep 77' || true") == "" })
	sh(t, b, "touch go")
	if exit, err := b.Collect(t.Context(), "long", nil); err != nil || exit.Status != 5 || string(exit.Output) != "before\nafter\n" {
		t.Errorf("collected %+v, %v", exit, err)
	}

	p.with(func() { p.spec.Processes = 0 })
	m.Close()
	m = sandbox.NewManager(docker.New(p.id, dir), p.options())
	defer m.Close()
	must(t, m.Box("scout").Ready(t.Context()))
	if p.container("scout").ID != first {
		t.Error("a new guest program replaced a running container")
	}
	p.with(func() { p.spec.Processes = 99 })
	want(t, m.Box("scout"), "ls", "go")
	if limit := *p.container("scout").HostConfig.PidsLimit; limit != 99 {
		t.Errorf("the process limit is %d", limit)
	}
}

func TestReconcile(t *testing.T) {
	t.Parallel()
	p, other := newPlane(t, sandbox.Spec{}), newPlane(t, sandbox.Spec{})
	must(t, other.manager().Box("stray").Ready(t.Context()))
	old := p.manager()
	sh(t, old.Box("stray"), "echo kept >file")
	must(t, old.Box("scout").Ready(t.Context()))
	old.Close()

	p.with(func() { p.spec.SleepAfter = 50 * time.Millisecond })
	m := p.manager()
	reconcile(t, m, "scout")
	eventually(t, "the stray is removed", func() bool { _, err := p.inspect("stray"); return errdefs.IsNotFound(err) })
	eventually(t, "the adopted one sleeps", func() bool { return !p.container("scout").State.Running })
	if !other.container("stray").State.Running {
		t.Error("another plane's container was stopped")
	}
	want(t, m.Box("stray"), "cat file", "kept")
	must(t, m.Box("stray").Remove(t.Context(), true))
	if _, err := sandboxtest.Docker(t).VolumeInspect(t.Context(), docker.New(p.id, "").Name("stray")+".home"); !errdefs.IsNotFound(err) {
		t.Errorf("after a purge: %v", err)
	}
}

// The engine carries on with the requests of a squadd that has died.
func TestARemovalOrCreationThatIsUnderWayIsWaitedFor(t *testing.T) {
	t.Parallel()
	p := newPlane(t, sandbox.Spec{})
	dead, live := p.manager().Box("scout"), p.manager().Box("scout")
	must(t, dead.Ready(t.Context()))
	old, first := p.container("scout"), make(chan error, 1)
	go func() { first <- dead.Remove(t.Context(), false) }()
	must(t, errors.Join(live.Remove(t.Context(), false), <-first))
	if _, err := p.inspect("scout"); !errdefs.IsNotFound(err) {
		t.Errorf("after the removal: %v", err)
	}

	engine := sandboxtest.Docker(t)
	go func() {
		_, err := engine.ContainerCreate(t.Context(), old.Config, old.HostConfig, nil, nil, old.Name)
		first <- err
	}()
	want(t, live, "echo -n works", "works")
	if err := <-first; !errdefs.IsConflict(err) { // it can come second
		must(t, err)
	}
}

func TestDockerGoesAway(t *testing.T) {
	p := newPlane(t, sandbox.Spec{})
	engine := newRelay(t)
	m := p.manager()
	b := m.Box("scout")
	reconcile(t, m, "scout")
	for _, err := range []error{m.Check(t.Context()), b.Ready(t.Context())} {
		if !errors.Is(err, sandbox.ErrUnavailable) || !strings.Contains(err.Error(), "DOCKER_HOST") {
			t.Errorf("without Docker: %v", err)
		}
	}
	engine.Up()
	must(t, m.Check(t.Context()))

	var streamed string
	released := make(chan struct{})
	exit, err := b.Run(t.Context(), sandbox.Command{Script: "echo one; until [ -e go ]; do sleep 0.01; done; echo two"}, func(out []byte) {
		if streamed += string(out); streamed == "one\n" {
			engine.Down()
			time.AfterFunc(300*time.Millisecond, func() {
				engine.Up()
				for t.Context().Err() == nil {
					if _, err := b.Run(t.Context(), sandbox.Command{Script: "touch go"}, nil); err == nil {
						break
					}
				}
				close(released)
			})
		}
	})
	if err != nil || streamed != "one\ntwo\n" || string(exit.Output) != streamed {
		t.Errorf("across an outage: %+v, %v, streamed %q", exit, err, streamed)
	}
	<-released

	engine.Down()
	eventually(t, "the link is missed", func() bool { return b.Ready(t.Context()) != nil })
	if _, err := b.Run(t.Context(), sandbox.Command{Script: "true"}, nil); !errors.Is(err, sandbox.ErrUnavailable) {
		t.Errorf("with Docker gone: %v", err)
	}
	must(t, sandboxtest.Docker(t).ContainerKill(t.Context(), p.container("scout").ID, "KILL"))
	engine.Up()
	eventually(t, "the stop is noticed", func() bool { return !p.isAwake("scout") })
	want(t, b, "ls", "go")
	p.with(func() {
		if !slices.ContainsFunc(p.problems, func(err error) bool { return errors.Is(err, sandbox.ErrUnavailable) }) {
			t.Errorf("problems: %v", p.problems)
		}
	})
}

// serveZeros answers a proxy request with as many bytes as its path says.
func serveZeros(agent string, conn net.Conn) {
	req, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	var size int
	_, _ = fmt.Sscanf(req.URL.Path, "/%d", &size)
	_, err = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nAgent: %s\r\n\r\n", agent)
	for zeros := make([]byte, 64<<10); size > 0 && err == nil; size -= len(zeros) {
		_, err = conn.Write(zeros[:min(size, len(zeros))])
	}
}

func TestEgress(t *testing.T) {
	t.Parallel()
	b := sandboxtest.Manager(t, sandbox.Options{Egress: serveZeros}).Box("scout")
	want(t, b, "curl -s -o /dev/null -w '%header{agent} %{size_download}' http://service.invalid/10000000", "scout 10000000")
	want(t, b, "curl -s -Z --parallel-immediate --parallel-max 200 --no-progress-meter 'http://service.invalid/1?[1-600]' | wc -c", "600")
}

// An answer with no length ends with its connection, so only a reset can show that it was cut.
func TestCutEgressIsAReset(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(net.Conn){
		"by the proxy":      func(conn net.Conn) { conn.(interface{ Reset() }).Reset() },
		"by a dropped link": func(conn net.Conn) { _ = conn.(interface{ Session() *yamux.Session }).Session().Close() },
	} {
		t.Run(name, func(t *testing.T) {
			received := make(chan struct{})
			b := sandboxtest.Manager(t, sandbox.Options{Egress: func(agent string, conn net.Conn) {
				serveZeros(agent, conn)
				<-received
				cut(conn)
			}}).Box("scout")
			seen := sync.OnceFunc(func() { close(received) })
			exit, err := b.Run(t.Context(), sandbox.Command{Script: "curl -sN http://service.invalid/5"}, func([]byte) { seen() })
			const failedToReceive = 56
			if err != nil || exit.Status != failedToReceive {
				t.Errorf("curl exited with %d, %v", exit.Status, err)
			}
		})
	}
}

func TestValidate(t *testing.T) {
	must(t, sandbox.Spec{Image: "localhost:5000/a/b:1", Packages: []string{"g++", "libc6:i386", "a=1:2.0~rc"}}.Validate())
	bad := []sandbox.Spec{{Image: "Two Words"}, {Memory: 512}, {Processes: -1}, {CPUs: -1}}
	for _, name := range []string{"", "-y", "a b", "a;b", "a$(b)c", "a*", "bash-"} {
		bad = append(bad, sandbox.Spec{Packages: []string{name}})
	}
	for _, spec := range bad {
		if spec.Validate() == nil {
			t.Errorf("accepted %+v", spec)
		}
	}
}
