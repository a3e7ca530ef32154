// Package shell serves ShellService: the operator's shell in a sandbox, and copies to and from it.
package shell

import (
	"bufio"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/proto/chunk"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// changedTimeout bounds AfterOperator, which outlives its stream.
const changedTimeout = 10 * time.Second

// Deps are the parts of the plane that the operator's shell uses.
type Deps struct {
	Agents  *agent.Registry
	Boxes   *sandboxes.Boxes
	Watcher Watcher
}

type service struct {
	squadv1.UnimplementedShellServiceServer
	Deps
}

// Watcher is told when the operator may change an agent's files.
type Watcher interface {
	BeforeOperator(ctx context.Context, agent string)
	// AfterOperator is called before the client hears of the end, and even if it has left.
	AfterOperator(ctx context.Context, agent string)
}

// New returns the service.
func New(deps Deps) feature.Feature {
	return feature.Feature{Service: func(g *grpc.Server) { squadv1.RegisterShellServiceServer(g, &service{Deps: deps}) }}
}

// CompletePath lists what a half-typed path could become.
func (s *service) CompletePath(ctx context.Context, req *squadv1.CompletePathRequest) (*squadv1.CompletePathResponse, error) {
	name, err := s.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	words, err := s.Boxes.Files(name).Complete(ctx, req.GetDir(), req.GetWord())
	if err != nil {
		return nil, sandboxes.Classify(err)
	}
	return &squadv1.CompletePathResponse{Words: words}, nil
}

// Upload unpacks an archive in an agent's home.
func (s *service) Upload(stream squadv1.ShellService_UploadServer) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first.GetTarget() == nil {
		return fault.Invalid.New("the first request of an upload must be its target")
	}
	name, err := s.Agents.Resolve(first.GetTarget().GetAgent())
	if err != nil {
		return err
	}
	ctx := stream.Context()
	if err := s.Boxes.Box(name).Ready(ctx); err != nil {
		return sandboxes.Classify(err)
	}
	s.Watcher.BeforeOperator(ctx, name)
	err = s.Boxes.Files(name).Upload(ctx, first.GetTarget().GetPath(), &chunk.Reader{Next: func() ([]byte, error) {
		req, err := stream.Recv()
		if req.GetTarget() != nil {
			err = fault.Invalid.New("an upload has one target; send only chunks after it")
		}
		return req.GetChunk(), err
	}})
	s.finished(ctx, name, err)
	if err != nil {
		return sandboxes.Classify(err)
	}
	return stream.SendAndClose(&squadv1.UploadResponse{})
}

// Download streams a file or a folder as an archive.
func (s *service) Download(req *squadv1.DownloadRequest, stream squadv1.ShellService_DownloadServer) error {
	name, err := s.Agents.Resolve(req.GetSource().GetAgent())
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(chunk.Writer(func(data []byte) error {
		return stream.Send(&squadv1.DownloadResponse{Chunk: data})
	}), chunk.Size)
	if err := s.Boxes.Files(name).Download(stream.Context(), req.GetSource().GetPath(), out); err != nil {
		return sandboxes.Classify(err)
	}
	return out.Flush()
}

// finished reports that files may have changed, unless err says that the sandbox is gone: looking
// at them would bring back one that has just been removed.
func (s *service) finished(ctx context.Context, name string, err error) {
	if fault.Of(sandboxes.Classify(err)) == fault.Unavailable {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), changedTimeout)
	defer cancel()
	s.Watcher.AfterOperator(ctx, name)
}
