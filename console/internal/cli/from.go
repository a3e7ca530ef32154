package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/squadplane/squad/console/internal/localdir"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func createAgent(s *session, req *pb.CreateAgentRequest) (*pb.CreateAgentResponse, error) {
	if !s.flag.IsSet("from") {
		return s.plane.CreateAgent(s.ctx, req)
	}
	dir, err := s.folderFlag("from")
	if err != nil {
		return nil, err
	}
	home, _ := os.UserHomeDir() // Without one, there is nothing to protect.
	for _, private := range []string{home, s.plane.StateDir} {
		if full, err := localdir.Resolve(private); private != "" && err == nil && strings.HasPrefix(full+"/", strings.TrimSuffix(dir, "/")+"/") {
			return nil, fmt.Errorf("%s holds %s, and so your keys; name a project's folder", dir, private)
		}
	}
	var made *pb.ImportFolderResponse
	err = s.interruptible("interrupted", func(ctx context.Context) (err error) {
		made, err = importFolder(ctx, s, req, dir)
		return err
	})
	return &pb.CreateAgentResponse{Agent: made.GetAgent()}, err
}

// folderFlag returns the real path of the folder that a flag names.
func (s *session) folderFlag(name string) (string, error) {
	dir := s.flag.String(name)
	if dir == "" {
		return "", s.command.misuse("--%s needs a folder", name)
	}
	// A shell does not expand the ~ in --from=~/project.
	if rest, found := strings.CutPrefix(dir, "~/"); found {
		dir = filepath.Join(os.Getenv("HOME"), rest)
	}
	return localdir.Resolve(dir)
}

func importFolder(ctx context.Context, s *session, req *pb.CreateAgentRequest, dir string) (*pb.ImportFolderResponse, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	bar := &progress{to: s.err}
	defer bar.clear()
	bar.show("reading the folder")
	files, err := localdir.Gather(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	bar.clear()
	if files.Within != "" {
		s.err.print(s.err.Note("it is only a part of the repository " + files.Within + ", so no history goes along"))
	}
	for _, name := range files.Secrets() {
		s.err.print(s.err.Note(show.Path(name) + " is not ignored, so it goes along"))
	}
	s.err.print(s.err.Note(fmt.Sprintf("copying %s (files: %d)", megabytes(files.Bytes), len(files.Files))))
	bar.show("starting the sandbox")
	stream, err := s.plane.ImportFolder(ctx)
	if err != nil {
		return nil, err
	}
	start := &pb.ImportStart{Agent: req, Source: &pb.FolderSource{Host: host, Path: strings.ToValidUTF8(dir, "\uFFFD")}}
	var sent int64
	return sendArchive(stream, &pb.ImportFolderRequest{Part: &pb.ImportFolderRequest_Start{Start: start}},
		func(chunk []byte) *pb.ImportFolderRequest {
			sent = min(sent+int64(len(chunk)), files.Bytes)
			bar.show("sent " + megabytes(sent) + " of " + megabytes(files.Bytes))
			return &pb.ImportFolderRequest{Part: &pb.ImportFolderRequest_Chunk{Chunk: chunk}}
		}, files.Pack)
}
