package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func TestAWorkerThatCouldNeitherStartNorBeRemovedIsSpawnedAgain(t *testing.T) {
	t.Parallel()
	p, dir := planetest.Start(t, squadPlaybook), t.TempDir()
	planetest.Must(t, os.WriteFile(filepath.Join(dir, "a.txt"), nil, 0o644))
	p.Squad("new", "lead", "--from", dir)
	p.Squad("do", "/squad", "start")
	docker := func(args ...string) string {
		out, err := exec.Command("docker", args...).Output()
		planetest.Must(t, err)
		return strings.TrimSpace(string(out))
	}
	// Like an engine that is away, a container that has taken its name fails both.
	name := "squad-" + p.ID + "-lead"
	squatter := docker("create", "--name", name+"-api", docker("inspect", "--format", "{{.Image}}", name), "true")
	t.Cleanup(func() { _ = exec.Command("docker", "rm", "--volumes", squatter).Run() })

	spawn := squadCall("spawn_agent", "name", "api", "brief", "Rest.")
	planetest.Contains(t, p.Squad("wake", "lead", spawn), "could not be started")
	squadSee(t, p, "the stall", func(s *pb.Squad) bool { return strings.Contains(s.GetStalled(), "could not start lead-api") })
	docker("rm", "--volumes", squatter)
	planetest.Contains(t, p.Squad("wake", "lead", squadCall("message_agent", "name", "api", "message", "Hello.")), "never began")
	p.AwaitActivity("lead", pb.Activity_ACTIVITY_IDLE)
	planetest.Contains(t, p.Squad("wake", "lead", spawn), "lead-api has begun")
}
