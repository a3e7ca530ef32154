package e2e

import (
	"syscall"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

func TestAPlaneOnStandbyWaitsForItsRelease(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, fakemodel.Sequence(fakemodel.Response{Hold: make(chan struct{})}, fakemodel.Say("late")), planetest.NoDocker)
	p.Squad("new", "scout")
	p.Squad("wake", "--detach", "hello")
	planetest.Eventually(t, "the first request", func() bool { return len(p.Model.Requests()) == 1 })
	planetest.Must(t, statedir.Hold(p.State, "it is being moved"))
	p.Restart(syscall.SIGTERM)
	p.Restart(syscall.SIGKILL)

	planetest.Contains(t, p.Squad(), "held: it is being moved", "squad release")
	planetest.Contains(t, p.Refused("wake", "again"), "squad release")
	if n := len(p.Model.Requests()); n != 1 {
		t.Fatalf("a held plane made %d requests", n-1)
	}
	planetest.Contains(t, p.Squad("release"), "released")
	p.AwaitActivity("scout", squadv1.Activity_ACTIVITY_IDLE)
	planetest.Contains(t, p.Squad("transcript"), "late")
	p.Restart(syscall.SIGTERM)
	planetest.Contains(t, p.Squad("release"), "not held")
}
