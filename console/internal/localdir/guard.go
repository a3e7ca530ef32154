package localdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

var (
	errNotFolder = errors.New("a link or a file stands in place of its folder here")
	errGit       = errors.New("git would take it for its own data, hooks or config")
	errLeaves    = errors.New("it is a link that may lead out of the folder")
)

// realFolder fails with errNotFolder if any part of dir is a file or a symlink. Parts that are missing or
// deleted are fine.
func realFolder(root *os.Root, dir string, gone map[string]bool) error {
	at := "."
	for step := range strings.SplitSeq(dir, "/") {
		at = path.Join(at, step)
		switch info, err := root.Lstat(at); {
		case errors.Is(err, fs.ErrNotExist) || gone[at]:
			return nil
		case err != nil:
			return err
		case !info.IsDir():
			return errNotFolder
		}
	}
	return nil
}

// fold normalises a name, so that names which some file system treats as the same compare equal.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFC.String(name))
}

// namesGit reports whether a step of p is .git on Linux, macOS or a Windows drive.
func namesGit(p string) bool {
	for step := range strings.FieldsFuncSeq(fold(p), func(r rune) bool { return r == '/' || r == '\\' }) {
		step, _, _ = strings.Cut(step, ":")
		if step = strings.TrimRight(step, ". "); step == ".git" || step == "git~1" {
			return true
		}
	}
	return false
}

// makesRepository reports whether a file would turn its folder into a bare repository, whose config
// any git command that is run there would obey.
func makesRepository(name string, v *Version) bool {
	return fold(path.Base(name)) == "head" && (v.Symlink || regexp.MustCompile(`^(ref:|[0-9a-fA-F]{40})`).Match(v.Data))
}

// permit returns the reason to refuse a change, or nil.
func (t *Target) permit(ctx context.Context, c Change) error {
	if !filepath.IsLocal(c.Path) || path.Clean(c.Path) != c.Path || c.Path == "." {
		return errors.New("it is not a path inside the folder")
	}
	if namesGit(c.Path) || c.Now != nil && makesRepository(c.Path, c.Now) {
		return errGit
	}
	if err := realFolder(t.root, path.Dir(c.Path), t.gone); err != nil {
		return err
	}
	for dir := path.Dir(c.Path); !t.surveyed[dir]; dir = path.Dir(dir) {
		if _, err := t.root.Lstat(dir + "/.git"); err == nil {
			if err := t.reserve(ctx, filepath.Join(t.root.Name(), dir)); err != nil {
				return err
			}
		}
		t.surveyed[dir] = true
	}
	full := fold(filepath.Join(t.root.Name(), c.Path)) + "/"
	for _, kept := range t.reserved {
		if strings.HasPrefix(full, kept) || strings.HasPrefix(kept, full) {
			return errGit
		}
	}
	if c.Now != nil && c.Now.Symlink {
		return t.permitSymlink(c.Path, string(c.Now.Data))
	}
	return nil
}

func (t *Target) permitSymlink(name, target string) error {
	// After a name, which may be a symlink, ".." can lead anywhere.
	down := target + "/"
	for strings.HasPrefix(down, "../") || strings.HasPrefix(down, "./") {
		_, down, _ = strings.Cut(down, "/")
	}
	to := path.Join(path.Dir(name), target)
	if strings.Contains(down, "/../") || path.IsAbs(target) || !filepath.IsLocal(to) {
		return errLeaves
	}
	if namesGit(to) {
		return errGit
	}
	// The target may pass through one of the operator's own symlinks.
	if _, err := t.root.Stat(to); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errLeaves
	}
	return nil
}

// reserve notes where the repository at dir keeps its data, hooks and config, which need not be in .git.
func (t *Target) reserve(ctx context.Context, dir string) error {
	out, err := git(ctx, dir, "rev-parse", "--git-dir", "--git-common-dir", "--git-path", "hooks")
	if err != nil {
		return err
	}
	paths := strings.Split(out, "\n")
	hooks := from(dir, paths[len(paths)-1])
	each, _ := os.ReadDir(hooks) // There may be none.
	for _, hook := range each {
		paths = append(paths, filepath.Join(hooks, hook.Name()))
	}
	if filepath.Base(hooks) == "_" {
		paths = append(paths, filepath.Dir(hooks)) // Husky's hooks run the scripts in the folder above.
	}
	if out, err = git(ctx, dir, "config", "--list", "--show-origin", "-z"); err != nil {
		return err
	}
	for list := fields(out); len(list) >= 2; list = list[2:] {
		file, inFile := strings.CutPrefix(list[0], "file:")
		if !inFile {
			continue
		}
		paths = append(paths, file)
		// An included file may not exist yet.
		if key, value, _ := strings.Cut(list[1], "\n"); strings.HasPrefix(key, "include") && strings.HasSuffix(key, ".path") {
			paths = append(paths, from(filepath.Dir(from(dir, file)), value))
		}
	}
	seen := map[string]bool{}
	for _, p := range paths {
		if p = from(dir, p); !seen[p] {
			seen[p] = true
			if err := t.reservePath(p, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// reservePath reserves a path and the targets of any symlinks in it, whether or not they exist.
func (t *Target) reservePath(p string, hops int) error {
	if hops > 40 {
		return fmt.Errorf("%s is a loop of links", p)
	}
	at, rest := "/", strings.TrimPrefix(p, "/")
	t.reserved = append(t.reserved, fold(p)+"/")
	for rest != "" {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		if target, err := os.Readlink(filepath.Join(at, step)); err == nil {
			return t.reservePath(filepath.Join(from(at, target), rest), hops+1)
		}
		at = filepath.Join(at, step)
	}
	return nil
}

// from makes a path absolute as git does.
func from(dir, p string) string {
	if rest, found := strings.CutPrefix(p, "~/"); found {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	if filepath.IsAbs(p) {
		return filepath.Clean(p)
	}
	return filepath.Join(dir, p)
}
