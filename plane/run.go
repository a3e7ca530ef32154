package plane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/squadplane/squad/plane/internal/admin/backup"
	"github.com/squadplane/squad/plane/internal/admin/server"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/proto/dial"
	"github.com/squadplane/squad/proto/show"
	"github.com/squadplane/squad/proto/statedir"
	"github.com/squadplane/squad/sandbox/docker"
)

// Run serves the state directory dir until ctx ends. The guest programs are in guestDir, and standby
// keeps the plane from acting until it is released. After a restore it starts again on the restored store.
func Run(ctx context.Context, dir, guestDir string, standby bool) (err error) {
	for err == nil && ctx.Err() == nil {
		err = runPlane(ctx, dir, guestDir, standby)
		standby = false // the mark is on disk, or has been released
	}
	return err
}

// runPlane locks, wires, serves until ctx ends or it is to start again, and sets everything aside.
func runPlane(ctx context.Context, dir, guestDir string, standby bool) (err error) {
	socket, err := dial.Socket(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("making the state directory: %w", err)
	}
	if err := closeToOthers(dir); err != nil {
		return err
	}
	db, err := store.Open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if replaced, err := backup.Finish(dir); replaced || err != nil {
		return err
	}

	if standby {
		if err := statedir.Hold(dir, "it was started with --held"); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, err := Open(db, dir, nil)
	if err != nil {
		return err
	}
	defer p.Close()
	if err := p.InstallAll(docker.New(db.PlaneID(), guestDir), cancel); err != nil {
		return err
	}
	if statedir.OnTrial(dir) {
		socket = dial.TrialSocket(dir)
		slog.Warn("held until its update is checked; if that was cut short, squad connect rolls it back")
	}
	listener, err := server.Listen(ctx, socket)
	if err != nil {
		return err
	}
	if err := p.Start(ctx); err != nil {
		return errors.Join(err, listener.Close())
	}
	slog.Info("listening", "socket", socket, "version", show.Version())
	defer slog.Info("stopping; turns in progress go on at the next start")
	p.running.Go(func() {
		for _, problem := range p.status.Problems(ctx) {
			slog.Warn(problem)
		}
	})
	defer cancel() // before Close, which waits for that check
	return server.Serve(ctx, listener, p.services, p.Agents.Intercept)
}

// closeToOthers makes the state directory 0700, unless it is plainly everybody's, like /tmp.
func closeToOthers(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case err != nil || info.Mode().Perm() == 0o700:
		return err
	case info.Mode()&os.ModeSticky != 0:
		return fmt.Errorf("%s is shared with other users; give squad a folder of its own", dir)
	}
	return os.Chmod(dir, 0o700)
}
