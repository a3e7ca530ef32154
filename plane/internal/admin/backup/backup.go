// Package backup copies a running plane to one file, and loads such a file into an empty plane.
// docs/backup.md describes the file.
package backup

import (
	"bufio"
	"context"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/proto/chunk"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// stallTimeout is how long a client may stop reading. A sandbox is frozen while its files are sent.
const stallTimeout = time.Minute

var (
	errBusy      = fault.Precondition.New("another backup or restore is in progress; wait for it to end")
	errRestoring = fault.Precondition.New("a backup is being restored into this plane; wait for it to end")
)

// Deps are the parts of the plane that backups use.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Feed     *feed.Feed
	Boxes    *sandboxes.Boxes
	// Dir is the state directory, and Folders those in it that go with the agents' volumes. They
	// are flat, and their files only grow or are replaced whole.
	Dir     string
	Folders []string
	// Restart stops the plane and starts it again, which calls Finish.
	Restart func()
}

type service struct {
	squadv1.UnimplementedBackupServiceServer
	Deps

	busy      sync.Mutex
	restoring atomic.Bool
}

// New returns backup and restore.
func New(deps Deps) feature.Feature {
	s := &service{Deps: deps}
	// Changes are refused during a restore, because replacing the store would lose them.
	frozen := func() error {
		if s.restoring.Load() {
			return errRestoring
		}
		return nil
	}
	s.Settings.Check(func(*squadv1.Settings) error { return frozen() })
	s.Agents.Hook(agent.Hooks{Create: func(*store.Tx, string) error { return frozen() }})
	return feature.Feature{Service: func(g *grpc.Server) { squadv1.RegisterBackupServiceServer(g, s) }, Loop: s.tidy}
}

// Backup implements BackupService.
func (s *service) Backup(req *squadv1.BackupRequest, stream squadv1.BackupService_BackupServer) error {
	if !s.busy.TryLock() {
		return errBusy
	}
	defer s.busy.Unlock()
	defer debug.FreeOSMemory()
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	send := func(resp *squadv1.BackupResponse) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// Only the handler's return unblocks a Send.
		sent := make(chan error, 1)
		go func() { sent <- stream.Send(resp) }()
		select {
		case err := <-sent:
			return err
		case <-time.After(stallTimeout):
			cancel(fault.Aborted.New("the backup was given up, because nothing of it was read for a minute"))
		case <-ctx.Done():
		}
		return context.Cause(ctx)
	}
	out := bufio.NewWriterSize(chunk.Writer(func(bytes []byte) error {
		return send(&squadv1.BackupResponse{Part: &squadv1.BackupResponse_Chunk{Chunk: bytes}})
	}), chunk.Size)
	contents, err := s.write(ctx, out, req, func(what string) error {
		return send(&squadv1.BackupResponse{Part: &squadv1.BackupResponse_Progress{Progress: what}})
	})
	if err == nil {
		err = out.Flush()
	}
	if err != nil {
		return store.Full(s.Dir, err)
	}
	said := "a backup was taken, without the secrets"
	if contents.GetSecrets() {
		said = "a backup was taken, with the secrets under a passphrase"
	}
	s.Feed.Say(feed.Line{Label: "backup", Text: said})
	return send(&squadv1.BackupResponse{Part: &squadv1.BackupResponse_Contents{Contents: contents}})
}

// Restore implements BackupService.
func (s *service) Restore(stream squadv1.BackupService_RestoreServer) error {
	first, err := stream.Recv()
	if err != nil {
		return fault.Invalid.New("no backup was sent: %w", err)
	}
	if !s.busy.TryLock() {
		return errBusy
	}
	passphrase := first.GetPassphrase()
	in := &chunk.Reader{Next: func() (_ []byte, err error) {
		req := first
		if first = nil; req == nil {
			req, err = stream.Recv()
		}
		return req.GetChunk(), err
	}}
	s.restoring.Store(true)
	contents, err := s.stage(stream.Context(), in, passphrase)
	debug.FreeOSMemory()
	if err != nil {
		s.restoring.Store(false)
		s.busy.Unlock()
		return err
	}
	defer s.Restart()
	return stream.SendAndClose(&squadv1.RestoreResponse{Contents: contents})
}
