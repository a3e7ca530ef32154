// Package remote puts squad's programs on a server, through the system's ssh.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/squadplane/squad/console/internal/install/release"
	"github.com/squadplane/squad/proto/dial"
)

// ParseHost turns a server as a person writes it into a destination for ssh.
func ParseHost(given string) (string, error) {
	host := strings.TrimPrefix(strings.TrimSpace(given), "ssh ")
	odd := func(r rune) bool { return !unicode.IsGraphic(r) || unicode.IsSpace(r) }
	if host == "" || host[0] == '-' || strings.ContainsFunc(host, odd) {
		return "", fmt.Errorf("%q is not a server; give HOST, USER@HOST, USER@HOST:PORT or a name from your ssh config", given)
	}
	// ssh takes a port only in a URL.
	if _, _, err := net.SplitHostPort(host[strings.LastIndexByte(host, '@')+1:]); err == nil && !strings.Contains(host, "://") {
		host = "ssh://" + host
	}
	return host, nil
}

// Machine is what Inspect found on a server.
type Machine struct {
	Platform release.Platform
	// State is the absolute state directory, and Installed says that it has the programs.
	State     string
	Installed bool
}

// The scripts are one line each, with no backslash or "!", so that any login shell passes them on.
const (
	mark    = "squad-found:"
	inspect = `cd && umask 077 && mkdir -p -- "$1" && cd -- "$1" && { test -x bin/squad; echo "` + mark + `$?:$(uname -s):$(uname -m):$PWD"; }`
	receive = `set -e; cd -- "$1"; rm -rf bin.new; mkdir -p bin.new bin; cd bin.new; tar -xof -; ./squad --version; mv squad?* ../bin; mv squad ../bin; cd ..; rmdir bin.new`
)

// Inspect looks at a server, and makes its state directory, which may be relative to the home there.
func Inspect(ctx context.Context, s *dial.Server) (*Machine, error) {
	out, err := script(ctx, s, inspect, nil)
	if err != nil {
		return nil, fmt.Errorf("making %s on %s: %w", s.State, s.Host, err)
	}
	_, line, _ := strings.Cut(out, mark)
	line, _, _ = strings.Cut(line, "\n")
	found := strings.SplitN(line, ":", 4)
	if len(found) != 4 {
		return nil, fmt.Errorf("%s does not run shell commands for this login; it printed %.200q", s.Host, out)
	}
	platform := release.Platform{
		OS:   map[string]string{"Linux": "linux", "Darwin": "darwin"}[found[1]],
		Arch: map[string]string{"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}[found[2]],
	}
	if platform.OS == "" || platform.Arch == "" {
		return nil, fmt.Errorf("%s is %s on %s, and a plane needs Linux or macOS on amd64 or arm64", s.Host, found[1], found[2])
	}
	return &Machine{Platform: platform, State: found[3], Installed: found[0] == "0"}, nil
}

// Copy sends the programs in dir. squad arrives last, so a copy that is cut short counts as none.
func Copy(ctx context.Context, s *dial.Server, dir string) error {
	if _, err := os.Stat(filepath.Join(dir, release.Daemon)); err != nil {
		return fmt.Errorf("%w; install squadd beside squad, or name a release folder with --from", err)
	}
	stream, pipe := io.Pipe()
	defer stream.Close()
	go func() { pipe.CloseWithError(release.Tar(pipe, dir)) }()
	if _, err := script(ctx, s, receive, stream); err != nil {
		return fmt.Errorf("copying squad to %s: %w", s.Host, err)
	}
	return nil
}

// CopyRelease sends the programs of an archive.
func CopyRelease(ctx context.Context, s *dial.Server, archive *release.Archive) error {
	file, err := archive.Open(ctx)
	if err != nil {
		return err
	}
	defer file.Close()
	dir, err := os.MkdirTemp("", "squad-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := release.Unpack(file, dir); err != nil {
		return err
	}
	return Copy(ctx, s, dir)
}

func script(ctx context.Context, s *dial.Server, text string, stdin io.Reader) (string, error) {
	var stderr bytes.Buffer
	cmd := s.Command(ctx, "sh", "-c", text, "sh", s.State)
	cmd.Stdin, cmd.Stderr = stdin, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", errors.New(cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
	return string(out), nil
}
