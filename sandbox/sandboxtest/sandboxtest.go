// Package sandboxtest gives tests real sandboxes, and removes them afterwards.
package sandboxtest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/docker"
)

// engine is found once, so clean-up still works in a test that redirects DOCKER_HOST later.
var engine = sync.OnceValues(docker.NewClient)

// Docker returns a client for the engine, and fails the test if there is none.
func Docker(t testing.TB) *client.Client {
	t.Helper()
	c, err := engine()
	if err == nil {
		_, err = c.Ping(context.Background())
	}
	if err != nil {
		t.Fatalf("this test needs Docker; start it, or set DOCKER_HOST: %v", err)
	}
	return c
}

// buildGuest builds into the user's cache, where go build leaves a current binary alone.
var buildGuest = sync.OnceValues(func() (string, error) {
	c, err := engine()
	if err != nil {
		return "", err
	}
	version, err := c.ServerVersion(context.Background())
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	// Each checkout has a folder of its own, so that it never runs another's guest.
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(module)
	dir := filepath.Join(cache, "squad-test", fmt.Sprintf("guest-%x", sum[:6]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Other test binaries may be reading it, so it is replaced by a rename.
	final := filepath.Join(dir, "squad-guest-linux-"+version.Arch)
	draft := final + "." + rand.Text()
	defer os.Remove(draft)
	_ = os.Link(final, draft)
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", draft, "github.com/squadplane/squad/sandbox/guest/squad-guest")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+version.Arch)
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return dir, os.Rename(draft, final)
})

// GuestDir builds the guest and returns its folder.
func GuestDir(t testing.TB) string {
	t.Helper()
	Docker(t)
	dir, err := buildGuest()
	if err != nil {
		t.Fatalf("building the guest: %v", err)
	}
	return dir
}

// PlaneID returns a random plane id whose containers and volumes are removed when the test ends.
func PlaneID(t testing.TB) string {
	t.Helper()
	Docker(t)
	id := "test" + strings.ToLower(rand.Text()[:10])
	t.Cleanup(func() { Clean(t, id) })
	return id
}

// Clean removes a plane's containers and volumes.
func Clean(t testing.TB, planeID string) {
	t.Helper()
	c, ctx := Docker(t), context.Background()
	check := func(err error) {
		if err != nil {
			t.Errorf("cleaning up plane %s: %v", planeID, err)
		}
	}
	ours := filters.NewArgs(filters.Arg("label", docker.LabelPlane+"="+planeID))
	containers, err := c.ContainerList(ctx, container.ListOptions{All: true, Filters: ours})
	check(err)
	for _, found := range containers {
		check(c.ContainerRemove(ctx, found.ID, container.RemoveOptions{Force: true, RemoveVolumes: true}))
	}
	volumes, err := c.VolumeList(ctx, volume.ListOptions{Filters: ours})
	check(err)
	for _, found := range volumes.Volumes {
		check(c.VolumeRemove(ctx, found.Name, true))
	}
}

// Manager returns a manager for a new plane, cleaned up when the test ends.
func Manager(t testing.TB, opts sandbox.Options) *sandbox.Manager {
	t.Helper()
	return ManagerFor(t, PlaneID(t), opts)
}

// ManagerFor returns a manager for the given plane, closed when the test ends.
func ManagerFor(t testing.TB, planeID string, opts sandbox.Options) *sandbox.Manager {
	t.Helper()
	m := sandbox.NewManager(docker.New(planeID, GuestDir(t)), withDefaults(opts))
	t.Cleanup(m.Close)
	return m
}

// withDefaults fills in the functions that a test has left out.
func withDefaults(opts sandbox.Options) sandbox.Options {
	if opts.Spec == nil {
		opts.Spec = func(string) sandbox.Spec { return sandbox.Spec{} }
	}
	if opts.Awake == nil {
		opts.Awake = func(string, bool) {}
	}
	if opts.Progress == nil {
		opts.Progress = func(string, string) {}
	}
	if opts.Problem == nil {
		opts.Problem = func(string, error) {}
	}
	if opts.Egress == nil {
		opts.Egress = sandbox.RefuseEgress
	}
	return opts
}
