// Package safefile reads and replaces files under an os.Root whose content someone else controls:
// opening never waits on a pipe or a device, and a file is never seen half written.
package safefile

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// ErrSpecial is the error for a pipe, a socket or a device where a file was wanted.
var ErrSpecial = errors.New("not a regular file, but a pipe, a socket or a device")

// Open opens a regular file for reading. Its type is checked on what was opened, not on the name.
func Open(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if errors.Is(err, syscall.ENXIO) {
		err = &fs.PathError{Op: "open", Path: name, Err: ErrSpecial}
	}
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil {
		err = Regular(name, info)
	}
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// Regular returns an error that says what name is, unless it is a regular file.
func Regular(name string, info fs.FileInfo) error {
	switch {
	case info.Mode().IsRegular():
		return nil
	case info.IsDir():
		return &fs.PathError{Op: "open", Path: name, Err: syscall.EISDIR}
	}
	return &fs.PathError{Op: "open", Path: name, Err: ErrSpecial}
}

// OpenDir opens a folder for listing.
func OpenDir(root *os.Root, name string) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// OpenRoot is root.OpenRoot, which by itself would wait on a pipe.
func OpenRoot(root *os.Root, name string) (*os.Root, error) {
	dir, err := root.OpenRoot(name + "/.")
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		failed.Path = name
	}
	return dir, err
}

// Names returns the names in a folder, in no order.
func Names(root *os.Root, name string) ([]string, error) {
	dir, err := OpenDir(root, name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(-1)
}

// Write gives name the content of r and exactly this mode, or leaves it as it was.
func Write(root *os.Root, name string, mode fs.FileMode, r io.Reader) error {
	return Replace(root, name, func(temp string) error {
		f, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		defer f.Close()
		if _, err := io.Copy(f, r); err != nil {
			return err
		}
		if err := f.Chmod(mode); err != nil {
			return err
		}
		return f.Close()
	})
}

// Replace has create make something beside name, then renames it over name. A symlink at name is
// replaced, not followed.
func Replace(root *os.Root, name string, create func(temp string) error) error {
	temp := path.Join(path.Dir(name), ".squad-"+rand.Text()[:12])
	err := create(temp)
	if err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp) // It may never have been made.
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			return &fs.PathError{Op: "write", Path: name, Err: errno}
		}
	}
	return err
}
