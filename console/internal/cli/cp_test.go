package cli

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"os"
	"testing"

	"google.golang.org/grpc"

	pb "github.com/squadplane/squad/proto/squad/v1"
)

// cannedDownload answers every download with one archive.
type cannedDownload struct {
	pb.ShellServiceClient
	grpc.ClientStream
	archive []byte
}

func (c *cannedDownload) Download(context.Context, *pb.DownloadRequest, ...grpc.CallOption) (pb.ShellService_DownloadClient, error) {
	return c, nil
}

func (c *cannedDownload) Recv() (*pb.DownloadResponse, error) {
	if c.archive == nil {
		return nil, io.EOF
	}
	defer func() { c.archive = nil }()
	return &pb.DownloadResponse{Chunk: c.archive}, nil
}

func TestDownloadTakesOnlyTheNameAskedFor(t *testing.T) {
	for sent, wantFiles := range map[string]int{"notes.md": 1, ".bashrc": 0} {
		var b bytes.Buffer
		w := tar.NewWriter(&b)
		if err := w.WriteHeader(&tar.Header{Name: sent, Mode: 0o644}); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		err := download(t.Context(), &cannedDownload{archive: b.Bytes()}, sandboxPath("scout:docs/notes.md"), dir)
		if files, _ := os.ReadDir(dir); len(files) != wantFiles || (err == nil) != (wantFiles == 1) {
			t.Errorf("sent %s: got %v, %v", sent, files, err)
		}
	}
}
