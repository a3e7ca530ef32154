// Package localdir is the client's half of `squad new --from` and `squad pull`: it packs a local folder
// for an agent, and merges what comes back, none of which it trusts.
package localdir

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// gitCommand runs git in dir, on the repository that dir is in even when squad is run by a hook of
// another.
func gitCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = dir
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "GIT_") && !strings.HasPrefix(pair, "GIT_CONFIG_") && !strings.HasPrefix(pair, "GIT_EXEC_PATH=")
	}), "LC_ALL=C", "PWD="+dir)
	return cmd
}

// noHooks is for the commands that write refs or an index.
const noHooks = "core.hooksPath=" + os.DevNull

func git(ctx context.Context, dir string, args ...string) (string, error) {
	return output(gitCommand(ctx, dir, args...))
}

// output returns what git printed, or an error in git's own words.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", errors.New("this needs git on this machine, to read ignore files and history; install it")
	}
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("git in %s: %s", cmd.Dir, cmp.Or(string(bytes.TrimSpace(failed.Stderr)), err.Error()))
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

// repositoryOf returns the top of the work tree that dir is in, or "".
func repositoryOf(ctx context.Context, dir string) (string, error) {
	top, err := git(ctx, dir, "rev-parse", "--show-toplevel")
	if err != nil && strings.Contains(err.Error(), "not a git repository (or any") {
		return "", nil
	}
	return top, err
}

// fields splits what git prints with -z.
func fields(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}
