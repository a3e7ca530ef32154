package docker

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/squadplane/squad/sandbox/link"
)

func (e *engine) attach(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	exec, err := e.ContainerExecCreate(ctx, id, container.ExecOptions{
		User: user(link.AttachUID), Cmd: []string{link.GuestPath, "attach"}, Env: []string{"GOMAXPROCS=1"},
		AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return nil, err
	}
	hijacked, err := e.ContainerExecAttach(ctx, exec.ID, container.ExecAttachOptions{})
	if err != nil {
		return nil, err
	}
	return &execStream{hijacked: hijacked}, nil
}

// execStream is an exec's stdin and stdout; anything on stderr ends it, as the error. Package
// stdcopy can only push, which would put a goroutine and a copy on the hottest path.
type execStream struct {
	hijacked types.HijackedResponse
	unread   int64 // bytes left in the engine's current frame
}

func (s *execStream) Read(p []byte) (int, error) {
	in := s.hijacked.Reader
	for s.unread == 0 {
		var header [8]byte
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return 0, err
		}
		s.unread = int64(binary.BigEndian.Uint32(header[4:]))
		if stdcopy.StdType(header[0]) != stdcopy.Stdout {
			message, _ := io.ReadAll(io.LimitReader(in, min(s.unread, 300)))
			return 0, fmt.Errorf("attaching to the sandbox: %q", message)
		}
	}
	n, err := in.Read(p[:min(int64(len(p)), s.unread)])
	s.unread -= int64(n)
	return n, err
}

func (s *execStream) Write(p []byte) (int, error) { return s.hijacked.Conn.Write(p) }

func (s *execStream) Close() error { return s.hijacked.Conn.Close() }
