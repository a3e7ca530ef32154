package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/link"
)

// guestFile is the guest program for an engine's architecture. It is streamed from disk, to save memory.
type guestFile struct {
	path string
	mu   sync.Mutex
	sum  string
}

func newGuestFile(dir, arch string) *guestFile {
	path, daemon := filepath.Join(dir, "squad-guest-linux-"+arch), filepath.Join(dir, "squadd")
	exists := func(path string) bool { _, err := os.Stat(path); return err == nil }
	// `go install` makes no guest, so on Linux squadd doubles as one.
	if runtime.GOOS == "linux" && runtime.GOARCH == arch && !exists(path) && exists(daemon) {
		path = daemon
	}
	return &guestFile{path: path}
}

func (g *guestFile) open() (*os.File, error) {
	f, err := os.Open(g.path)
	if err != nil {
		return nil, fmt.Errorf("the sandbox's guest program is missing: %w; `make build` and `make install` put it beside squadd", err)
	}
	return f, nil
}

func (g *guestFile) digest() (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sum != "" {
		return g.sum, nil
	}
	f, err := g.open()
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return "", err
	}
	g.sum = fmt.Sprintf("%x", hash.Sum(nil)[:8])
	return g.sum, nil
}

// install fits out a container that has not started: the guest, the certificates to trust, the
// agent's account and its ownership of both volumes. Doing it by archive needs no root process
// and nothing of the image.
func (e *engine) install(ctx context.Context, id, authority string) error {
	guest, err := e.guest.open()
	if err != nil {
		return err
	}
	defer guest.Close()
	info, err := guest.Stat()
	if err != nil {
		return err
	}
	uid := strconv.Itoa(link.AgentUID)
	passwd, err := e.readAccounts(ctx, id, "/etc/passwd", uid)
	if err != nil {
		return err
	}
	group, err := e.readAccounts(ctx, id, "/etc/group", uid)
	if err != nil {
		return err
	}
	bundle, err := e.bundle(ctx, id, authority)
	if err != nil {
		return err
	}
	passwd += "agent:x:" + uid + ":" + uid + "::" + sandbox.Home + ":/bin/bash\n"
	group += "agent:x:" + uid + ":\n"

	archive, pipe := io.Pipe()
	defer archive.Close()
	go func() {
		w := tar.NewWriter(pipe)
		add := func(h tar.Header, content io.Reader) error {
			h.Name, h.ModTime = h.Name[1:], time.Now()
			err := w.WriteHeader(&h)
			if err == nil && content != nil {
				_, err = io.Copy(w, content)
			}
			return err
		}
		owned := func(dir string) error {
			return add(tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: 0o755, Uid: link.AgentUID, Gid: link.AgentUID}, nil)
		}
		pipe.CloseWithError(errors.Join(
			add(tar.Header{Name: link.GuestPath, Mode: 0o755, Size: info.Size()}, guest),
			add(tar.Header{Name: "/etc/passwd", Mode: 0o644, Size: int64(len(passwd))}, strings.NewReader(passwd)),
			add(tar.Header{Name: "/etc/group", Mode: 0o644, Size: int64(len(group))}, strings.NewReader(group)),
			add(tar.Header{Name: bundlePath, Mode: 0o644, Size: int64(len(bundle))}, strings.NewReader(bundle)),
			add(tar.Header{Name: authorityPath, Mode: 0o644, Size: int64(len(authority))}, strings.NewReader(authority)),
			owned(sandbox.Home), owned(sandbox.Workspace), w.Close(),
		))
	}()
	return e.CopyToContainer(ctx, id, "/", archive, container.CopyToContainerOptions{})
}

// readFile returns a small file of the image, or nothing if it is missing or a symlink.
func (e *engine) readFile(ctx context.Context, id, path string) ([]byte, error) {
	body, _, err := e.CopyFromContainer(ctx, id, path)
	if errdefs.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer body.Close()
	archive := tar.NewReader(body)
	if _, err := archive.Next(); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(archive, 4<<20))
}

// readAccounts returns the image's passwd or group file, less entries that clash with the agent's.
func (e *engine) readAccounts(ctx context.Context, id, path, uid string) (string, error) {
	content, err := e.readFile(ctx, id, path)
	var kept strings.Builder
	for line := range bytes.Lines(content) {
		entry := strings.TrimSuffix(string(line), "\n")
		if fields := strings.Split(entry, ":"); len(fields) > 2 && fields[0] != "agent" && fields[2] != uid {
			kept.WriteString(entry + "\n")
		}
	}
	return kept.String(), err
}
