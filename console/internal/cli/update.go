package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/install/release"
	"github.com/squadplane/squad/console/internal/install/remote"
	"github.com/squadplane/squad/console/internal/install/service"
	"github.com/squadplane/squad/console/internal/install/update"
	"github.com/squadplane/squad/proto/show"
	"github.com/squadplane/squad/proto/statedir"
)

func updateCommand() *command {
	return &command{
		name: "update", summary: "Bring the plane and this computer to the latest release", run: runUpdate,
		detail: "The new plane is checked before it may act. If it fails, the programs and the store are rolled back together.",
		flags:  []cli.Flag{fromFlag(), forceFlag()},
	}
}

func fromFlag() cli.Flag {
	return option("from", "the release folder, a `URL|DIR` as make dist writes it; it is remembered")
}

func forceFlag() cli.Flag {
	return toggle("force", "install it even if it is not newer, or if its plane reports new problems")
}

// source is what a state directory remembers of --from.
type source struct {
	From release.Folder `json:"from"`
}

func sourcePath(s *session) string { return filepath.Join(s.plane.StateDir, "source.json") }

// releaseFolder returns the folder given now or before, or "".
func releaseFolder(s *session) (release.Folder, error) {
	if given := s.flag.String("from"); given != "" {
		return release.ParseFolder(given)
	}
	known, err := statedir.Load[source](sourcePath(s))
	if known == nil || known.From == "" {
		return "", err
	}
	return release.ParseFolder(string(known.From))
}

func rememberFolder(s *session, from release.Folder) error {
	if s.flag.String("from") == "" {
		return nil
	}
	return statedir.Save(sourcePath(s), &source{from})
}

func runUpdate(s *session) error {
	from, err := releaseFolder(s)
	if err != nil {
		return err
	}
	if from == "" {
		return errors.New("squad does not know where its releases are; run squad update --from URL|DIR once, with a folder that `make dist` wrote")
	}
	ours, err := from.Latest(s.ctx, release.Here())
	if err != nil {
		return err
	}
	if err := rememberFolder(s, from); err != nil {
		return err
	}
	ownToo, err := updatePlane(s, from, ours)
	if err != nil {
		return err
	}
	if !ownToo {
		if !due(s, "This computer", show.Version(), ours) {
			return nil
		}
		if err := apply(s, ours, (*update.Update).Programs); err != nil {
			return err
		}
	}
	s.say("This computer now has " + ours.Version + ".")
	return nil
}

// updatePlane reports whether this computer's programs were updated along with the plane.
func updatePlane(s *session, from release.Folder, ours *release.Archive) (ownToo bool, _ error) {
	status, err := service.Status(s.ctx, s.plane.Route)
	if err != nil {
		return false, err
	}
	server := s.plane.Route.Server
	if server == nil {
		if _, err := os.Stat(filepath.Join(s.plane.StateDir, statedir.StoreName)); err != nil {
			return false, nil // there has never been a plane here
		}
		has := cmp.Or(status.GetVersion(), show.Version())
		if !statedir.OnTrial(s.plane.StateDir) && !due(s, "The plane", has, ours) {
			return false, nil
		}
		return true, apply(s, ours, (*update.Update).Plane)
	}
	machine, err := remote.Inspect(s.ctx, server)
	if err != nil {
		return false, err
	}
	theirs, err := from.Latest(s.ctx, machine.Platform)
	if err != nil || !due(s, "The plane", status.GetVersion(), theirs) {
		return false, err
	}
	file, err := theirs.Open(s.ctx)
	if err != nil {
		return false, err
	}
	defer file.Close()
	return false, onServer(s, server, file, "update", fmt.Sprint("--force=", s.flag.Bool("force")))
}

// due reports whether what, which is at the version has, needs the latest archive. It prints the reason.
func due(s *session, what, has string, latest *release.Archive) bool {
	switch force := s.flag.Bool("force"); {
	case has == latest.Version && !force:
		s.say(fmt.Sprintf("%s is up to date, at %s.", what, has))
	case release.Compare(has, latest.Version) > 0 && !force:
		s.say(fmt.Sprintf("%s has %s, which is newer than the folder's %s; --force goes back to that.", what, has, latest.Version))
	default:
		s.say(fmt.Sprintf("%s is getting %s.", what, latest.Version))
		return true
	}
	return false
}

func apply(s *session, archive *release.Archive, how func(*update.Update, context.Context, io.Reader) error) error {
	file, err := archive.Open(s.ctx)
	if err != nil {
		return err
	}
	defer file.Close()
	return updating(s, func(ctx context.Context, u *update.Update) error { return how(u, ctx, file) })
}
