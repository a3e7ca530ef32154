package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// The kernel's limit on the size of a file stands for the disk, since it needs no mount.
func TestAFullDiskRefusesWritesAndHarmsNothing(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	answer := fakemodel.Response{Text: strings.Repeat("long ", 10_000) + "done", Hold: gate}
	p := planetest.Start(t, fakemodel.Sequence(answer), planetest.NoDocker)
	p.Squad("new", "scout")
	p.Squad("wake", "--detach", "hello")
	planetest.Eventually(t, "the request", func() bool { return len(p.Model.Requests()) == 1 })
	size := uint64(ok(os.Stat(filepath.Join(p.State, store.FileName))).Size())
	limit := func(bytes uint64) {
		planetest.Must(t, unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	limit(size)

	stored := 0
	for ; ; stored++ {
		out := p.Begin(strings.NewReader(strings.Repeat("k", 20_000)), "key", "set", fmt.Sprint("KEY_", stored)).Wait()
		if out.Status != 0 {
			planetest.Contains(t, out.Stderr, "no room left on the disk that holds "+p.State, "Free some space")
			break
		}
	}
	close(gate)
	p.AwaitActivity("scout", squadv1.Activity_ACTIVITY_PAUSED)
	planetest.Contains(t, p.Agent("scout").GetPauseReason(), "no room left")
	planetest.Contains(t, p.Squad("transcript"), "hello")

	limit(unix.RLIM_INFINITY)
	p.AwaitActivity("scout", squadv1.Activity_ACTIVITY_IDLE)
	if n := len(p.Model.Requests()); n != 1 {
		t.Errorf("the reply was paid for %d times", n)
	}
	limit(1)
	p.Restart(syscall.SIGTERM)
	planetest.Contains(t, p.Squad("transcript"), "hello", "long done")
	planetest.Contains(t, p.Try("doctor").Stdout, "✓ store", fmt.Sprintf("✓ keys      %d stored", stored))
}
