package files

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/squadplane/squad/sandbox/archive"
	"github.com/squadplane/squad/sandbox/files/safefile"
)

// maxShown is the largest content that a Change carries.
const maxShown = 1 << 20

// Change is what a write or an edit did.
type Change struct {
	// Before and After are the whole file, unless it is Large.
	Before, After []byte
	// Large says that the file was, or is, over 1 MiB.
	Large   bool
	Created bool
	// Count is the number of places that an edit changed, and Line is where the first one is.
	Count, Line int
}

func (h home) write(p string, content io.Reader) error {
	if strings.HasSuffix(p, "/") {
		return fail(fs.ErrInvalid, "%s names a folder; add the name of the file", p)
	}
	name, err := h.resolve(p)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	switch info, err := h.root.Stat(name); {
	case errors.Is(err, fs.ErrNotExist):
		if err := h.root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return safefile.Regular(name, info)
	case info.Mode()&0o200 == 0:
		// Renaming over it would succeed, and ignore what its mode asks.
		return fail(fs.ErrPermission, "%s is read-only; chmod u+w it first", p)
	default:
		mode = info.Mode().Perm()
	}
	return safefile.Write(h.root, name, mode, content)
}

// replace is write, and tells what was there before.
func (h home) replace(p string, content io.Reader) (Change, error) {
	var before bytes.Buffer
	err := h.copyFile(&before, p, maxShown)
	change := Change{Before: before.Bytes(), Large: errors.Is(err, ErrTooLarge), Created: errors.Is(err, fs.ErrNotExist)}
	return change, h.write(p, content)
}

func (h home) removeAll(p string) error {
	name, err := h.resolveItem(strings.TrimRight(p, "/"))
	if err != nil {
		return err
	}
	if name == "." || name == workspace {
		return fail(fs.ErrInvalid, "the home and the workspace cannot be removed; name something inside them")
	}
	return h.root.RemoveAll(name)
}

func (h home) upload(p string, tar io.Reader) error {
	dest, err := h.resolve(p)
	if err != nil {
		return err
	}
	if strings.HasSuffix(p, "/") {
		dest += "/"
	}
	if err := archive.Unpack(tar, h.root, dest); err != nil {
		return err
	}
	// Padding may follow the end marker, and its sender should not be cut off.
	_, err = io.Copy(io.Discard, tar)
	return err
}

func (h home) download(w io.Writer, p, top string) error {
	name, err := h.resolveItem(p)
	if err != nil {
		return err
	}
	return archive.Pack(w, h.root, name, top)
}
