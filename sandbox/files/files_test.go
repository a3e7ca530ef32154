package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

// fixture is a served home, beside a folder that must stay out of reach.
type fixture struct {
	*Client
	t             testing.TB
	home, outside string
	serving       sync.WaitGroup
}

func newFixture(t testing.TB, tree map[string]string) *fixture {
	base := t.TempDir()
	f := &fixture{t: t, home: base + "/agent", outside: base + "/outside"}
	f.Client = New(func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		f.serving.Go(func() { Serve(context.Background(), far, f.home) })
		return near, nil
	})
	t.Cleanup(f.serving.Wait)
	must(t, os.MkdirAll(f.path(""), 0o755))
	f.put("../../outside/secret", "secret")
	for name, content := range tree {
		f.put(name, content)
	}
	return f
}

func (f *fixture) path(name string) string { return filepath.Join(f.home, workspace, name) }

func (f *fixture) put(name, content string) {
	must(f.t, os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
	must(f.t, os.WriteFile(f.path(name), []byte(content), 0o644))
}

func (f *fixture) symlink(name, target string) { must(f.t, os.Symlink(target, f.path(name))) }

func (f *fixture) get(name string) string {
	data, err := os.ReadFile(f.path(name))
	must(f.t, err)
	return string(data)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if d := cmp.Diff(want, got); d != "" {
		t.Errorf("(-want +got):\n%s", d)
	}
}

func refused(t testing.TB, err, is error, says string) {
	t.Helper()
	if !errors.Is(err, is) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want %v saying %q", err, is, says)
	}
}

// each tries every operation that follows its path.
func (f *fixture) each(ctx context.Context, p string) map[string]error {
	errs := map[string]error{}
	_, errs["read"] = f.Read(ctx, p, Range{Bytes: 100})
	_, errs["whole"] = f.ReadFile(ctx, p, 100)
	_, errs["edit"] = f.Edit(ctx, p, Edit{Old: "secret", New: "x"})
	_, errs["grep"] = f.Grep(ctx, p, Query{Pattern: "."})
	_, errs["replace"] = f.Replace(ctx, p, []byte("x"))
	errs["write"] = f.WriteFile(ctx, p, []byte("x"))
	return errs
}

func TestNothingLeavesTheHome(t *testing.T) {
	f := newFixture(t, nil)
	f.put("../../agent2/secret", "secret")
	f.symlink("abs", f.outside)
	f.symlink("rel", "../../outside")
	f.symlink("file", f.outside+"/secret")
	f.symlink("dangling", f.outside+"/new")
	for _, p := range []string{"abs/secret", "rel/secret", "file", "dangling", "../../outside/secret", "~/../agent2/secret", f.outside + "/secret", "abs/new/x"} {
		errs := f.each(t.Context(), p)
		_, errs["list"] = f.List(t.Context(), p)
		errs["upload"] = f.Upload(t.Context(), p, strings.NewReader(""))
		for op, err := range errs {
			if !errors.Is(err, ErrOutside) || !errors.Is(err, fs.ErrPermission) {
				t.Errorf("%s %s: %v", op, p, err)
			}
		}
	}
	refused(t, f.RemoveAll(t.Context(), "abs/secret"), ErrOutside, "outside the home")
	refused(t, f.Download(t.Context(), "abs/", &bytes.Buffer{}), ErrOutside, "through a link")
	found, err := f.ReadGlob(t.Context(), []string{"workspace/*", "workspace/*/*", "../outside/*"}, 100)
	must(t, err)
	same(t, found, nil)
	matches, err := f.Grep(t.Context(), "~", Query{Pattern: "secret"})
	must(t, err)
	same(t, matches.Found, nil)
	must(t, f.RemoveAll(t.Context(), "abs/"))
	left, _ := filepath.Glob(f.outside + "/*")
	same(t, left, []string{f.outside + "/secret"})
	same(t, f.get("file"), "secret")
}

func TestSymlinkSwappedDuringARead(t *testing.T) {
	f := newFixture(t, map[string]string{"real/secret": "public"})
	ctx, stop := context.WithCancel(t.Context())
	var swapping sync.WaitGroup
	defer swapping.Wait()
	defer stop()
	swapping.Go(func() {
		for ctx.Err() == nil {
			_ = os.Rename(f.path("real"), f.path("dir"))
			_ = os.Rename(f.path("dir"), f.path("real"))
			_ = os.Symlink(f.outside, f.path("dir"))
			_ = os.Remove(f.path("dir"))
		}
	})
	for range 300 {
		if data, _ := f.ReadFile(ctx, "dir/secret", 100); string(data) == "secret" {
			t.Fatal("read a file outside the home")
		}
	}
}

func TestSymlinksInsideTheHomeWork(t *testing.T) {
	f := newFixture(t, map[string]string{"../notes/a": "one"})
	f.symlink("abs", f.home+"/notes")
	f.symlink("rel", "../notes/a")
	f.symlink("round", "../../agent/notes/a")
	f.symlink("ahead", f.home+"/notes/later")
	f.symlink("loop", "loop")
	for _, p := range []string{"abs/a", "rel", "round", "~/notes/a", f.home + "/notes/a", "abs/../notes/a"} {
		data, err := f.ReadFile(t.Context(), p, 100)
		must(t, err)
		same(t, string(data), "one")
	}
	must(t, f.WriteFile(t.Context(), "rel", []byte("two")))
	must(t, f.WriteFile(t.Context(), "ahead", []byte("three")))
	same(t, f.get("../notes/a")+f.get("../notes/later"), "twothree")
	_, err := f.ReadFile(t.Context(), "loop", 100)
	refused(t, err, fs.ErrInvalid, "loop: too many levels")
}

func TestPipesAreNeverWaitedOn(t *testing.T) {
	f := newFixture(t, nil)
	must(t, syscall.Mkfifo(f.path("pipe"), 0o644))
	must(t, syscall.Mkfifo(f.path(".gitignore"), 0o644))
	for _, p := range []string{"pipe", "pipe/x"} {
		errs := f.each(t.Context(), p)
		errs["download"] = f.Download(t.Context(), p, &bytes.Buffer{})
		for _, err := range errs {
			refused(t, err, fs.ErrInvalid, "pipe")
		}
	}
	_, err := f.Grep(t.Context(), ".", Query{Pattern: "x"})
	must(t, err)
	_, err = f.ReadGlob(t.Context(), []string{"workspace/*", "workspace/*/*"}, 10)
	must(t, err)
	must(t, f.Download(t.Context(), ".", &bytes.Buffer{}))
}

func TestPagesAddUpToTheFile(t *testing.T) {
	for _, content := range []string{"", "\n", "a", "a\r\nb\n\nc", strings.Repeat("line\n", 40), "a\n" + strings.Repeat("é世", 60) + "\nb\n", strings.Repeat("x", 32) + "\n"} {
		f := newFixture(t, map[string]string{"f": content})
		for _, lines := range []int{0, 2} {
			got := ""
			for at := (Position{1, 1}); at.Line > 0; {
				page, err := f.Read(t.Context(), "f", Range{From: at, Lines: lines, Bytes: 32})
				must(t, err)
				if len(page.Data) > 32 || !utf8.Valid(page.Data) || lines > 0 && bytes.Count(page.Data, []byte("\n")) > lines {
					t.Fatalf("page at %v: %q", at, page.Data)
				}
				if at.Column == 1 {
					same(t, page.Lines, len(strings.SplitAfter(strings.TrimSuffix(content, "\n"), "\n"))*min(len(content), 1))
				}
				got, at = got+string(page.Data), page.Next
			}
			same(t, got, content)
		}
	}
}

func TestReadRefusals(t *testing.T) {
	f := newFixture(t, map[string]string{"dir/f": "12345"})
	_, err := f.ReadFile(t.Context(), "dir/f", 4)
	refused(t, err, ErrTooLarge, "5 bytes")
	_, err = f.ReadFile(t.Context(), "dir/g", 4)
	refused(t, err, fs.ErrNotExist, "dir/g: no such file")
	_, err = f.Read(t.Context(), "dir", Range{})
	refused(t, err, fs.ErrInvalid, "dir: is a directory")
	_, err = f.Read(t.Context(), "dir/f", Range{From: Position{1, 9}})
	refused(t, err, fs.ErrInvalid, "ends before column 9")
}

func TestWrite(t *testing.T) {
	f := newFixture(t, nil)
	change, err := f.Replace(t.Context(), "a/b/run", []byte("one"))
	must(t, err)
	same(t, change, Change{After: []byte("one"), Created: true})
	must(t, os.Chmod(f.path("a/b/run"), 0o750))
	change, err = f.Replace(t.Context(), "a/b/run", []byte("two"))
	must(t, err)
	same(t, change, Change{Before: []byte("one"), After: []byte("two")})
	large := strings.Repeat("x", 2<<20)
	change, err = f.Replace(t.Context(), "a/b/run", []byte(large))
	must(t, err)
	same(t, change, Change{Large: true})
	listing, err := f.List(t.Context(), "a/b")
	must(t, err)
	same(t, listing, Listing{Entries: []Entry{{Name: "run", Mode: 0o750, Size: 2 << 20}}, Total: 1})

	must(t, os.Chmod(f.path("a/b/run"), 0o444))
	refused(t, f.WriteFile(t.Context(), "a/b/run", []byte(large)), fs.ErrPermission, "read-only")
	refused(t, f.WriteFile(t.Context(), "a", nil), fs.ErrInvalid, "is a directory")
	for _, p := range []string{"", ".", "~", "~/", "a/..", "~/workspace"} {
		refused(t, f.RemoveAll(t.Context(), p), fs.ErrInvalid, "cannot be removed")
	}
	must(t, f.RemoveAll(t.Context(), "a"))
	must(t, f.RemoveAll(t.Context(), "a/b"))
	_, err = f.List(t.Context(), "a")
	refused(t, err, fs.ErrNotExist, "a: no such")
}

func TestEdit(t *testing.T) {
	for _, c := range []struct {
		file       string
		edit       Edit
		want, says string
	}{
		{"a\nb\nc\n", Edit{"b", "x\ny", false}, "a\nx\ny\nc\n", ""},
		{"a b a", Edit{"a", "", true}, " b ", ""},
		{"a\r\nb\r\nc\r\n", Edit{"a\nb", "x\ny\nz", false}, "x\r\ny\r\nz\r\nc\r\n", ""},
		{"a\r\nb\r\nc", Edit{"c", "c\nd", false}, "a\r\nb\r\nc\r\nd", ""},
		{"a\r\nb\r\n", Edit{"\nb\n", "\n", false}, "a\r\n", ""},
		{"a\r\nb\r\n", Edit{"a\r\nb", "x\ny", false}, "x\r\ny\r\n", ""},
		{"a\r\nb\r\n", Edit{"a\r", "x\r", false}, "x\r\nb\r\n", ""},
		{"a\r\nb\r\n", Edit{"\r\n", "\n", true}, "a\nb\n", ""},
		{"a\nb\n", Edit{"a\r\nb", "x\r\ny", false}, "x\ny\n", ""},
		{"k\r\nk\n", Edit{"k", "1\n2", true}, "1\r\n2\r\n1\n2\n", ""},
		{"\xef\xbb\xbfcaf\xe9 a", Edit{" a", " b", false}, "\xef\xbb\xbfcaf\xe9 b", ""},
		{"a\nb\na\n", Edit{"a", "x", false}, "", "2 times, first on line 1 and last on line 3"},
		{"aaa", Edit{"aa", "x", false}, "", "2 times"},
		{"f {\n\treturn 1\n}", Edit{"    return 1", "x", false}, "", "line 2 has it with other spacing"},
		{"a", Edit{"b", "x", false}, "", "not found"},
		{"a", Edit{"", "x", true}, "", "empty"},
		{"a", Edit{"a", "a", false}, "", "the same"},
		{"\xff\xfea\x00b\x00", Edit{"ab", "x", false}, "", "UTF-16"},
	} {
		f := newFixture(t, map[string]string{"f": c.file})
		change, err := f.Edit(t.Context(), "f", c.edit)
		if c.says != "" {
			refused(t, err, fs.ErrInvalid, c.says)
			same(t, f.get("f"), c.file)
			continue
		}
		must(t, err)
		same(t, []string{f.get("f"), string(change.After), string(change.Before)}, []string{c.want, c.want, c.file})
	}
	f := newFixture(t, map[string]string{"f": strings.Repeat("a", 1000)})
	_, err := f.Edit(t.Context(), "f", Edit{"a", strings.Repeat("b", 100_000), true})
	refused(t, err, ErrTooLarge, "grow past")
}

func TestReadGlob(t *testing.T) {
	f := newFixture(t, map[string]string{"../.self/soul.md": "kind", "../.self/skills/a/SKILL.md": "too long", "../.self/skills/stray": "", "b/SKILL.md": "b"})
	f.symlink("../.self/skills/b", f.path("b"))
	found, err := f.ReadGlob(t.Context(), []string{"~/.self/soul.md", ".self/*.md", ".self/skills/*/SKILL.md", "none/*"}, 4)
	must(t, err)
	same(t, found, []File{{".self/soul.md", []byte("kind"), false}, {".self/skills/a/SKILL.md", []byte("too "), true}, {".self/skills/b/SKILL.md", []byte("b"), false}})
}

func TestComplete(t *testing.T) {
	f := newFixture(t, map[string]string{"src/a b": "", "sum": "", ".secret": "", "s\xff": ""})
	f.symlink("short", f.path("src"))
	for in, want := range map[[2]string][]string{
		{"", ""}: {"short/", "src/", "sum"}, {"", "."}: {".secret"}, {"", "src/"}: {"src/a b"},
		{f.path("src"), "../su"}: {"../sum"}, {"src", "~/w"}: {"~/workspace/"}, {"", "~"}: {"~/"},
		{"", f.outside + "/"}: nil, {"", "$(touch x)"}: nil,
	} {
		got, err := f.Complete(t.Context(), in[0], in[1])
		must(t, err)
		same(t, got, want)
	}
}

func TestListIsBounded(t *testing.T) {
	f := newFixture(t, nil)
	for i := range maxEntries + 5 {
		f.put(fmt.Sprint(i), "")
	}
	listing, err := f.List(t.Context(), "")
	must(t, err)
	same(t, []int{len(listing.Entries), listing.Total}, []int{maxEntries, maxEntries + 5})
}
