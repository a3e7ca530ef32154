package tree

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/squadplane/squad/sandbox/files/ignore"
	"github.com/squadplane/squad/sandbox/files/safefile"
)

type digest [digestSize]byte

type scanner struct {
	ctx   context.Context
	root  *os.Root
	out   io.Writer
	all   bool
	known map[digest]bool
	// pinned paths, which include the folders above them, are listed even if they are ignored.
	pinned  map[string]bool
	started int64
	count   int
	// The buffers serve every folder in turn.
	dirents, listing []byte
	names            []string
}

// place is a folder to list, with what it inherits.
type place struct {
	path  string
	self  Entry
	rules ignore.Rules
	// ignored says that it is listed only for what is pinned in it.
	ignored bool
}

func serveScan(ctx context.Context, root *os.Root, all bool, in *reader, out io.Writer) error {
	s := &scanner{
		ctx: ctx, root: root, out: out, all: all, known: map[digest]bool{}, pinned: map[string]bool{},
		started: time.Now().UnixNano(), dirents: make([]byte, 16<<10),
	}
	for known := in.frame((MaxEntries + 1) * digestSize); len(known) >= digestSize; known = known[digestSize:] {
		s.known[digest(known)] = true
	}
	for p := in.text(); p != ""; p = in.text() {
		for ; p != "." && !s.pinned[p]; p = path.Dir(p) {
			s.pinned[p] = true
		}
	}
	if in.err != nil {
		return in.err
	}
	if err := s.folder(unix.AT_FDCWD, root.Name(), place{path: "."}); err != nil {
		return err
	}
	return writeFrames(out, nil)
}

// folder sends the listing of name in the open folder parent, and then those below it.
func (s *scanner) folder(parent int, name string, at place) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	// Git never changes a loose object, so the folder's own times reveal any change in it.
	var sum digest
	if _, below := InGit(at.path); len(below) == len("objects/00") && strings.HasPrefix(below, "objects/") && !s.racy(at.self) {
		if sum = digestOf(at.self.Append([]byte(at.path))); s.known[sum] {
			return writeFrames(s.out, []byte(at.path), sum[:], nil)
		}
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil // It went after its parent was listed.
	}
	if err != nil {
		return &fs.PathError{Op: "open", Path: at.path, Err: err}
	}
	defer unix.Close(fd)
	below, racy, err := s.list(fd, at)
	if err != nil {
		return err
	}
	if sum == (digest{}) || len(below) > 0 {
		sum = digestOf(append(s.listing, at.path...))
	}
	switch {
	case racy:
		err = writeFrames(s.out, []byte(at.path), nil, s.listing)
	case s.known[sum]:
		err = writeFrames(s.out, []byte(at.path), sum[:], nil)
	default:
		err = writeFrames(s.out, []byte(at.path), sum[:], s.listing)
	}
	for i := 0; i < len(below) && err == nil; i++ {
		err = s.folder(fd, below[i].self.Name, below[i])
	}
	return err
}

func digestOf(b []byte) digest {
	sum := sha256.Sum256(b)
	return digest(sum[:])
}

// list fills s.listing, and returns the folders to go into.
func (s *scanner) list(fd int, at place) (below []place, racy bool, _ error) {
	if err := s.readNames(fd, at.path); err != nil {
		return nil, false, err
	}
	git, _ := InGit(at.path)
	ruled := git == "" && !s.all
	if ruled && (slices.Contains(s.names, ".gitignore") || slices.Contains(s.names, ".git")) {
		if dir, err := safefile.OpenRoot(s.root, at.path); err == nil {
			at.rules = at.rules.Enter(dir, at.path)
			dir.Close()
		}
	}
	prefix := strings.TrimPrefix(at.path+"/", "./")
	tooDeep := strings.Count(prefix, "/") >= maxDepth || len(prefix) > maxPath-2*256
	s.listing = s.listing[:0]
	for _, name := range s.names {
		e, err := stat(fd, name)
		if err != nil {
			return nil, false, &fs.PathError{Op: "stat", Path: prefix + name, Err: err}
		}
		if e.Kind == Absent {
			continue
		}
		ignored := at.ignored || ruled && len(at.rules) > 0 && name != ".git" && at.rules.Ignore(prefix+name, e.Kind == Folder)
		switch {
		case ignored && !s.pinned[prefix+name]:
			e.Skip = Ignored
		case e.Kind != Folder:
			e.Racy = s.racy(e)
			racy = racy || e.Racy
		case tooDeep || unix.Faccessat(fd, name, unix.R_OK|unix.X_OK, 0) != nil:
			e.Skip = Unreadable
		default:
			below = append(below, place{prefix + name, e, at.rules, ignored})
		}
		s.listing = e.Append(s.listing)
	}
	return below, racy, nil
}

func (s *scanner) readNames(fd int, dir string) error {
	for s.names = s.names[:0]; ; {
		n, err := unix.ReadDirent(fd, s.dirents)
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return &fs.PathError{Op: "list", Path: dir, Err: err}
		}
		if n <= 0 {
			slices.Sort(s.names)
			s.names = slices.Compact(s.names) // A name that is replaced meanwhile can come twice.
			return nil
		}
		var added int
		_, added, s.names = unix.ParseDirent(s.dirents[:n], -1, s.names)
		if s.count += added; s.count > MaxEntries {
			return TooMany()
		}
	}
}

// TooMany is the error for a workspace with more than MaxEntries.
func TooMany() error {
	return fmt.Errorf("the workspace has more than %d files; name those that can be made again in a .gitignore", MaxEntries)
}

// racy allows for the kernel's tick, or for a file system that keeps only whole seconds.
func (s *scanner) racy(e Entry) bool {
	grain := 20 * time.Millisecond
	if e.Changed%int64(time.Second) == 0 {
		grain = 2 * time.Second
	}
	return e.Changed > s.started-int64(grain)
}

// stat describes name in the open folder dir.
func stat(dir int, name string) (Entry, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOENT) {
		return Entry{}, nil
	} else if err != nil {
		return Entry{}, err
	}
	e := Entry{Name: name, Mode: uint16(st.Mode & 0o777), Stamp: Stamp{st.Size, st.Mtim.Nano(), st.Ino}, Changed: st.Ctim.Nano()}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		e.Kind = File
	case unix.S_IFDIR:
		e.Kind = Folder
	case unix.S_IFLNK:
		target := make([]byte, maxPath)
		if n, err := unix.Readlinkat(dir, name, target); err == nil {
			e.Kind, e.Content = Symlink, string(target[:n])
		}
	}
	return e, nil
}
