package sandbox_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/squadplane/squad/sandbox"
)

func TestConfinedOnAReadOnlyWorkspace(t *testing.T) {
	t.Parallel()
	m := newPlane(t, sandbox.Spec{}).manager()
	sh(t, m.Box("scout"), "echo kept >note")
	exit, err := m.Confine(t.Context(), "scout", sandbox.Spec{}, sandbox.Confined{
		Argv:   []string{"bash", "-c", `exec 2>&1; read -r word <note; echo $word; echo lost >note; exec head -c 9M /dev/zero`},
		Access: sandbox.ReadWorkspace, Timeout: time.Minute, Progress: func(string) {},
	})
	must(t, err)
	start, _, _ := strings.Cut(string(exit.Output), "\x00")
	marker := fmt.Sprintf("\n[%d bytes of output dropped]\n", exit.Dropped)
	accounted := len(exit.Output) - len(marker) + int(exit.Dropped)
	if !strings.HasPrefix(start, "kept\n") || !strings.Contains(start, "Read-only file system") || accounted != 9<<20+len(start) {
		t.Errorf("it printed %q, and %d bytes were dropped", start, exit.Dropped)
	}
}
