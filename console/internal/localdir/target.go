package localdir

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/squadplane/squad/proto/show"
	"github.com/squadplane/squad/sandbox/files/safefile"
)

// MaxFile is the size of the largest file that is pulled.
const MaxFile = 32 << 20

// Version is one state of a file or a symlink. Nil is no file.
type Version struct {
	Symlink, Executable bool
	// Data is a symlink's target.
	Data []byte

	// These are set only for a local version. opaque says that it is not a file or symlink that can be read whole.
	mode   fs.FileMode
	opaque bool
}

// Bytes returns the data, which is nil only for no file.
func (v *Version) Bytes() []byte {
	switch {
	case v == nil:
		return nil
	case v.Data == nil:
		return []byte{}
	}
	return v.Data
}

func (v *Version) isFile() bool { return v != nil && !v.Symlink && !v.opaque }

// alike compares all but the mode.
func alike(a, b *Version) bool {
	if a == nil || b == nil {
		return a == b
	}
	return !a.opaque && !b.opaque && a.Symlink == b.Symlink && bytes.Equal(a.Data, b.Data)
}

// Change is what an agent did to a path.
type Change struct {
	Path      string
	Base, Now *Version
}

// Outcome is what became of a change.
type Outcome string

// The outcomes. Only a Skipped change needs to be pulled again.
const (
	Added    Outcome = "added"
	Modified Outcome = "modified"
	Deleted  Outcome = "deleted"
	Merged   Outcome = "merged"
	Same     Outcome = "same"
	Conflict Outcome = "conflict"
	Skipped  Outcome = "skipped"
)

// Target is the local folder that an agent's changes go to.
type Target struct {
	root   *os.Root
	agent  string
	dryRun bool
	// reserved are git's own paths, folded and ending in a slash, for the folders that are surveyed.
	reserved []string
	surveyed map[string]bool
	// A dry run notes what it would have removed, and how many names that would leave in each folder.
	gone map[string]bool
	left map[string]int
}

// Open takes a folder from Resolve. In a dry run, nothing is written.
func Open(ctx context.Context, dir, agent string, dryRun bool) (*Target, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	t := &Target{root: root, agent: agent, dryRun: dryRun, surveyed: map[string]bool{".": true}, gone: map[string]bool{}, left: map[string]int{}}
	repository, err := repositoryOf(ctx, dir)
	if repository != "" {
		err = t.reserve(ctx, repository)
	}
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return t, nil
}

// Close lets go of the folder.
func (t *Target) Close() error { return t.root.Close() }

// Apply merges one change. The note says what is left to do after a conflict, or why it was skipped.
func (t *Target) Apply(ctx context.Context, c Change) (_ Outcome, note string) {
	refusal := t.permit(ctx, c)
	local, err := t.read(c.Path)
	var outcome Outcome
	switch {
	case refusal != nil && err == nil && alike(local, c.Now):
		return Same, "" // The operator has made the change by hand.
	case refusal != nil:
		err = refusal
	case err == nil:
		outcome, note, err = t.merge(c, local)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err != nil {
		return Skipped, err.Error()
	}
	return outcome, note
}

func (t *Target) merge(c Change, local *Version) (_ Outcome, note string, _ error) {
	switch {
	case c.Base.isFile() && c.Now.isFile() && local.isFile():
		return t.mergeFile(c, local)
	case alike(local, c.Now) || c.Now == nil && local.mode.IsDir():
		return Same, "", nil
	case c.Now == nil && alike(local, c.Base):
		return Deleted, "", t.remove(c.Path)
	case c.Now == nil:
		return Conflict, t.agent + " deleted it and you changed it; yours is kept", nil
	case local == nil && c.Base == nil:
		return Added, "", t.write(c.Path, c.Now)
	case alike(local, c.Base):
		return Modified, "", t.write(c.Path, c.Now)
	}
	return t.setBeside(c)
}

func (t *Target) mergeFile(c Change, local *Version) (outcome Outcome, note string, _ error) {
	next := *local
	if c.Now.Executable != c.Base.Executable {
		if next.mode &^= 0o111; c.Now.Executable {
			next.mode |= next.mode & 0o444 >> 2
		}
	}
	switch {
	case alike(local, c.Base):
		outcome, next.Data = Modified, c.Now.Data
	case alike(local, c.Now) || alike(c.Base, c.Now):
		outcome = Modified
	case !mergeable(c.Base.Data) || !mergeable(local.Data) || !mergeable(c.Now.Data):
		return t.setBeside(c)
	default:
		merged, clean := mergeText(string(c.Base.Data), string(local.Data), string(c.Now.Data), t.agent)
		if outcome, next.Data = Merged, []byte(merged); !clean {
			outcome, note = Conflict, "both versions are in it, between <<<<<<< and >>>>>>>"
		}
	}
	if next.mode == local.mode && alike(&next, local) {
		return Same, "", nil
	}
	return outcome, note, t.write(c.Path, &next)
}

func mergeable(data []byte) bool { return len(data) <= show.MaxDiffed && !show.Binary(data) }

// setBeside leaves the local path alone, and gives the agent's version a free name next to it.
func (t *Target) setBeside(c Change) (_ Outcome, note string, _ error) {
	name := c.Path + ".from-" + t.agent
	for n := 2; ; n++ {
		there, err := t.read(name)
		if err != nil {
			return Skipped, "", err
		}
		if there == nil || alike(there, c.Now) {
			return Conflict, "yours is left as it is; " + t.agent + "'s is " + show.Path(path.Base(name)), t.write(name, c.Now)
		}
		name = fmt.Sprintf("%s.from-%s-%d", c.Path, t.agent, n)
	}
}

func (t *Target) read(name string) (*Version, error) {
	info, err := t.root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || t.gone[name]:
		return nil, nil
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := t.root.Readlink(name)
		return &Version{Symlink: true, Data: []byte(target)}, err
	case !info.Mode().IsRegular() || info.Size() > MaxFile:
		return &Version{opaque: true, mode: info.Mode()}, nil
	}
	f, _, err := safefile.Open(t.root, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(f)
	return &Version{Data: data, mode: info.Mode().Perm()}, err
}

func (t *Target) write(name string, v *Version) error {
	if t.dryRun {
		return nil
	}
	if err := t.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	if v.mode != 0 {
		return safefile.Write(t.root, name, v.mode, bytes.NewReader(v.Data))
	}
	// The umask decides the rest of a new file's mode.
	return safefile.Replace(t.root, name, func(temp string) error {
		switch {
		case v.Symlink:
			return t.root.Symlink(string(v.Data), temp)
		case v.Executable:
			return t.root.WriteFile(temp, v.Data, 0o777)
		}
		return t.root.WriteFile(temp, v.Data, 0o666)
	})
}

// remove also takes the folders that it leaves empty.
func (t *Target) remove(name string) error {
	if t.dryRun {
		return t.imagineGone(name)
	}
	if err := t.root.Remove(name); err != nil {
		return err
	}
	for dir := path.Dir(name); dir != "." && t.root.Remove(dir) == nil; {
		dir = path.Dir(dir)
	}
	return nil
}

func (t *Target) imagineGone(name string) error {
	dir := path.Dir(name)
	if t.gone[name] = true; t.left[dir] == 0 {
		names, err := safefile.Names(t.root, dir)
		if err != nil {
			return err
		}
		t.left[dir] = len(names)
	}
	if t.left[dir]--; t.left[dir] > 0 || dir == "." {
		return nil
	}
	return t.imagineGone(dir)
}
