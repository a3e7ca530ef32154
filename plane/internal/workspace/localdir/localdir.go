// Package localdir serves FolderService: it makes an agent out of a client's folder, and hands the
// agent's changes back. Merging them is the client's job.
package localdir

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/workspace/checkpoint"
	"github.com/squadplane/squad/proto/chunk"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox/archive"
	"github.com/squadplane/squad/sandbox/files/tree"
)

const maxSource = 8 << 10

var sources = store.Proto[squadv1.FolderSource]("folders")

// Source returns where an agent's folder came from, or nil if it was not made from one.
func Source(tx *store.Tx, name string) (*squadv1.FolderSource, error) {
	return sources.Get(tx, store.Name(name))
}

// section tells an agent that was made from a folder how its work gets back there.
func section(tx *store.Tx, name string) (string, error) {
	if source, err := Source(tx, name); source == nil {
		return "", err
	}
	return "Your workspace is a copy of one of the operator's folders, without its ignored files. They fetch your changes with `squad pull`, " +
		"which takes the files as they stand in the workspace, committed or not, and leaves out ignored ones. " +
		"`squad pull --branch NAME` fetches the commits of one of your branches instead.", nil
}

// Deps are the parts of the plane that local folders use.
type Deps struct {
	DB          *store.DB
	Agents      *agent.Registry
	Boxes       *sandboxes.Boxes
	Checkpoints *checkpoint.Keeper
}

type service struct {
	squadv1.UnimplementedFolderServiceServer
	agent.Scoped
	Deps
}

// New returns the service, and the part of the system prompt that says where the workspace came from.
func New(deps Deps) feature.Feature {
	s := &service{Deps: deps}
	s.Agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error { return sources.Delete(tx, store.Name(name)) }})
	return feature.Feature{
		Sections: []feature.Section{{Reveals: policy.Workspace, Text: section}},
		Facts:    []feature.Fact{{Label: "folder", Reveals: policy.Workspace, Tell: s.describe}},
		Service:  func(g *grpc.Server) { squadv1.RegisterFolderServiceServer(g, s) },
	}
}

// describe says where an agent's folder came from, or is "".
func (s *service) describe(name string) string {
	source, err := s.source(name)
	if err != nil {
		return ""
	}
	return source.GetPath() + " on " + source.GetHost()
}

func (s *service) source(name string) (*squadv1.FolderSource, error) {
	source, err := s.DB.Read(func(tx *store.Tx) (*squadv1.FolderSource, error) { return Source(tx, name) })
	if source == nil && err == nil {
		err = fault.Precondition.New("%[1]s was not made from a folder (squad new NAME --from DIR); fetch its files with squad cp %[1]s:PATH .", name)
	}
	return source, err
}

// ImportFolder makes an agent whose workspace is a copy of a folder.
func (s *service) ImportFolder(stream squadv1.FolderService_ImportFolderServer) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	start := first.GetStart()
	if source := start.GetSource(); source.GetPath() == "" || len(source.GetPath())+len(source.GetHost()) > maxSource {
		return fault.Invalid.New("an import must start by naming the agent and, in up to 8 KiB, the folder")
	}
	// Without an engine, the agent could not even be removed again.
	ctx := stream.Context()
	if err := s.Boxes.Problem(ctx); err != nil {
		return err
	}
	made, err := s.Agents.Create(start.GetAgent().GetName(), start.GetAgent().GetSettings())
	if err != nil {
		return err
	}
	name := made.GetName()
	err = s.Checkpoints.SetBase(ctx, name,
		func(ctx context.Context) error { return s.unpack(ctx, name, chunksOf(stream)) },
		func(tx *store.Tx) error { return sources.Put(tx, store.Name(name), start.GetSource()) })
	if err != nil {
		return errors.Join(err, s.Agents.Remove(context.WithoutCancel(ctx), name, true))
	}
	return stream.SendAndClose(&squadv1.ImportFolderResponse{Agent: s.Agents.Get(name)})
}

func (s *service) unpack(ctx context.Context, name string, tar io.Reader) error {
	var head bytes.Buffer
	if top, err := archive.Top(io.TeeReader(io.LimitReader(tar, chunk.Size), &head)); err != nil {
		return fault.Invalid.New("%w", err)
	} else if top != "workspace" {
		return fault.Invalid.New("the archive's top-level item is %.64q, and must be a folder called workspace", top)
	}
	return s.Boxes.Files(name).Upload(ctx, "~", io.MultiReader(&head, tar))
}

func chunksOf(stream squadv1.FolderService_ImportFolderServer) io.Reader {
	return &chunk.Reader{Next: func() ([]byte, error) {
		req, err := stream.Recv()
		if req.GetStart() != nil {
			err = fault.Invalid.New("an import has one start; send only chunks after it")
		}
		return req.GetChunk(), err
	}}
}

// GetFolder says where an agent's folder came from.
func (s *service) GetFolder(_ context.Context, req *squadv1.GetFolderRequest) (*squadv1.GetFolderResponse, error) {
	name := req.GetAgent()
	source, err := s.source(name)
	return &squadv1.GetFolderResponse{Agent: name, Source: source}, err
}

type response = squadv1.PullFolderResponse

// PullFolder streams the files that differ from the base.
func (s *service) PullFolder(req *squadv1.PullFolderRequest, stream squadv1.FolderService_PullFolderServer) error {
	name, err := s.Agents.Resolve(req.GetAgent())
	if err == nil {
		_, err = s.source(name)
	}
	if err != nil {
		return err
	}
	offer, err := s.Checkpoints.SinceBase(stream.Context(), name)
	if err != nil {
		return err
	}
	start := &squadv1.PullStart{Version: offer.Version, Files: uint32(len(offer.Changes))}
	err = stream.Send(&response{Part: &squadv1.PullFolderResponse_Start{Start: start}})
	for i := 0; i < len(offer.Changes) && err == nil; i++ {
		err = s.send(stream, name, offer.Changes[i])
	}
	return err
}

func (s *service) send(stream squadv1.FolderService_PullFolderServer, name string, c checkpoint.Change) error {
	file := &squadv1.PulledFile{Path: []byte(c.Path), Base: versionOf(c.From), Now: versionOf(c.To)}
	for _, e := range []tree.Entry{c.From, c.To} {
		if lost := checkpoint.Lost(e); lost != "" {
			file.Problem = lost + "; fetch it with squad cp"
		}
	}
	if err := stream.Send(&response{Part: &squadv1.PullFolderResponse_File{File: file}}); err != nil || file.GetProblem() != "" {
		return err
	}
	for side, e := range []tree.Entry{c.From, c.To} {
		data, err := s.Checkpoints.Content(stream.Context(), name, e)
		if err != nil {
			return err
		}
		for part := range slices.Chunk(data, chunk.Size) {
			resp := &response{Part: &squadv1.PullFolderResponse_BaseChunk{BaseChunk: part}}
			if side == 1 {
				resp.Part = &squadv1.PullFolderResponse_NowChunk{NowChunk: part}
			}
			if err := stream.Send(resp); err != nil {
				return err
			}
		}
	}
	return nil
}

func versionOf(e tree.Entry) *squadv1.FileVersion {
	if e.Kind == tree.Absent {
		return nil
	}
	return &squadv1.FileVersion{Link: e.Kind == tree.Symlink, Executable: e.Kind == tree.File && e.Mode&0o100 != 0}
}

// MarkPulled moves the base forward.
func (s *service) MarkPulled(ctx context.Context, req *squadv1.MarkPulledRequest) (*squadv1.MarkPulledResponse, error) {
	paths := make([]string, len(req.GetPaths()))
	for i, p := range req.GetPaths() {
		paths[i] = string(p)
	}
	return &squadv1.MarkPulledResponse{}, s.Checkpoints.AdvanceBase(ctx, req.GetAgent(), req.GetVersion(), paths)
}
