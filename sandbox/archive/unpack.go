package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/squadplane/squad/sandbox/files/safefile"
)

// ErrInvalid marks an archive that is damaged, cut short, or contains something that is refused.
var ErrInvalid = errors.New("bad archive")

const (
	// keptMode drops setuid, setgid, sticky and the right of strangers to write.
	keptMode = 0o775
	maxName  = 4096
)

// Unpack puts the archive's one top-level item at dest, a path in root, or inside dest if that is
// a folder. Folders merge and files are replaced whole. Symlinks are made as they are, wherever they
// point, but nothing is ever written through one. Entries before an error stay in place.
func Unpack(r io.Reader, root *os.Root, dest string) error {
	in := tar.NewReader(uncut{r})
	h, top, err := first(in)
	if err != nil {
		return err
	}
	isFolder := h.Typeflag == tar.TypeDir || path.Clean(h.Name) != top
	target, err := destination(root, dest, top, isFolder)
	if err != nil {
		return err
	}
	u := &unpacker{in: in, top: top, root: root, base: target, folders: map[string]bool{}, modes: map[string]fs.FileMode{}}
	if isFolder {
		if err := u.folder(target); err != nil {
			return err
		}
		// A root of its own keeps every entry inside the item, not merely inside root.
		if u.root, err = safefile.OpenRoot(root, target); err != nil {
			return err
		}
		defer u.root.Close()
		if mode, made := u.modes[target]; made {
			u.modes = map[string]fs.FileMode{".": mode}
		}
		u.base, u.folders = ".", map[string]bool{".": true}
	}
	for ; err == nil; h, err = next(in) {
		if err := u.place(h); err != nil {
			return err
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return u.setModes()
}

// Top reads as far as the first entry, and returns the name of the top-level item.
func Top(r io.Reader) (string, error) {
	_, top, err := first(tar.NewReader(uncut{r}))
	return top, err
}

func first(in *tar.Reader) (h *tar.Header, top string, err error) {
	if h, err = next(in); errors.Is(err, io.EOF) {
		err = invalid("it is empty")
	}
	if err != nil {
		return nil, "", err
	}
	top, _, err = split(h.Name)
	return h, top, err
}

func next(in *tar.Reader) (*tar.Header, error) {
	for {
		h, err := in.Next()
		if errors.Is(err, tar.ErrHeader) || errors.Is(err, tar.ErrFieldTooLong) {
			return nil, invalid("it is damaged, or not an uncompressed tar")
		}
		if err != nil || h.Typeflag != tar.TypeXGlobalHeader {
			return h, err
		}
	}
}

// split parts an entry's name into the top-level item and the path below it.
func split(name string) (top, below string, err error) {
	if len(name) > maxName {
		return "", "", invalid("a name is longer than %d bytes", maxName)
	}
	if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
		return "", "", invalid("the name %q leads out of it", name)
	}
	top, below, _ = strings.Cut(path.Clean(name), "/")
	if top == "." {
		return "", "", invalid("its top-level item has no name")
	}
	return top, below, nil
}

func destination(root *os.Root, dest, top string, isFolder bool) (string, error) {
	target := path.Clean(dest)
	info, err := root.Stat(target)
	switch {
	case err == nil && info.IsDir():
		return path.Join(target, top), nil
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", err
	case strings.HasSuffix(dest, "/") && !isFolder:
		return "", &fs.PathError{Op: "open folder", Path: dest, Err: fs.ErrNotExist}
	}
	return target, nil
}

type unpacker struct {
	in   *tar.Reader
	top  string
	root *os.Root
	// base is where the top-level item is in root.
	base string
	// folders are known to be real ones.
	folders map[string]bool
	// modes are for the folders made here, and wait until these are filled.
	modes map[string]fs.FileMode
}

// locate turns an entry's name into a path in u.root whose parents are real folders.
func (u *unpacker) locate(name string) (string, error) {
	top, below, err := split(name)
	switch {
	case err != nil:
		return "", err
	case top != u.top:
		return "", invalid("it has a second top-level item, %q", top)
	case below == "":
		return u.base, nil
	case u.base != ".":
		return "", invalid("%q is inside something that is not a folder", name)
	}
	for i := range len(below) {
		if below[i] == '/' {
			if err := u.folder(below[:i]); err != nil {
				return "", err
			}
		}
	}
	return below, nil
}

func (u *unpacker) place(h *tar.Header) error {
	name, err := u.locate(h.Name)
	if err != nil {
		return err
	}
	mode := fs.FileMode(h.Mode & keptMode)
	switch h.Typeflag {
	case tar.TypeDir:
		err := u.folder(name)
		if _, made := u.modes[name]; made {
			u.modes[name] = mode
		}
		return err
	case tar.TypeReg:
		return safefile.Write(u.root, name, mode, u.in)
	case tar.TypeSymlink:
		return safefile.Replace(u.root, name, func(temp string) error { return u.root.Symlink(h.Linkname, temp) })
	case tar.TypeLink:
		original, err := u.locate(h.Linkname)
		if err != nil || original == name {
			return err
		}
		return safefile.Replace(u.root, name, func(temp string) error { return u.root.Link(original, temp) })
	}
	return invalid("%q is not a file, a folder or a link", h.Name)
}

// folder makes name unless it is a folder already. A symlink to one does not count.
func (u *unpacker) folder(name string) error {
	if u.folders[name] {
		return nil
	}
	switch err := u.root.Mkdir(name, 0o700); {
	case err == nil:
		u.modes[name] = 0o755
	case !errors.Is(err, fs.ErrExist):
		return err
	default:
		if info, err := u.root.Lstat(name); err != nil || !info.IsDir() {
			return fmt.Errorf("cannot put a folder at %q, where there is a file or a link: %w", name, fs.ErrExist)
		}
	}
	u.folders[name] = true
	return nil
}

// setModes goes from the deepest folder up, since a mode may close the way to what is below.
func (u *unpacker) setModes() error {
	names := slices.SortedFunc(maps.Keys(u.modes), func(a, b string) int {
		return len(strings.TrimPrefix(b, ".")) - len(strings.TrimPrefix(a, "."))
	})
	for _, name := range names {
		if err := u.root.Chmod(name, u.modes[name]); err != nil {
			return err
		}
	}
	return nil
}

// uncut turns the end of the stream into an error. A tar reader stops at the end marker, but would also
// accept a stream that was cut between two entries.
type uncut struct{ r io.Reader }

func (u uncut) Read(p []byte) (int, error) {
	n, err := u.r.Read(p)
	switch {
	case !errors.Is(err, io.EOF):
		return n, err
	case n > 0:
		return n, nil
	}
	return 0, invalid("it was cut short")
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
