// Package update replaces the programs on this machine with those of a release, and takes its plane
// through a trial that ends with the new programs or with the old ones and the old store.
//
// It works in the state directory's update folder: new has the release, and old the programs and the store
// from before. While statedir.OnTrial is true, old is complete and a recovery restores it.
package update

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/squadplane/squad/console/internal/install/release"
	"github.com/squadplane/squad/console/internal/install/service"
	"github.com/squadplane/squad/proto/dial"
	pb "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

// Update is one run of an update, or of the recovery from one.
type Update struct {
	// Dir is the state directory, and Own the folder of the squad that is running.
	Dir, Own string
	// Force accepts a new plane that reports more problems than the old one did.
	Force bool
	Say   func(string)
}

func (u *Update) work(names ...string) string {
	return filepath.Join(append([]string{u.Dir, "update"}, names...)...)
}

// exclusively runs fn with an empty work folder, after cleaning up any update that was interrupted.
func (u *Update) exclusively(ctx context.Context, fn func() error) error {
	if err := os.MkdirAll(u.Dir, 0o700); err != nil {
		return err
	}
	lock, err := service.TryLock(filepath.Join(u.Dir, "update.lock"))
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errors.New("an update is under way; wait for it to end")
	} else if err != nil {
		return err
	}
	defer lock.Close()
	if statedir.OnTrial(u.Dir) {
		u.Say("An update was cut short; rolling it back.")
		s, err := service.Load(u.Dir)
		if s == nil {
			return errors.Join(fmt.Errorf("%s has lost its service.json; the earlier programs and store are in %s", u.Dir, u.work("old")), err)
		}
		if err := u.rollBack(ctx, s); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(u.work()); err != nil {
		return err
	}
	if err = fn(); statedir.OnTrial(u.Dir) {
		return err
	}
	// A copy of the store would keep what the operator later deletes.
	return errors.Join(err, os.RemoveAll(u.work()))
}

// Recover rolls back an update that was cut short, if there is one.
func (u *Update) Recover(ctx context.Context) error {
	if _, err := os.Stat(u.work()); err != nil && !statedir.OnTrial(u.Dir) {
		return nil
	}
	return u.exclusively(ctx, func() error { return nil })
}

// Programs installs an archive in Own, and leaves any plane alone.
func (u *Update) Programs(ctx context.Context, archive io.Reader) error {
	return u.exclusively(ctx, func() error {
		if err := errors.Join(replaceable(u.Own), u.unpack(ctx, archive)); err != nil {
			return err
		}
		return install(u.work("new"), u.Own, release.Programs()...)
	})
}

// Plane brings the plane to the release in archive, and then the squad beside it and the one in Own.
func (u *Update) Plane(ctx context.Context, archive io.Reader) error {
	return u.exclusively(ctx, func() error {
		s, before, err := u.find(ctx)
		if err != nil {
			return err
		}
		if err := replaceable(s.Bin); err != nil {
			return err
		}
		if err := u.unpack(ctx, archive); err != nil {
			return err
		}
		if err := u.swap(ctx, s, before); err != nil {
			return err
		}
		// Last, so that a release that fails never replaces the program that rolls it back.
		if err := install(u.work("new"), s.Bin, release.Client); err != nil || s.Bin == u.Own {
			return err
		}
		if err := replaceable(u.Own); err != nil {
			return fmt.Errorf("the plane is updated, but this squad is not: %w", err)
		}
		return install(u.work("new"), u.Own, release.Programs()...)
	})
}

// find returns the plane's service, and its status if it is running.
func (u *Update) find(ctx context.Context) (*service.Service, *pb.GetStatusResponse, error) {
	s, err := service.Load(u.Dir)
	if err != nil {
		return nil, nil, err
	}
	status, err := service.Status(ctx, dial.Here(u.Dir))
	if err == nil && (s == nil || status != nil && !s.Runs(ctx, status)) {
		err = errors.New("this plane was started by hand, so an update could not restart it as it was; stop it, run squad connect, and update again")
	}
	return s, status, err
}

func (u *Update) unpack(ctx context.Context, archive io.Reader) error {
	if err := os.MkdirAll(u.work("new"), 0o700); err != nil {
		return err
	}
	if err := release.Unpack(archive, u.work("new")); err != nil {
		return err
	}
	if out, err := exec.CommandContext(ctx, u.work("new", release.Client), "--version").CombinedOutput(); err != nil {
		return fmt.Errorf("the release's squad does not run here, so nothing was changed: %w: %.200s", err, out)
	}
	return nil
}
