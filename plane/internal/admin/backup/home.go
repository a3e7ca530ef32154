package backup

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/link"
)

const homeTop = sandbox.HomeName + "/"

// moved returns the header of a file, folder, hard link, symlink or pipe, moved from one folder to
// another and owned by the agent. It refuses what a sandbox could not have made.
func moved(h *tar.Header, from, to string) (*tar.Header, error) {
	inside := true
	move := func(name string) string {
		below, found := strings.CutPrefix(name, from)
		inside = inside && found && !slices.Contains(strings.Split(below, "/"), "..")
		return to + below
	}
	out := &tar.Header{
		Typeflag: h.Typeflag, Name: move(h.Name), Linkname: h.Linkname, Mode: h.Mode & 0o7777, ModTime: h.ModTime,
		Uid: link.AgentUID, Gid: link.AgentUID,
		Format: tar.FormatGNU, // which takes any bytes as a name
	}
	switch h.Typeflag {
	case tar.TypeReg:
		out.Size = h.Size
	case tar.TypeLink:
		out.Linkname = move(h.Linkname)
	case tar.TypeDir, tar.TypeSymlink, tar.TypeFifo:
	default:
		return nil, fmt.Errorf("%.200q is not a file, a folder, a link or a pipe", h.Name)
	}
	if !inside {
		return nil, fmt.Errorf("%.200q leads out of the home", h.Name)
	}
	return out, nil
}

func writeHome(w *writer, name string, home *tar.Reader) error {
	for {
		h, err := home.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			h, err = moved(h, homeTop, homesFolder+name+"/")
		}
		if err == nil {
			err = w.add(h, home)
		}
		if err != nil {
			return err
		}
	}
}

// readHome puts the entries of an agent's home into its volumes. r is at the first of them.
func (s *service) readHome(ctx context.Context, r *reader, name string) error {
	archive, pipe := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := s.Boxes.Box(name).WriteHome(ctx, io.NopCloser(archive))
		if err == nil {
			_, err = io.Copy(io.Discard, archive) // the engine need not read all of the end marker
		}
		archive.Close()
		written <- err
	}()
	err := copyHome(&writer{Writer: tar.NewWriter(pipe)}, r, homesFolder+name+"/")
	pipe.CloseWithError(err)
	if failed := <-written; failed != nil && (err == nil || errors.Is(err, io.ErrClosedPipe)) {
		return sandboxes.Classify(fmt.Errorf("writing %s's files: %w", name, failed))
	}
	return err
}

func copyHome(w *writer, r *reader, folder string) error {
	for r.entry != nil && strings.HasPrefix(r.entry.Name, folder) {
		h, err := moved(r.entry, folder, homeTop)
		if err != nil {
			return damaged(err)
		}
		if err := w.add(h, r); err != nil {
			return err
		}
		if err := r.next(); err != nil {
			return err
		}
	}
	return w.finish()
}
