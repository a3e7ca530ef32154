package files

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/squadplane/squad/sandbox/files/safefile"
)

const (
	workspace   = "workspace"
	maxSymlinks = 40
	maxPath     = 4096
)

// home is the folder that all work is confined to.
type home struct {
	dir  string
	root *os.Root
}

// absolute spells out a path that may be relative to the workspace, or start with ~.
func absolute(home, p string) string {
	switch {
	case p == "~" || strings.HasPrefix(p, "~/"):
		return home + p[1:]
	case path.IsAbs(p):
		return p
	}
	return home + "/" + workspace + "/" + p
}

// resolve turns a path into a name in h.root, which need not exist. It follows symlinks itself only because
// os.Root refuses absolute ones. It is os.Root that keeps access inside the home, even if a symlink changes
// meanwhile.
func (h home) resolve(p string) (string, error) {
	if len(p) > maxPath || strings.ContainsRune(p, 0) {
		return "", fail(fs.ErrInvalid, "a path must be at most %d bytes long and hold no NUL", maxPath)
	}
	at, rest, symlinks := "/", absolute(h.dir, p), 0
	for rest != "" {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		at = path.Join(at, step)
		name, inside := h.name(at)
		if !inside {
			continue
		}
		target, err := h.root.Readlink(name)
		if err != nil {
			continue // Not a symlink. Anything else that is wrong shows when the name is used.
		}
		if symlinks++; symlinks > maxSymlinks {
			return "", &fs.PathError{Op: "open", Path: p, Err: syscall.ELOOP}
		}
		if at, rest = path.Dir(at), target+"/"+rest; path.IsAbs(target) {
			at = "/"
		}
	}
	name, inside := h.name(at)
	switch {
	case inside:
		return name, nil
	case symlinks > 0:
		return "", fail(ErrOutside, "%s leads through a link to %s, outside the home folder %s", p, at, h.dir)
	}
	return "", fail(ErrOutside, "%s is outside the home folder %s", p, h.dir)
}

// resolveItem is resolve, except that it does not follow a symlink at the end unless a slash comes after it.
func (h home) resolveItem(p string) (string, error) {
	dir, base := path.Split(p)
	if base == "" || base == "." || base == ".." || p == "~" {
		return h.resolve(p)
	}
	parent, err := h.resolve(dir)
	if err != nil {
		return h.resolve(p) // The home's own parent is outside it.
	}
	return path.Join(parent, base), nil
}

func (h home) name(abs string) (name string, inside bool) {
	if abs == h.dir {
		return ".", true
	}
	return strings.CutPrefix(abs, h.dir+"/")
}

func (h home) open(p string) (*os.File, fs.FileInfo, error) {
	name, err := h.resolve(p)
	if err != nil {
		return nil, nil, err
	}
	return safefile.Open(h.root, name)
}
