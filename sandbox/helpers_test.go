package sandbox_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/docker"
	"github.com/squadplane/squad/sandbox/sandboxtest"
)

// plane stands where squadd would: it supplies the Spec and records what it is told.
type plane struct {
	t  testing.TB
	id string

	mu       sync.Mutex
	spec     sandbox.Spec
	awake    map[string]bool
	progress []string
	problems []error
}

func newPlane(t testing.TB, spec sandbox.Spec) *plane {
	return &plane{t: t, id: sandboxtest.PlaneID(t), spec: spec, awake: map[string]bool{}}
}

func (p *plane) with(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *plane) options() sandbox.Options {
	return sandbox.Options{
		Spec:     func(string) (s sandbox.Spec) { p.with(func() { s = p.spec }); return s },
		Awake:    func(agent string, awake bool) { p.with(func() { p.awake[agent] = awake }) },
		Progress: func(_, line string) { p.with(func() { p.progress = append(p.progress, line) }) },
		Problem:  func(_ string, err error) { p.with(func() { p.problems = append(p.problems, err) }) },
		Egress:   sandbox.RefuseEgress,
	}
}

func (p *plane) manager() *sandbox.Manager { return sandboxtest.ManagerFor(p.t, p.id, p.options()) }

func (p *plane) isAwake(agent string) (awake bool) {
	p.with(func() { awake = p.awake[agent] })
	return awake
}

func (p *plane) inspect(agent string) (container.InspectResponse, error) {
	return sandboxtest.Docker(p.t).ContainerInspect(context.Background(), docker.New(p.id, "").Name(agent))
}

func (p *plane) container(agent string) container.InspectResponse {
	p.t.Helper()
	c, err := p.inspect(agent)
	must(p.t, err)
	return c
}

func reconcile(t *testing.T, m *sandbox.Manager, agents ...string) {
	var running sync.WaitGroup
	running.Go(func() { m.Run(t.Context(), func() []string { return agents }) })
	t.Cleanup(running.Wait)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, matches func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !matches(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// sh runs a script that must succeed, and returns its output trimmed.
func sh(t testing.TB, b *sandbox.Box, script string) string {
	t.Helper()
	exit, err := b.Run(t.Context(), sandbox.Command{Script: script, Timeout: time.Minute}, nil)
	if err != nil || exit.Status != 0 {
		t.Fatalf("%.200s: status %d, %v: %s", script, exit.Status, err, exit.Output)
	}
	return strings.TrimSpace(string(exit.Output))
}

func want(t testing.TB, b *sandbox.Box, script, output string) {
	t.Helper()
	if got := sh(t, b, script); got != output {
		t.Errorf("%.200s\n got: %q\nwant: %q", script, got, output)
	}
}

// abandon starts a command and stops waiting for it at its first output.
func abandon(t testing.TB, b *sandbox.Box, id, script string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := b.Run(ctx, sandbox.Command{ID: id, Script: script}, func([]byte) { cancel() }); ctx.Err() == nil || err == nil {
		t.Fatalf("%s ended early: %v", script, err)
	}
}

func newRelay(t *testing.T) *sandboxtest.Relay {
	r := sandboxtest.NewRelay(t)
	t.Setenv("DOCKER_HOST", r.Host())
	return r
}
