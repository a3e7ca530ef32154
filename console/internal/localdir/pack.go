package localdir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/squadplane/squad/sandbox/archive"
)

const (
	// maxFiles leaves room in a workspace for the folders above them and for the agent's work.
	maxFiles = 150_000
	maxBytes = 10 << 30
	top      = "workspace"
)

// Copy is what of a folder goes to an agent.
type Copy struct {
	// Dir is absolute, and has no symlinks in it.
	Dir string
	// Files are paths from Dir, and Bytes is their size with that of the history.
	Files []string
	Bytes int64
	// Within is the repository that Dir is only a part of, whose history stays behind.
	Within string

	root *os.Root
	// histories maps each folder that is a repository to a .git made for the agent.
	histories map[string]string
	scratch   string
}

// Resolve returns the real path of a folder that a person named.
func Resolve(dir string) (string, error) {
	full, err := filepath.Abs(dir)
	if err == nil {
		// With the dot, a file is an error.
		full, err = filepath.EvalSymlinks(full + "/.")
	}
	if err != nil {
		return "", fmt.Errorf("%s is not a folder that can be read here", dir)
	}
	return full, nil
}

// Gather lists a folder as git sees it, and copies its history. Close the result.
func Gather(ctx context.Context, dir string) (_ *Copy, err error) {
	c := &Copy{Dir: dir, histories: map[string]string{}}
	if c.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	if c.scratch, err = os.MkdirTemp("", "squad-from-"); err == nil {
		err = c.gather(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close removes the copies of the history.
func (c *Copy) Close() {
	c.root.Close()
	_ = os.RemoveAll(c.scratch) // It is a temporary folder.
}

func (c *Copy) gather(ctx context.Context) error {
	repository, err := repositoryOf(ctx, c.Dir)
	if err != nil {
		return err
	}
	if _, err := c.root.Lstat(".git"); err == nil {
		return c.repository(ctx, ".")
	}
	// A repository that ignores the whole folder, such as one of dotfiles, has nothing to say about it.
	if repository != "" && gitCommand(ctx, c.Dir, "check-ignore", "--quiet", ".").Run() != nil {
		c.Within = repository
		return c.list(ctx, ".")
	}
	empty := filepath.Join(c.scratch, "empty")
	if _, err := git(ctx, c.scratch, "init", "--bare", "--template=", empty); err != nil {
		return err
	}
	return c.list(ctx, ".", "--git-dir="+empty, "--work-tree=.")
}

// list adds the files that git tracks in dir, or would offer to.
func (c *Copy) list(ctx context.Context, dir string, options ...string) error {
	out, err := git(ctx, filepath.Join(c.Dir, dir), append(options, "ls-files", "-z", "--cached", "--others", "--exclude-standard")...)
	if err != nil {
		return err
	}
	names := fields(out)
	slices.Sort(names)
	var parent string
	var symlinked bool
	for _, name := range slices.Compact(names) {
		name = path.Join(dir, name)
		// The index may still name files in a folder that has since become a symlink.
		if path.Dir(name) != parent {
			parent = path.Dir(name)
			symlinked = errors.Is(realFolder(c.root, parent, nil), errNotFolder)
		}
		if symlinked || name == dir {
			continue
		}
		if err := c.add(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (c *Copy) add(ctx context.Context, name string) error {
	info, err := c.root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return nil
	case err != nil:
		return err
	case info.IsDir():
		if _, err := c.root.Lstat(name + "/.git"); err == nil {
			return c.repository(ctx, name)
		}
	case info.Mode().IsRegular() || info.Mode()&fs.ModeSymlink != 0:
		c.Files, c.Bytes = append(c.Files, name), c.Bytes+info.Size()
	}
	return c.fits()
}

func (c *Copy) fits() error {
	if len(c.Files) > maxFiles || c.Bytes > maxBytes {
		return fmt.Errorf("%s has over %d files or %d GiB; name what the agent does not need in a .gitignore", c.Dir, maxFiles, maxBytes>>30)
	}
	return nil
}

// repository adds a repository's files, and clones its branches and tags. Its own .git is not copied,
// because remotes may contain tokens, and stashes may contain ignored files.
func (c *Copy) repository(ctx context.Context, dir string) error {
	if err := c.list(ctx, dir); err != nil {
		return err
	}
	clone := filepath.Join(c.scratch, fmt.Sprint(len(c.histories)))
	c.histories[dir] = clone
	_, err := git(ctx, c.scratch, "-c", noHooks, "clone", "--quiet", "--bare", "--no-local", "--template=", "--origin=origin", filepath.Join(c.Dir, dir), clone)
	if err != nil {
		return err
	}
	// Git describes this machine's file system in the config that it writes.
	steps := [][]string{{"config", "--remove-section", "remote.origin"}, {"config", "core.ignoreCase", "false"}, {"config", "core.bare", "false"}}
	if gitCommand(ctx, clone, "--git-dir=.", "rev-parse", "--verify", "HEAD").Run() == nil {
		steps = append(steps, []string{"read-tree", "HEAD"})
	}
	for _, step := range steps {
		if _, err := git(ctx, clone, append([]string{"-c", noHooks, "--git-dir=."}, step...)...); err != nil {
			return err
		}
	}
	err = filepath.Walk(clone, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			c.Bytes += info.Size()
		}
		return err
	})
	return errors.Join(err, c.fits())
}

// Pack writes the archive that FolderService takes.
func (c *Copy) Pack(w io.Writer) error {
	out := archive.NewPacker(w)
	if err := out.Folder(top); err != nil {
		return err
	}
	scratch, err := os.OpenRoot(c.scratch)
	if err != nil {
		return err
	}
	defer scratch.Close()
	for dir, clone := range c.histories {
		if err := out.Add(scratch, filepath.Base(clone), path.Join(top, dir, ".git")); err != nil {
			return err
		}
	}
	for _, name := range c.Files {
		if err := out.Add(c.root, name, top+"/"+name); err != nil {
			return err
		}
	}
	return out.Close()
}

// Secrets returns the files to be copied whose names suggest that they are secret.
func (c *Copy) Secrets() []string {
	return slices.DeleteFunc(slices.Clone(c.Files), func(name string) bool {
		rest, isEnv := strings.CutPrefix(path.Base(name), ".env")
		return !isEnv || !slices.Contains([]string{"", ".local", ".production"}, rest)
	})
}
