package archive_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/squadplane/squad/sandbox/archive"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder returns a new root, filled by a shell script.
func folder(t *testing.T, script string) *os.Root {
	t.Helper()
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	t.Cleanup(func() {
		sh(t, root, "chmod -R u+w .")
		root.Close()
	})
	sh(t, root, script)
	return root
}

func sh(t *testing.T, root *os.Root, script string) []byte {
	t.Helper()
	cmd := exec.Command("sh", "-ec", "umask 022; "+script)
	cmd.Dir = root.Name()
	out, err := cmd.Output()
	must(t, err)
	return out
}

func tree(t *testing.T, root *os.Root) map[string]string {
	all := map[string]string{}
	must(t, fs.WalkDir(root.FS(), ".", func(name string, d fs.DirEntry, _ error) error {
		info, err := d.Info()
		content, notSymlink := root.Readlink(name)
		if notSymlink != nil && d.Type().IsRegular() {
			data, _ := root.ReadFile(name)
			content = string(data)
		}
		all[name] = fmt.Sprint(info.Mode(), " ", content)
		return err
	}))
	return all
}

const sample = `mkdir -p src/empty src/sealed there/src; echo a > src/run; chmod 750 src/run; echo b > 'src/sealed/é b'; chmod 555 src/sealed
ln -s run src/near; ln -s /usr/bin/python3 src/far; echo old > there/src/run; chmod 750 there/src/run; echo kept > there/src/kept; `

func TestCopiesAsCpDoes(t *testing.T) {
	for _, c := range [][2]string{
		{"src", "new"}, {"src", "new/"}, {"src", "there"}, {"src/run", "there"}, {"src/run", "new"}, {"src/run", "there/src/run"}, {"src/near", "there/"},
	} {
		root := folder(t, sample)
		var packed bytes.Buffer
		must(t, archive.Pack(&packed, root, c[0], filepath.Base(c[0])))
		must(t, archive.Unpack(&packed, root, c[1]))
		if d := cmp.Diff(tree(t, folder(t, sample+"cp -R "+c[0]+" "+c[1])), tree(t, root)); d != "" {
			t.Errorf("%v (-cp +got):\n%s", c, d)
		}
	}
}

func TestTakesWhatTarMakes(t *testing.T) {
	from, to := folder(t, sample+"ln src/run src/twin; rm -r there"), folder(t, "")
	must(t, archive.Unpack(bytes.NewReader(sh(t, from, "tar cf - ./src")), to, "."))
	if d := cmp.Diff(tree(t, from), tree(t, to)); d != "" {
		t.Error(d)
	}
}

func TestDestinationsThatDoNotFit(t *testing.T) {
	root := folder(t, sample+"mkfifo pipe src/pipe")
	before := tree(t, root)
	for _, c := range [][2]string{{"src", "src/run"}, {"src", "pipe"}, {"src", "no/where"}, {"src/run", "none/"}, {"src/run", "../x"}} {
		var packed bytes.Buffer
		must(t, archive.Pack(&packed, root, c[0], filepath.Base(c[0])))
		if err := archive.Unpack(&packed, root, c[1]); err == nil || !cmp.Equal(before, tree(t, root)) {
			t.Errorf("%v: %v", c, err)
		}
	}
}

func build(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range headers {
		must(t, w.WriteHeader(&h))
	}
	must(t, w.Close())
	return &b
}

func TestHostileArchivesChangeNothingElse(t *testing.T) {
	top := tar.Header{Name: "top/", Typeflag: tar.TypeDir, Mode: 0o755}
	entry := func(kind byte, name, target string) tar.Header {
		return tar.Header{Name: name, Typeflag: kind, Linkname: target}
	}
	for name, headers := range map[string][]tar.Header{
		"empty":                   {},
		"parent":                  {{Name: "../x"}},
		"parent within":           {top, {Name: "top/../mine/x"}},
		"absolute":                {{Name: "/x"}},
		"unnamed":                 {{Name: "./", Typeflag: tar.TypeDir}, {Name: "./mine/x"}},
		"second item":             {top, {Name: "mine/x"}},
		"device":                  {top, {Name: "top/null", Typeflag: tar.TypeChar}},
		"pipe":                    {top, {Name: "top/pipe", Typeflag: tar.TypeFifo}},
		"through a symlink":       {top, entry(tar.TypeSymlink, "top/l", "../mine"), {Name: "top/l/x"}},
		"through the top symlink": {entry(tar.TypeSymlink, "top", "mine"), {Name: "top/x"}},
		"folder on a symlink":     {top, entry(tar.TypeSymlink, "top/l", "../mine"), {Name: "top/l/", Typeflag: tar.TypeDir}},
		"hard link out":           {top, entry(tar.TypeLink, "top/l", "mine/file")},
		"hard link via a symlink": {top, entry(tar.TypeSymlink, "top/l", "../mine"), entry(tar.TypeLink, "top/h", "top/l/file")},
	} {
		root := folder(t, "mkdir mine; echo mine > mine/file")
		before := tree(t, root)
		if archive.Unpack(build(t, headers...), root, ".") == nil {
			t.Errorf("%s was accepted", name)
		}
		must(t, root.RemoveAll("top"))
		if d := cmp.Diff(before, tree(t, root)); d != "" {
			t.Errorf("%s:\n%s", name, d)
		}
	}

	root := folder(t, "echo mine > file")
	must(t, archive.Unpack(build(t, top, entry(tar.TypeSymlink, "top/l", "../file"), tar.Header{Name: "top/l", Mode: 0o6777}), root, "."))
	if got := tree(t, root); got["file"] != "-rw-r--r-- mine\n" || got["top/l"] != "-rwxrwxr-x " {
		t.Errorf("a setuid file over a link gave %q", got)
	}
}

func TestACutArchiveIsAnError(t *testing.T) {
	var packed bytes.Buffer
	must(t, archive.Pack(&packed, folder(t, "mkdir src; seq 300 > src/a"), "src", "src"))
	to := folder(t, "mkdir src; echo old > src/a")
	for n := 0; n < packed.Len(); n += 256 {
		err := archive.Unpack(bytes.NewReader(packed.Bytes()[:n]), to, ".")
		got := tree(t, to)
		if whole := strings.HasSuffix(got["src/a"], "old\n") || strings.HasSuffix(got["src/a"], "\n300\n"); !errors.Is(err, archive.ErrInvalid) || !whole || len(got) != 3 {
			t.Fatalf("cut at %d: %v, leaving %q", n, err, got)
		}
	}
}
