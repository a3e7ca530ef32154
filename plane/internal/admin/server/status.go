package server

import (
	"context"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Status is PlaneService.
type Status struct {
	squadv1.UnimplementedPlaneServiceServer
	PlaneID, StateDir string
	Started           time.Time
	// Checks each return what is wrong with a feature, and the fix.
	Checks []func(context.Context) error
	// Held says why the plane is held, or is "".
	Held func() string
}

// Register serves PlaneService.
func (s *Status) Register(g *grpc.Server) { squadv1.RegisterPlaneServiceServer(g, s) }

// Problems runs the checks.
func (s *Status) Problems(ctx context.Context) (problems []string) {
	for _, check := range s.Checks {
		if err := check(ctx); err != nil {
			problems = append(problems, text.Valid(err.Error()))
		}
	}
	return problems
}

// GetStatus implements PlaneService.
func (s *Status) GetStatus(ctx context.Context, _ *squadv1.GetStatusRequest) (*squadv1.GetStatusResponse, error) {
	return &squadv1.GetStatusResponse{
		Version: show.Version(), PlaneId: s.PlaneID, StateDir: text.Valid(s.StateDir), Pid: int32(os.Getpid()),
		Started: timestamppb.New(s.Started), Problems: s.Problems(ctx), Held: text.Valid(s.Held()),
	}, nil
}
