package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/proto/chunk"
	pb "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox/archive"
)

const agentHome = "/home/agent"

func cpCommand() *command {
	return &command{
		name: "cp", args: "SRC DST", summary: "Copy a file or folder into or out of a sandbox (NAME:PATH)", least: 2, most: 2, run: runCp,
		detail: `One side is NAME:PATH, or :PATH with one agent. PATH starts from the workspace, and ~ is the home.
As with cp -r, SRC goes inside DST if that is a folder. Write a local name with a colon as ./a:b.`,
	}
}

func runCp(s *session) error {
	return s.interruptible("interrupted; the copy may be incomplete", func(ctx context.Context) error {
		switch from, to := sandboxPath(s.arg(0)), sandboxPath(s.arg(1)); {
		case s.arg(0) == "" || s.arg(1) == "":
			return s.command.misuse("a path is empty")
		case (from == nil) == (to == nil):
			return s.command.misuse("exactly one side must be in a sandbox, as in squad cp notes.md NAME:")
		case to != nil:
			return upload(ctx, s.plane, s.arg(0), to)
		default:
			return download(ctx, s.plane, from, s.arg(1))
		}
	})
}

// sandboxPath reads NAME:PATH, and returns nil for a local path.
func sandboxPath(arg string) *pb.SandboxPath {
	agent, rest, found := strings.Cut(arg, ":")
	if !found || strings.Contains(agent, "/") {
		return nil
	}
	if rest == "" {
		rest = "."
	}
	return &pb.SandboxPath{Agent: agent, Path: rest}
}

func upload(ctx context.Context, plane pb.ShellServiceClient, source string, target *pb.SandboxPath) error {
	source, err := filepath.Abs(source)
	if err != nil {
		return err
	}
	// A symlink given as the source is followed. Symlinks inside a folder are copied as they are.
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", source, cause(err))
	}
	root, err := os.OpenRoot(filepath.Dir(resolved))
	if err != nil {
		return err
	}
	defer root.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := plane.Upload(ctx)
	if err != nil {
		return err
	}
	_, err = sendArchive(stream, &pb.UploadRequest{Part: &pb.UploadRequest_Target{Target: target}},
		func(chunk []byte) *pb.UploadRequest {
			return &pb.UploadRequest{Part: &pb.UploadRequest_Chunk{Chunk: chunk}}
		},
		func(w io.Writer) error {
			return archive.Pack(w, root, filepath.Base(resolved), filepath.Base(source))
		})
	return err
}

// sendArchive sends the message first, and then pack's output in chunks, each made a message by wrap. It
// returns the plane's answer.
func sendArchive[Req, Resp any](stream grpc.ClientStreamingClient[Req, Resp], first *Req, wrap func([]byte) *Req, pack func(io.Writer) error) (*Resp, error) {
	w := bufio.NewWriterSize(chunk.Writer(func(data []byte) error { return stream.Send(wrap(data)) }), chunk.Size)
	err := stream.Send(first)
	if err == nil {
		err = pack(w)
	}
	if err == nil {
		err = w.Flush()
	}
	// A send gives io.EOF when the plane has already answered.
	if err == nil || errors.Is(err, io.EOF) {
		return stream.CloseAndRecv()
	}
	return nil, err
}

func download(ctx context.Context, plane pb.ShellServiceClient, source *pb.SandboxPath, target string) error {
	dir, dest := filepath.Split(target)
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		dir, dest = target, "."
	} else if dest == "" {
		dir, dest = filepath.Dir(filepath.Clean(target)), filepath.Base(target)+"/"
	}
	root, err := os.OpenRoot(filepath.Clean(dir))
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, cause(err))
	}
	defer root.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in, err := client.OpenDownload(ctx, plane, source)
	if err != nil {
		return err
	}
	// The sandbox names the item, and must not get to choose which local file is replaced.
	var head bytes.Buffer
	top, err := archive.Top(io.TeeReader(in, &head))
	if want := baseName(source.GetPath()); err == nil && dest == "." && top != want {
		return fmt.Errorf("the sandbox sent %q when asked for %q; nothing was copied", top, want)
	}
	if err == nil {
		err = archive.Unpack(io.MultiReader(&head, in), root, dest)
	}
	return cmp.Or(in.Err(), err)
}

// baseName is the last element of a sandbox path, once "~", "." and ".." are worked out.
func baseName(p string) string {
	switch {
	case p == "~" || strings.HasPrefix(p, "~/"):
		p = agentHome + p[1:]
	case !path.IsAbs(p):
		p = agentHome + "/workspace/" + p
	}
	return path.Base(path.Clean(p))
}

// cause drops the operation and path from a file error, for a message that names its own.
func cause(err error) error {
	if e, ok := errors.AsType[*os.PathError](err); ok {
		return e.Err
	}
	return err
}
