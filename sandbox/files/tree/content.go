package tree

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"syscall"

	"github.com/squadplane/squad/sandbox/files/safefile"
)

// serveRead answers each path and size with that much of the file, and then a fault or nothing.
func serveRead(root *os.Root, in *reader, out io.Writer) error {
	buf := make([]byte, piece)
	for p := in.text(); p != ""; p = in.text() {
		size, _ := strconv.ParseInt(in.text(), 10, 64)
		f, _, err := safefile.Open(root, p)
		if err == nil {
			_, err = io.CopyBuffer(contentWriter{out}, io.LimitReader(f, size), buf)
			f.Close()
		}
		if err := writeFrames(out, nil, reason(err)); err != nil {
			return err
		}
	}
	return in.err
}

func reason(err error) []byte {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return []byte(err.Error())
}

// serveApply takes steps, and answers with the path and fault of each that failed.
func serveApply(root *os.Root, in *reader, out io.Writer) error {
	for p := in.text(); p != ""; p = in.text() {
		pair, err := Decode(in.frame(3 * maxPath))
		if err != nil || len(pair) != 2 {
			return cmp.Or(in.err, ErrMalformed)
		}
		body := &content{from: in}
		failed := Step{p, pair[0], pair[1]}.take(root, body)
		if _, err := io.Copy(io.Discard, body); err != nil {
			return err
		}
		if failed != nil {
			if err := writeFrames(out, []byte(p), reason(failed)); err != nil {
				return err
			}
		}
	}
	return cmp.Or(in.err, writeFrames(out, nil))
}

// Step turns what is at a path from one entry into another.
type Step struct {
	Path     string
	From, To Entry
}

func (s Step) take(root *os.Root, body io.Reader) error {
	dir, name := path.Split(s.Path)
	if err := makeParents(root, dir); err != nil {
		return err
	}
	parent, err := safefile.OpenDir(root, dir+".")
	if err != nil {
		return err
	}
	defer parent.Close()
	switch now, err := stat(int(parent.Fd()), name); {
	case err != nil:
		return err
	case now.Kind != s.From.Kind || now.Kind != Folder && now.Stamp != s.From.Stamp:
		return errors.New("something else is there now")
	}
	if info, err := parent.Stat(); err == nil && info.Mode()&0o200 == 0 && parent.Chmod(info.Mode()|0o200) == nil {
		defer func() { _ = parent.Chmod(info.Mode()) }() // It worked a moment ago.
	}
	mode := fs.FileMode(s.To.Mode)
	switch s.To.Kind {
	case File:
		return safefile.Write(root, s.Path, mode, body)
	case Symlink:
		return safefile.Replace(root, s.Path, func(temp string) error { return root.Symlink(s.To.Content, temp) })
	case Folder:
		if s.From.Kind == Absent {
			err = root.Mkdir(s.Path, mode)
		}
		return cmp.Or(err, root.Chmod(s.Path, mode))
	}
	if err := root.Remove(s.Path); !errors.Is(err, syscall.ENOTEMPTY) {
		return err
	}
	return nil // A folder that is not empty stays.
}

// makeParents sees that every step of dir, which ends in a slash, is a real folder.
func makeParents(root *os.Root, dir string) error {
	for i := range len(dir) {
		if dir[i] != '/' {
			continue
		}
		info, err := root.Lstat(dir[:i])
		if errors.Is(err, fs.ErrNotExist) {
			err = root.Mkdir(dir[:i], 0o755)
		} else if err == nil && !info.IsDir() {
			err = syscall.ENOTDIR
		}
		if err != nil {
			return err
		}
	}
	return nil
}
