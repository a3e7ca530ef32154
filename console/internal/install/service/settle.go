package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"

	"github.com/squadplane/squad/proto/dial"
	pb "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

// Settle makes the plane of dir run as a service, from the programs in bin, and reports each step to say.
// An empty kind keeps the present one, or else picks what suits the machine.
func Settle(ctx context.Context, dir, bin string, kind Kind, say func(string)) error {
	status, err := Status(ctx, dial.Here(dir))
	if err != nil {
		return err
	}
	old, err := Load(dir)
	if err != nil {
		return err
	}
	if kind == "" && old != nil {
		kind = old.Kind
	} else if kind == "" {
		kind = detect(ctx)
	}
	s := &Service{Kind: kind, Bin: bin, Env: carried(), Dir: dir}
	// Without a record it can still be the package's unit, which has the same name.
	if status != nil && !cmp.Or(old, s).Runs(ctx, status) {
		say(fmt.Sprintf("squadd %s was started by hand (pid %d), and is left as it is. To make it a service, stop it and connect again.", status.GetVersion(), status.GetPid()))
		return nil
	}
	version, err := run(ctx, s.argv()[0], "--version")
	if err != nil {
		return fmt.Errorf("%w; squadd must be installed beside squad", err)
	}
	// A restart is cheap, and may fix a problem: it picks up a group that the user has joined, for example.
	if status == nil || !reflect.DeepEqual(old, s) || !strings.HasSuffix(version, " "+status.GetVersion()) || len(status.GetProblems()) > 0 {
		if status, err = s.replace(ctx, old, say); err != nil {
			return err
		}
	}
	say(fmt.Sprintf("squadd %s is running in %s.", status.GetVersion(), dir))
	if len(status.GetProblems()) > 0 {
		if advice := s.dockerAdvice(ctx); advice != "" {
			say(advice)
		}
	}
	return nil
}

// Renew is Settle with the programs that the plane already has, if it has any.
func Renew(ctx context.Context, dir, bin string, kind Kind, say func(string)) error {
	if old := usable(dir); old != nil {
		bin = old.Bin
	}
	return Settle(ctx, dir, bin, kind, say)
}

// Revive starts the plane just as it was set up, whatever this shell's environment. With no service
// to start, it is Settle.
func Revive(ctx context.Context, dir, bin string, kind Kind, say func(string)) error {
	s := usable(dir)
	if s == nil {
		return Settle(ctx, dir, bin, kind, say)
	}
	if _, err := s.Start(ctx, dial.Here(dir)); err != nil {
		return fmt.Errorf("%w; squad connect sets the service up again", err)
	}
	return nil
}

// usable returns the service of dir, if its daemon is still there. Settle reports a damaged record.
func usable(dir string) *Service {
	if s, _ := Load(dir); s != nil {
		if _, err := os.Stat(s.argv()[0]); err == nil {
			return s
		}
	}
	return nil
}

func (s *Service) replace(ctx context.Context, old *Service, say func(string)) (*pb.GetStatusResponse, error) {
	if old != nil && old.Kind != s.Kind {
		// Its manager may be gone from the machine. If it still runs the plane, the start fails.
		if err := errors.Join(old.Stop(ctx), old.manager().remove(ctx)); err != nil {
			say("The earlier service could not be taken down: " + err.Error())
		}
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	note, err := s.manager().install(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w; --service process needs no %s", err, s.Kind)
	}
	if err := statedir.Save(filepath.Join(s.Dir, recordName), s); err != nil {
		return nil, err
	}
	say(note)
	if err := s.Stop(ctx); err != nil {
		return nil, err
	}
	return s.Start(ctx, dial.Here(s.Dir))
}

// dockerAdvice says how to get a Docker that this user can use, if that is what the plane lacks.
func (s *Service) dockerAdvice(ctx context.Context) string {
	switch out, err := run(ctx, "docker", "version"); {
	case errors.Is(err, exec.ErrNotFound) && runtime.GOOS == "darwin":
		return "Docker is not installed. Install Docker Desktop (https://docs.docker.com/desktop/) and start it."
	case errors.Is(err, exec.ErrNotFound):
		return "Docker is not installed. On Debian or Ubuntu: sudo apt install docker.io && sudo usermod -aG docker $USER, " +
			"then reboot and connect again. For other systems: https://docs.docker.com/engine/install/"
	case strings.Contains(strings.ToLower(out), "permission denied"):
		return "This user may not use Docker. Run sudo usermod -aG docker $USER, then reboot and connect again."
	case err != nil:
		return "Docker is installed but does not answer. Start it (on Linux: sudo systemctl enable --now docker), and squadd will find it."
	}
	return ""
}
