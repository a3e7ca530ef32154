package localdir

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("bash", "-ec", `git() { command git -c user.name=me -c user.email=me@example.com "$@"; }; `+script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func made(t *testing.T, script string) string {
	t.Helper()
	dir := must(Resolve(t.TempDir()))
	sh(t, dir, script)
	return dir
}

func file(data string) *Version      { return &Version{Data: []byte(data)} }
func symlink(target string) *Version { return &Version{Symlink: true, Data: []byte(target)} }

func TestGatherSeesAFolderAsGitDoes(t *testing.T) {
	for _, c := range []struct{ name, script, dir, files, histories string }{
		{"no repository", `printf '\xef\xbb\xbf.env\r\nbuild/ \r\n' > .gitignore; mkdir build; touch .env build/x a; mkfifo pipe; ln -s /nowhere l`, ".", ".gitignore a l", ""},
		{"no commit yet", `git init -q; echo .env > .git/info/exclude; touch .env a`, ".", "a", "."},
		{"part of a repository", `git init -q; echo .env > .gitignore; mkdir app; touch app/{.env,a} b`, "app", "a", ""},
		{"ignored as a whole", `git init -q; echo '*' > .gitignore; mkdir app; touch app/a`, "app", "a", ""},
		{"nested", `git init -q; git init -q lib; echo .env > lib/.gitignore; touch lib/{.env,a}`, ".", "lib/.gitignore lib/a", ". lib"},
		{"a linked work tree", `git init -q r; cd r; touch a; git add a; git commit -qm a; git worktree add -q --detach ../w`, "w", "a", "."},
		{"a stale index", `git init -q; mkdir d s; touch d/key s/key gone; git add d gone; echo s > .gitignore; rm -r d gone; ln -s s d`, ".", ".gitignore d", "."},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			got := must(Gather(t.Context(), filepath.Join(made(t, c.script), c.dir)))
			defer got.Close()
			var histories []string
			for dir := range got.histories {
				histories = append(histories, dir)
			}
			slices.Sort(histories)
			if strings.Join(got.Files, " ") != c.files || strings.Join(histories, " ") != c.histories {
				t.Errorf("files %q, histories %q", got.Files, histories)
			}
		})
	}
}

func TestAPullStaysOutOfGitAndInTheFolder(t *testing.T) {
	dir := made(t, `mkdir outside project; cd project; git init -q --template=; ln -s ../outside out; mkdir src .git/hooks; ln -s src inside; ln -s .git meta
		ln -s ../../scripts/check .git/hooks/pre-commit; git config include.path ../team.config
		git init -q lib; git -C lib config core.hooksPath .husky/_`)
	const list = `find . -printf '%p %s\n' | sort`
	before := sh(t, dir, list)
	target := must(Open(t.Context(), dir+"/project", "scout", false))
	defer target.Close()
	changes := []Change{{Path: "bare/HEAD", Now: file("ref: refs/heads/main\n")}, {Path: "scripts", Now: symlink("src")}}
	for _, p := range []string{
		"", ".", "../outside/x", dir + "/outside/x", "src/../../x", "out/x", "inside/x", "meta/config",
		".git/config", ".Git/hooks/x", "src/.GIT", ".g\u200cit/config", ".git. /config", "GIT~1/config", `a\.git\config`, ".git::$INDEX_ALLOCATION/x",
		"scripts/check", "Team.config", "lib/.husky/pre-commit",
	} {
		changes = append(changes, Change{Path: p, Now: file("x")})
	}
	for _, to := range []string{dir, "../..", "../../outside", "../out", "../out/x", "a/..", "../.GIT/config"} {
		changes = append(changes, Change{Path: "src/l", Now: symlink(to)})
	}
	for _, c := range changes {
		if outcome, _ := target.Apply(t.Context(), c); outcome != Skipped {
			t.Errorf("%q (%s) was %s", c.Path, c.Now.Data, outcome)
		}
	}
	if after := sh(t, dir, list); after != before {
		t.Errorf("the folder changed:\n%s", after)
	}
}

func TestLocalEditsAreKept(t *testing.T) {
	for _, c := range []struct {
		name, local string
		base, now   *Version
		outcome     Outcome
		check       string
	}{
		{"deleted there", "echo mine > f", file("old\n"), nil, Conflict, "grep mine f"},
		{"deleted here", "", file("old\n"), file("new\n"), Conflict, "test ! -e f; grep new f.from-scout"},
		{"binary", `printf 'mine\0' > f; echo taken > f.from-scout`, file("\x00"), file("new\x00"), Conflict, "grep mine f; grep taken f.from-scout; grep new f.from-scout-2"},
		{"a link here", "echo old > g; ln -s g f", file("old\n"), file("new\n"), Conflict, "test -L f; grep old g"},
		{"a folder here", "mkdir f; touch f/x", nil, file("new\n"), Conflict, "test -e f/x"},
		{"a private file", "echo old > f; chmod 600 f", file("old\n"), &Version{Executable: true, Data: []byte("new\n")}, Modified, "grep new f; stat -c %a f | grep 700"},
		{"CRLF", `printf 'A\r\nb\r\nc' > f`, file("a\r\nb\r\nc"), file("a\r\nb\r\nC"), Merged, `printf 'A\r\nb\r\nC' | cmp - f`},
		{"no last newline", "printf mine > f", file("old"), file("new"), Conflict, `printf '<<<<<<< yours\nmine\n=======\nnew\n>>>>>>> scout\n' | cmp - f`},
		{"the same edit", "echo new > f", file("old\n"), file("new\n"), Same, "grep new f"},
	} {
		dir := made(t, c.local)
		target := must(Open(t.Context(), dir, "scout", false))
		if outcome, note := target.Apply(t.Context(), Change{"f", c.base, c.now}); outcome != c.outcome {
			t.Errorf("%s: %s (%s)", c.name, outcome, note)
		}
		target.Close()
		sh(t, dir, c.check)
	}
}

func TestADryRunForeseesFilesAndFoldersChangingPlaces(t *testing.T) {
	dir := made(t, "mkdir -p d/e; echo x > d/e/x; echo x > f")
	changes := []Change{{"d/e/x", file("x\n"), nil}, {"f", file("x\n"), nil}, {"d", nil, file("y")}, {"f/y", nil, file("y")}}
	// The last round is a pull that was not marked as done.
	for round, want := range []string{"[deleted deleted added added]", "[deleted deleted added added]", "[same same same same]"} {
		target := must(Open(t.Context(), dir, "scout", round == 0))
		var got []Outcome
		for _, c := range changes {
			outcome, _ := target.Apply(t.Context(), c)
			got = append(got, outcome)
		}
		if target.Close(); fmt.Sprint(got) != want {
			t.Errorf("round %d: %v", round, got)
		}
	}
}

func TestMergesAgreeWithGit(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	version := func(name string, lines int, edits func(int) bool) string {
		var b strings.Builder
		for i := range lines {
			line := fmt.Sprintln("line", i)
			if edits(i) {
				own := fmt.Sprintln(name, i)
				line = []string{"", own, line + own}[random.IntN(3)]
			}
			b.WriteString(line)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(b.String()), 0o600); err != nil {
			t.Fatal(err)
		}
		return b.String()
	}
	for round := range 60 {
		lines, mine, other := 20, func(int) bool { return random.IntN(10) == 0 }, func(int) bool { return random.IntN(10) == 0 }
		if round == 0 {
			lines, mine, other = 6000, func(i int) bool { return i%10 == 0 }, func(i int) bool { return i%10 == 5 }
		}
		base, yours, theirs := version("base", lines, func(int) bool { return false }), version("yours", lines, mine), version("theirs", lines, other)
		got, clean := mergeText(base, yours, theirs, "scout")
		want, err := gitCommand(t.Context(), dir, "merge-file", "-p", "yours", "base", "theirs").Output()
		if clean != (err == nil) || clean && got != string(want) {
			t.Fatalf("round %d:\n%.999s\ngit has:\n%.999s", round, got, want)
		}
	}
}
