package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
)

// ownFolder makes a repository, and returns it with a way to run a script in it.
func ownFolder(t *testing.T, script string) (dir string, sh func(string) string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "my project")
	planetest.Must(t, exec.Command("git", "init", "-qb", "main", dir).Run())
	sh = func(script string) string {
		t.Helper()
		cmd := exec.Command("bash", "-ec", script)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}
	sh("git config user.name me; git config user.email me@example.com\n" + script)
	return dir, sh
}

func TestFolderGoesOutAndComesBack(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey)
	dir, sh := ownFolder(t, `seq 9 > both; seq 3 > clash; echo x > gone; echo x > run; echo '.env
*.gen' > .gitignore; echo 1 > kept.gen; git add -f .; git commit -qm first; git tag v1
		echo hunter2 > .env; git stash -qa; git stash apply -q; echo draft > untracked
		git remote add origin https://me:hunter2@example.com/r.git; echo 'touch ../hook-ran' > .git/hooks/reference-transaction; chmod +x .git/hooks/*`)

	planetest.Contains(t, p.Refused("new", "scout", "--from", dir+"/both"), "is not a folder")
	planetest.Contains(t, p.Refused("new", "scout", "--from", p.State), "your keys")
	planetest.Contains(t, p.Refused("new", "scout", "--from", dir, "--model", "nonesuch"), "nonesuch")
	planetest.Contains(t, p.Try("new", "scout", "--from", dir).Stderr, "(files: 7)")
	planetest.Contains(t, p.Refused("new", "scout", "--from", dir), "already")
	inside := p.Sh("scout", "ls -A; git log --format='%s %D'; git status --short; cat .git/config; git cat-file --batch-all-objects --batch; find .git")
	planetest.Contains(t, inside, "first HEAD -> main, tag: v1\n?? untracked\n[core]", "kept.gen")
	planetest.Lacks(t, inside, "hunter2", "reference-transaction", dir)
	planetest.Contains(t, p.Squad("do", "/info"), "my project")
	planetest.Contains(t, p.Squad("pull"), "Nothing to pull")

	p.Squad("wake", `$ sed -i s/1/one/ both; sed -i s/2/theirs/ clash; rm gone; chmod +x run; echo 2 > kept.gen; echo x > new.gen; mkdir sub; echo new > sub/new`)
	planetest.Contains(t, string(p.LastRequest().Body), "squad pull")
	sh("sed -i s/9/nine/ both; sed -i s/2/mine/ clash")
	planetest.Contains(t, p.Squad("pull", "--dry-run"), "-1\n+one", "merged    both", "conflict  clash", "Nothing was written")
	sh("test -e gone; test ! -e sub")
	pulled := p.Try("pull")
	planetest.Contains(t, pulled.Stdout, "+theirs", "deleted   gone", "added     sub/new", "modified  run", "modified  kept.gen")
	planetest.Contains(t, pulled.Stderr, "1 of 6 files need you")
	planetest.Contains(t, sh("test -x run; test ! -e gone; test ! -e new.gen; cat both clash sub/new"),
		"one\n2\n3\n4\n5\n6\n7\n8\nnine\n", "1\n<<<<<<< yours\nmine\n=======\ntheirs\n>>>>>>> scout\n3\nnew\n")

	// What has been pulled is not offered again, and an undo is a change like any other.
	sh("seq 3 > clash")
	planetest.Contains(t, p.Squad("pull"), "Nothing to pull")
	p.Squad("do", "/undo")
	p.Squad("pull", "scout")
	planetest.Contains(t, sh("test ! -e sub; cat both gone kept.gen"), "1\n2\n3\n4\n5\n6\n7\n8\nnine\nx\n1\n")

	p.Sh("scout", "git switch -qc fix; echo fixed > fixed; git add fixed; git commit -qm 'Fix it'; git tag theirs")
	planetest.Contains(t, p.Squad("pull", "--branch", "fix"), "Fix it", "scout/fix")
	planetest.Contains(t, sh("test ! -e fixed; test ! -e ../hook-ran; git show scout/fix:fixed; git tag; git branch --show-current"), "fixed\nv1\nmain\n")
	planetest.Contains(t, p.Refused("pull", "--branch", "fax"), "has no branch fax")
	planetest.Contains(t, p.Refused("pull", "--branch", "fix:main"), "not a branch's name")
	p.Sh("scout", "git commit -q --amend -m Rewritten")
	planetest.Contains(t, p.Refused("pull", "--branch", "fix"), "is left as it is")
	p.Sh("scout", `git branch bad $(git commit-tree -m bad $(printf '100644 blob %s\t.GIT\n' $(git hash-object -w fixed) | git mktree))`)
	planetest.Contains(t, p.Refused("pull", "--branch", "bad"), "hasDotgit")

	// A workspace can't reach past the folder's files.
	before := sh(`mkdir ../outside; ln -s ../outside out; git config core.hooksPath hooks; cat .git/config`)
	p.Sh("scout", `git config core.fsmonitor changed; mkdir -p .GIT out hooks sub/.git; touch .GIT/config out/file hooks/pre-commit sub/.git/config
		ln -s ../outside up; ln -s both near; echo theirs > .env; sed -i /env/d .gitignore`)
	planetest.Contains(t, p.Try("pull").Stdout, "skipped   .GIT/config", "skipped   out/file", "skipped   hooks/pre-commit", "skipped   up", "added     near", "conflict  .env")
	planetest.Contains(t, sh("rmdir ../outside; test ! -e .GIT -a ! -e hooks -a ! -L up -a ! -e sub; cat .git/config .env .env.from-scout"), before+"hunter2\ntheirs\n")

	sh("mv \"$PWD\" ../moved")
	planetest.Contains(t, p.Refused("pull"), "--to DIR")
	planetest.Contains(t, p.Squad("pull", "--dry-run", "--to", filepath.Join(dir, "../moved")), "skipped   up")
	p.Squad("new", "plain")
	planetest.Contains(t, p.Refused("pull", "plain"), "not made from a folder")
}
