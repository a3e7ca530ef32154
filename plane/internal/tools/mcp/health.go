package mcp

import (
	"context"
	"fmt"

	"github.com/squadplane/squad/plane/internal/core/doctor"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// healthCheck connects to each server that an agent has.
func (s *shelf) healthCheck(ctx context.Context) (string, error) {
	now := s.Settings.Current()
	return doctor.Each(shelved(now), func(name string) (string, error) {
		if len(agentsWith(now, name)) == 0 {
			return name + " is on the shelf", nil
		}
		server, err := s.inspect(ctx, "", name)
		if err != nil {
			return "", fmt.Errorf("%s did not answer (%w); check its address or command with `squad mcp ls`", name, err)
		}
		if server.GetState() != squadv1.McpState_MCP_STATE_READY {
			return "", fmt.Errorf("%s: %s", name, server.GetProblem())
		}
		return name + " has " + server.GetSummary(), nil
	})
}
