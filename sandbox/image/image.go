// Package image gets sandbox images into a Docker engine: it pulls them, builds the default
// one, and adds packages to either.
package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/build"
	imagetypes "github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
	"golang.org/x/sync/semaphore"
)

// The default image is built on Base, or on LocalBase where bootstrap.sh had to make one.
const (
	Base      = "debian:bookworm-slim"
	LocalBase = "squad-base:bookworm"
)

const defaultPackages = "bash ca-certificates curl git jq procps python3 ripgrep sqlite3"

//go:embed Dockerfile
var dockerfile string

// Store finds images in one engine.
type Store struct {
	docker   *client.Client
	mu       sync.Mutex
	fetching map[string]*semaphore.Weighted // by name; taken while the image is pulled or built
}

// NewStore returns the Store of an engine.
func NewStore(docker *client.Client) *Store {
	return &Store{docker: docker, fetching: map[string]*semaphore.Weighted{}}
}

// Ensure returns the ID of the named image, or of the default one if name is empty, with
// packages installed on top. The packages must have passed sandbox.Spec.Validate.
func (s *Store) Ensure(ctx context.Context, name string, packages []string, progress func(line string)) (string, error) {
	fetch := func() error { return s.pull(ctx, name, progress) }
	if name == "" {
		name = tag("", defaultPackages)
		fetch = func() error {
			base, err := s.base(ctx, progress)
			if err != nil {
				return err
			}
			return s.build(ctx, name, base, defaultPackages, progress)
		}
	}
	id, err := s.obtain(ctx, name, fetch, progress)
	if err != nil || len(packages) == 0 {
		return id, err
	}
	list := strings.Join(slices.Compact(slices.Sorted(slices.Values(packages))), " ")
	layered := tag(id, list)
	return s.obtain(ctx, layered, func() error { return s.build(ctx, layered, name, list, progress) }, progress)
}

// Empty returns the ID of an image with no file, which needs no network to make. A container of it cannot
// run, but can mount volumes for copying.
func (s *Store) Empty(ctx context.Context) (string, error) {
	const name = "squad-empty:1"
	quiet := func(string) {}
	return s.obtain(ctx, name, func() error {
		archive := bytes.NewReader(make([]byte, 1024)) // a tar's end marker
		body, err := s.docker.ImageImport(ctx, imagetypes.ImportSource{Source: archive, SourceName: "-"}, name, imagetypes.ImportOptions{})
		if err != nil {
			return err
		}
		defer body.Close()
		_, err = relay(body, quiet)
		return err
	}, quiet)
}

// tag names a built image by its ingredients, so that every plane on an engine shares it.
func tag(baseID, packages string) string {
	sum := sha256.Sum256([]byte(dockerfile + "\x00" + baseID + "\x00" + packages))
	return fmt.Sprintf("squad-sandbox:%x", sum[:8])
}

func (s *Store) base(ctx context.Context, progress func(string)) (string, error) {
	for _, name := range []string{Base, LocalBase} {
		if _, err := s.docker.ImageInspect(ctx, name); err == nil {
			return name, nil
		}
	}
	if err := s.pull(ctx, Base, progress); err != nil {
		return "", fmt.Errorf("%w (with no registry, sandbox/image/bootstrap.sh in squad's source builds a base)", err)
	}
	return Base, nil
}

// obtain returns an image's ID, fetching the image if it is absent and nobody else is.
func (s *Store) obtain(ctx context.Context, name string, fetch func() error, progress func(string)) (string, error) {
	found, err := s.docker.ImageInspect(ctx, name)
	if !errdefs.IsNotFound(err) {
		return found.ID, err
	}
	s.mu.Lock()
	lock := cmp.Or(s.fetching[name], semaphore.NewWeighted(1))
	s.fetching[name] = lock
	s.mu.Unlock()
	if !lock.TryAcquire(1) {
		progress("waiting for the image " + name)
		if err := lock.Acquire(ctx, 1); err != nil {
			return "", err
		}
		lock.Release(1)
		return s.obtain(ctx, name, fetch, progress)
	}
	defer lock.Release(1)
	if err := fetch(); err != nil {
		return "", err
	}
	found, err = s.docker.ImageInspect(ctx, name)
	return found.ID, err
}

func (s *Store) pull(ctx context.Context, name string, progress func(string)) error {
	progress("pulling " + name)
	body, err := s.docker.ImagePull(ctx, name, imagetypes.PullOptions{})
	if err == nil {
		defer body.Close()
		_, err = relay(body, progress)
	}
	if err != nil {
		return fmt.Errorf("cannot pull %s: %w; check the name, and if it needs a login run `docker pull %[1]s` yourself", name, err)
	}
	return nil
}

func (s *Store) build(ctx context.Context, name, base, packages string, progress func(string)) error {
	progress("building " + name + " with " + packages)
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	err := w.WriteHeader(&tar.Header{Name: "Dockerfile", Mode: 0o644, Size: int64(len(dockerfile))})
	_, writeErr := io.WriteString(w, dockerfile)
	if err := errors.Join(err, writeErr, w.Close()); err != nil {
		return err
	}
	response, err := s.docker.ImageBuild(ctx, &archive, build.ImageBuildOptions{
		Tags:        []string{name},
		BuildArgs:   map[string]*string{"BASE": &base, "PACKAGES": &packages},
		NetworkMode: "host", // reaches whatever mirror the host does, with or without a bridge
		Remove:      true,
		ForceRemove: true,
	})
	if err != nil {
		return fmt.Errorf("cannot build the sandbox image: %w", err)
	}
	defer response.Body.Close()
	if last, err := relay(response.Body, progress); err != nil {
		if len(last) > 0 {
			// The engine's own message only repeats the Dockerfile.
			err = errors.New(strings.Join(last, "; "))
		}
		return fmt.Errorf("cannot install %s on %s: %w; check the names and the network", packages, base, err)
	}
	return nil
}

// relay turns the engine's messages into progress lines. It returns a build's last few.
func relay(body io.Reader, progress func(string)) (last []string, err error) {
	statuses := map[string]string{}
	var pending string // a message can end in the middle of a line
	for decoder := json.NewDecoder(body); ; {
		var m struct{ Stream, Status, ID, Error string }
		switch err := decoder.Decode(&m); {
		case errors.Is(err, io.EOF):
			return last, nil
		case err != nil:
			return nil, err
		case m.Error != "":
			return last, errors.New(m.Error)
		}
		if m.Status != "" && statuses[m.ID] != m.Status {
			statuses[m.ID] = m.Status
			progress(strings.TrimSpace(m.ID + " " + m.Status))
		}
		pending += builderColours.Replace(m.Stream)
		whole := pending[:strings.LastIndexByte(pending, '\n')+1]
		pending = pending[len(whole):]
		for line := range strings.Lines(whole) {
			line = strings.TrimSpace(line)
			if line == "" || isBookkeeping(line) {
				continue
			}
			progress(line)
			last = append(last[max(0, len(last)-2):], line)
		}
	}
}

// The builder wraps stderr in red.
var builderColours = strings.NewReplacer("\x1b[91m", "", "\x1b[0m", "")

func isBookkeeping(line string) bool {
	return slices.ContainsFunc([]string{"--->", "Step ", "Removing intermediate"}, func(prefix string) bool {
		return strings.HasPrefix(line, prefix)
	})
}
