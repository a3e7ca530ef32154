package service

import (
	"slices"
	"testing"
)

func TestTheServiceGetsTheSSHAgentUnlessItIsForwarded(t *testing.T) {
	t.Setenv("SSH_AUTH_SOCK", "/run/agent")
	for connection, want := range map[string]bool{"": true, "192.0.2.1 50000 192.0.2.2 22": false} {
		t.Setenv("SSH_CONNECTION", connection)
		if got := slices.Contains(carried(), "SSH_AUTH_SOCK=/run/agent"); got != want {
			t.Errorf("with SSH_CONNECTION=%q it is carried: %t", connection, got)
		}
	}
}
