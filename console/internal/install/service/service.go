// Package service keeps a plane running on this machine: as a systemd user unit, a launchd agent or
// a detached process. What it set up is in the state directory's service.json.
package service

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/console/internal/install/release"
	"github.com/squadplane/squad/proto/backoff"
	"github.com/squadplane/squad/proto/dial"
	pb "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

// Kind is what runs the plane.
type Kind string

// The kinds.
const (
	Systemd Kind = "systemd"
	Launchd Kind = "launchd"
	Process Kind = "process"
)

const (
	recordName = "service.json"
	// patience is how long a plane gets to start, which may mean converting a large store, or to stop.
	patience = 2 * time.Minute
)

// Service is how one plane is run.
type Service struct {
	Kind Kind `json:"kind"`
	// Bin is the folder of squadd, and Env what it is given of the environment.
	Bin string   `json:"bin"`
	Env []string `json:"env"`
	// Dir is the state directory.
	Dir string `json:"-"`
}

// manager installs, starts and stops the plane for one Kind.
type manager interface {
	// install has the plane start by itself from now on, and returns what the operator should know.
	install(context.Context) (string, error)
	remove(context.Context) error
	start(context.Context) error
	stop(context.Context) error
	// pid is 0 unless the plane is running under this manager.
	pid(context.Context) int
	// log returns the end of what the plane printed.
	log(context.Context) string
}

func (s *Service) manager() manager {
	switch s.Kind {
	case Systemd:
		return systemd{s}
	case Launchd:
		return launchd{s}
	}
	return process{s}
}

// ParseKind checks a kind as a person gave it. It may be empty.
func ParseKind(given string) (Kind, error) {
	kind := Kind(strings.ToLower(strings.TrimSpace(given)))
	if !slices.Contains([]Kind{"", Systemd, Launchd, Process}, kind) {
		return "", fmt.Errorf("%q is not a kind of service; choose systemd, launchd or process", given)
	}
	return kind, nil
}

func detect(ctx context.Context) Kind {
	if runtime.GOOS == "darwin" {
		return Launchd
	}
	if _, err := systemctl(ctx, "show-environment"); err == nil {
		return Systemd
	}
	return Process
}

// Load returns the service of a state directory, or nil if it has none.
func Load(dir string) (*Service, error) {
	s, err := statedir.Load[Service](filepath.Join(dir, recordName))
	if s != nil {
		s.Dir = dir
	}
	return s, err
}

// carried returns the environment variables that the plane is given: how to reach Docker, the network and
// ssh-agent, and how to run. Keys are left out, because they belong in the store.
func carried() []string {
	names := strings.Fields(`HOME USER LOGNAME PATH LANG TZ TMPDIR SSL_CERT_FILE SSL_CERT_DIR GODEBUG GOMEMLIMIT GORACE
		DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS DOCKER_TLS_VERIFY
		HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy`)
	// Over ssh, it would be the operator's own agent, forwarded for that one login.
	if os.Getenv("SSH_CONNECTION") == "" {
		names = append(names, "SSH_AUTH_SOCK")
	}
	var env []string
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// name distinguishes the service from those of the user's other state directories.
func (s *Service) name() string {
	if home, _ := os.UserHomeDir(); s.Dir == filepath.Join(home, ".squad") {
		return "squad"
	}
	sum := sha256.Sum256([]byte(s.Dir))
	return fmt.Sprintf("squad-%x", sum[:4])
}

func (s *Service) argv() []string {
	return []string{filepath.Join(s.Bin, release.Daemon), "--state", s.Dir}
}

// Runs reports whether the plane with this status is the service's own.
func (s *Service) Runs(ctx context.Context, plane *pb.GetStatusResponse) bool {
	return s.manager().pid(ctx) == int(plane.GetPid())
}

// Stop returns once the plane has stopped, if it was running.
func (s *Service) Stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := s.manager().stop(ctx); err != nil {
		return fmt.Errorf("stopping the plane: %w", err)
	}
	return nil
}

// Start starts the plane, and returns its status once it answers on route.
func (s *Service) Start(ctx context.Context, route dial.Route) (*pb.GetStatusResponse, error) {
	m := s.manager()
	if err := m.start(ctx); err != nil {
		return nil, fmt.Errorf("starting the plane: %w", err)
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// There is no event for a socket appearing, so this polls.
	retry := backoff.Policy{First: 10 * time.Millisecond, Longest: 250 * time.Millisecond}
	for pause := retry.First; ; pause = retry.Next(pause) {
		time.Sleep(pause)
		status, err := Status(waiting, route)
		switch {
		case status != nil:
			return status, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case waiting.Err() != nil:
			return nil, errors.Join(fmt.Errorf("squadd did not answer in %s: %s", patience, m.log(ctx)), err)
		case m.pid(ctx) == 0:
			return nil, fmt.Errorf("squadd stopped as soon as it started: %s", m.log(ctx))
		}
	}
}

// Status returns the status of the plane on route, or nil if it is down.
func Status(ctx context.Context, route dial.Route) (*pb.GetStatusResponse, error) {
	plane, err := client.By(route, "")
	if err != nil {
		return nil, err
	}
	defer plane.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	status, err := plane.GetStatus(ctx, &pb.GetStatusRequest{})
	if err == nil || errors.As(plane.Probe(), new(*dial.Down)) {
		return status, nil
	}
	return nil, errors.New(plane.Explain(err))
}

// run returns what a program printed, which is also its error.
func run(ctx context.Context, argv ...string) (string, error) {
	out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput()
	text := strings.TrimSpace(string(out))
	if err != nil {
		return text, fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, text)
	}
	return text, nil
}

// define writes the file that tells a manager about the service.
func define(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return statedir.Write(path, []byte(content))
}
