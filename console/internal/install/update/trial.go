package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/console/internal/install/release"
	"github.com/squadplane/squad/console/internal/install/service"
	"github.com/squadplane/squad/proto/dial"
	pb "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

const checkTime = time.Minute

// swap replaces the plane's programs. It always ends with a plane running: the new one, or else the old one
// with its old store.
func (u *Update) swap(ctx context.Context, s *service.Service, before *pb.GetStatusResponse) error {
	// From here on, an interruption rolls back, so that the plane is not left down.
	steady := context.WithoutCancel(ctx)
	u.Say("Stopping the plane and backing up its store.")
	if err := u.stopped(steady, s, func() error { return u.backUp(s) }); err != nil {
		return errors.Join(fmt.Errorf("nothing was changed: %w", err), u.resume(steady, s))
	}
	version, err := u.try(ctx, s, before)
	if err == nil {
		u.Say("The plane is now " + version + ".")
		return nil
	}
	// Only once the plane has stopped is it certain whether its release went through.
	if stuck := s.Stop(steady); stuck != nil {
		return errors.Join(err, stuck)
	}
	if !statedir.OnTrial(u.Dir) {
		u.Say("The plane is updated, but has to be started again: " + err.Error())
		return u.resume(steady, s)
	}
	if stuck := u.rollBack(steady, s); stuck != nil {
		return fmt.Errorf("the update failed (%w), and so did its rollback: %w", err, stuck)
	}
	return fmt.Errorf("the update was rolled back, with nothing lost: %w", err)
}

// stopped runs fn with the plane stopped and the store locked, so that no other plane can start.
func (u *Update) stopped(ctx context.Context, s *service.Service, fn func() error) error {
	if err := s.Stop(ctx); err != nil {
		return err
	}
	path := filepath.Join(u.Dir, statedir.StoreName)
	if _, err := os.Stat(path); err == nil {
		waiting, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		lock, err := service.Lock(waiting, path)
		if err != nil {
			return fmt.Errorf("something else has %s open (%w); stop any squadd that was started by hand", path, err)
		}
		defer lock.Close()
	}
	return fn()
}

func (u *Update) backUp(s *service.Service) error {
	old := u.work("old")
	if err := os.Mkdir(old, 0o700); err != nil {
		return err
	}
	if err := errors.Join(install(s.Bin, old, release.PlanePrograms()...), install(u.Dir, old, statedir.StoreName), statedir.Sync(u.work())); err != nil {
		return err
	}
	return statedir.BeginTrial(u.Dir)
}

// try starts the new plane held, checks it and releases it, and returns its version.
func (u *Update) try(ctx context.Context, s *service.Service, before *pb.GetStatusResponse) (string, error) {
	if err := mirror(u.work("new"), s.Bin, release.PlanePrograms()...); err != nil {
		return "", err
	}
	u.Say("Starting the new plane, held, to check it.")
	after, err := s.Start(ctx, dial.Trial(u.Dir))
	switch {
	case err != nil:
		return "", err
	case before != nil && after.GetPlaneId() != before.GetPlaneId():
		return "", errors.New("the new plane did not take up the store")
	case before != nil && len(after.GetProblems()) > len(before.GetProblems()) && !u.Force:
		return "", fmt.Errorf("the new plane has more problems than the old, which only --force accepts: %s", strings.Join(after.GetProblems(), "; "))
	}
	plane, err := client.By(dial.Trial(u.Dir), u.Dir)
	if err != nil {
		return "", err
	}
	defer plane.Close()
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	if err = readBack(ctx, plane); err == nil {
		_, err = plane.ReleasePlane(ctx, &pb.ReleasePlaneRequest{})
	}
	if err != nil {
		return "", errors.New("the new plane failed its check: " + plane.Explain(err))
	}
	return after.GetVersion(), nil
}

// readBack has the plane read every agent, its conversation and its cards.
func readBack(ctx context.Context, plane *client.Client) error {
	agents, err := plane.Agents(ctx)
	if err != nil {
		return err
	}
	for _, a := range agents {
		if _, err := plane.ListEntries(ctx, &pb.ListEntriesRequest{Agent: a.GetName(), PageSize: 1}); err != nil {
			return err
		}
	}
	_, err = plane.Approvals(ctx, "")
	return err
}

// rollBack does not change the old folder, so it can be interrupted and run again.
func (u *Update) rollBack(ctx context.Context, s *service.Service) error {
	old := u.work("old")
	err := u.stopped(ctx, s, func() error {
		if _, err := os.Stat(filepath.Join(old, release.Daemon)); err != nil {
			return err
		}
		if err := mirror(old, s.Bin, release.PlanePrograms()...); err != nil {
			return err
		}
		if err := u.restoreStore(); err != nil {
			return err
		}
		return statedir.EndTrial(u.Dir)
	})
	if err != nil {
		return fmt.Errorf("%w; the earlier programs and store are kept in %s, and squad connect tries again", err, old)
	}
	return u.resume(ctx, s)
}

// restoreStore uses a hard link, which needs no space on a disk that the new plane may have filled.
func (u *Update) restoreStore() error {
	temp := u.work("restoring")
	if err := os.RemoveAll(temp); err != nil {
		return err
	}
	err := os.Link(u.work("old", statedir.StoreName), temp)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // there was no store
	} else if err != nil {
		return err
	}
	return cmp.Or(os.Rename(temp, filepath.Join(u.Dir, statedir.StoreName)), statedir.Sync(u.Dir))
}

func (u *Update) resume(ctx context.Context, s *service.Service) error {
	_, err := s.Start(ctx, dial.Here(u.Dir))
	return err
}
