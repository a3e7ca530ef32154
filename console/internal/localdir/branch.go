package localdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// UploadPack is the command, for a sandbox's workspace, that FetchBranch talks to.
func UploadPack() []string { return []string{"git", "upload-pack", "."} }

// FetchBranch fetches an agent's branch into the repository at dir, as AGENT/BRANCH. serve runs UploadPack
// on the given streams. The agent is treated as an untrusted server: git checks every object, and only
// fast-forwards that one ref. No file is checked out and no hook runs. It returns the latest
// of the commits that HEAD lacks, one line each.
func FetchBranch(ctx context.Context, dir, agent, branch string, serve func(ctx context.Context, in io.Reader, out io.Writer) error) (commits string, _ error) {
	if _, err := os.Lstat(dir + "/.git"); err != nil {
		return "", fmt.Errorf("%s is not the top of a git repository; pull without --branch", dir)
	}
	theirs, local := "refs/heads/"+branch, "refs/heads/"+agent+"/"+branch
	if _, err := git(ctx, dir, "check-ref-format", theirs); err != nil {
		return "", fmt.Errorf("%q is not a branch's name", branch)
	}
	err := fetch(ctx, dir, theirs+":"+local, serve)
	switch said := fmt.Sprint(err); {
	case strings.Contains(said, "couldn't find remote ref"):
		return "", fmt.Errorf("%[1]s has no branch %[2]s; list them with squad sh %[1]s -- git branch", agent, branch)
	case strings.Contains(said, "(non-fast-forward)"):
		return "", fmt.Errorf("your branch %s/%s has commits that %[1]s's has not, and is left as it is; rename it, and pull again", agent, branch)
	case err != nil:
		return "", err
	}
	return git(ctx, dir, "log", "--no-show-signature", "--format=%h %s", "--max-count=20", "--ignore-missing", local, "^HEAD", "--")
}

func fetch(ctx context.Context, dir, refspec string, serve func(context.Context, io.Reader, io.Writer) error) error {
	gitReads, answers, err := os.Pipe()
	if err != nil {
		return err
	}
	requests, gitWrites, err := os.Pipe()
	if err != nil {
		return errors.Join(err, gitReads.Close(), answers.Close())
	}
	defer requests.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// If the sandbox fails first, git can only say that it hung up.
	served := make(chan error, 1)
	go func() {
		defer answers.Close()
		if err := serve(ctx, requests, &limited{answers, maxBytes}); ctx.Err() == nil {
			served <- err
		}
		close(served)
	}()
	cmd := gitCommand(ctx, dir, "-c", noHooks, "-c", "protocol.fd.allow=always", "-c", "fetch.fsckObjects=true", "-c", "gc.auto=0", "-c", "maintenance.auto=false",
		"fetch", "--no-tags", "--no-prune", "--no-recurse-submodules", "fd::3,4", refspec)
	cmd.ExtraFiles = []*os.File{gitReads, gitWrites}
	var said strings.Builder
	cmd.Stderr = &limited{&said, 1 << 20}
	err = cmd.Start()
	// While these are open here, neither side sees the other leave.
	gitReads.Close()
	gitWrites.Close()
	if err == nil {
		err = cmd.Wait()
	}
	cancel()
	if cause := <-served; err != nil {
		return errors.Join(cause, fmt.Errorf("(git fetch: %.600s)", cmp.Or(strings.TrimSpace(said.String()), err.Error())))
	}
	return nil
}

// limited is a writer that fails once it has been given more than room bytes.
type limited struct {
	to   io.Writer
	room int64
}

func (l *limited) Write(p []byte) (int, error) {
	if l.room -= int64(len(p)); l.room < 0 {
		return 0, errors.New("the sandbox sent more than a pull may take")
	}
	return l.to.Write(p)
}
