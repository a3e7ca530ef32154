package command

import (
	"context"
	"fmt"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/core/agent"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Service serves a table over the API.
type Service struct {
	squadv1.UnimplementedCommandServiceServer
	Table  *Table
	Agents *agent.Registry
}

// Register serves CommandService.
func (s Service) Register(g *grpc.Server) { squadv1.RegisterCommandServiceServer(g, s) }

// ListCommands implements CommandService.
func (s Service) ListCommands(context.Context, *squadv1.ListCommandsRequest) (*squadv1.ListCommandsResponse, error) {
	resp := &squadv1.ListCommandsResponse{}
	for _, c := range s.Table.rows {
		resp.Commands = append(resp.Commands, &squadv1.Command{Name: c.Name, Usage: c.Usage, Summary: c.Summary, Secret: c.Secret})
	}
	return resp, nil
}

// RunCommand implements CommandService.
func (s Service) RunCommand(ctx context.Context, req *squadv1.RunCommandRequest) (*squadv1.RunCommandResponse, error) {
	name, err := s.Agents.Resolve(req.GetAgent())
	if err != nil {
		// /help is the same for every agent, so it needs none.
		if p, _ := s.Table.parse("", req.GetLine()); req.GetAgent() == "" && p.Name == "help" {
			output, err := p.run(ctx)
			return &squadv1.RunCommandResponse{Output: output}, err
		}
		return nil, err
	}
	return s.Table.Run(ctx, name, req.GetLine(), req.GetConfirmed())
}

// CompleteCommand implements CommandService.
func (s Service) CompleteCommand(_ context.Context, req *squadv1.CompleteCommandRequest) (*squadv1.CompleteCommandResponse, error) {
	name, err := s.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.CompleteCommandResponse{Completions: s.Table.Complete(name, req.GetLine())}, nil
}

// Delete returns /delete. It stands here because the registry is below the table.
func Delete(agents *agent.Registry) Command {
	return Command{
		Name: "delete", Summary: "delete this agent, after asking whether you meant it",
		Question: func(c Call) string {
			return fmt.Sprintf("Delete %s, with its container, its files and every conversation?", c.Agent)
		},
		Run: func(ctx context.Context, c Call) (string, error) {
			return c.Agent + " is deleted.", agents.Remove(ctx, c.Agent, true)
		},
	}
}
