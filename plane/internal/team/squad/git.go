package squad

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/sandbox"
)

const (
	gitWithin   = 30 * time.Minute
	shellWithin = time.Hour
	killWithin  = 10 * time.Second
	// maxComplaint is how much of the end of git's output an error includes.
	maxComplaint = 4 << 10
	// leadRef is where a worker finds its orchestrator's head.
	leadRef = "refs/remotes/squad/head"
)

//go:embed git.sh
var library string

// checkout is a git repository in an agent's sandbox. The agent controls all that git prints there.
type checkout struct {
	box *sandbox.Box
	dir string
}

func (m *manager) checkoutOf(s *squad) checkout { return checkout{m.Boxes.Box(s.Lead), s.Dir} }
func (m *manager) cloneOf(w *worker) checkout   { return checkout{m.Boxes.Box(w.Agent), "."} }

func (k checkout) script(function string, args ...string) string {
	return library + shellescape.QuoteCommand(append([]string{"main", function, k.dir}, args...))
}

// git runs a function of git.sh.
func (k checkout) git(ctx context.Context, function string, args ...string) (string, error) {
	return k.once(ctx, "", function, args...)
}

// once is git under an id, so that after a restart the plane waits for the step and does not repeat
// it. A stop lets it finish, because a killed git leaves locks and half a merge behind.
func (k checkout) once(ctx context.Context, id, function string, args ...string) (string, error) {
	exit, err := k.box.Run(ctx, sandbox.Command{ID: id, Script: k.script(function, args...), Timeout: gitWithin}, nil)
	if err != nil {
		return "", sandboxes.Classify(err)
	}
	return strings.TrimRight(string(exit.Output), "\n"), complaint(exit.Status, string(exit.Output))
}

func complaint(status int, said string) error {
	if status == 0 {
		return nil
	}
	return fault.Precondition.New("%s", cmp.Or(strings.TrimSpace(text.Valid(text.Tail(said, maxComplaint))), fmt.Sprint("git ended with status ", status)))
}

// commit runs a function that prints a commit's id.
func (k checkout) commit(ctx context.Context, function string, args ...string) (string, error) {
	id, err := k.git(ctx, function, args...)
	if err != nil {
		return "", err
	}
	return id, checkCommit(id)
}

// checkCommit keeps text from one agent's sandbox from becoming an option or a revision in
// another's git.
func checkCommit(id string) error {
	if len(id) != 40 && len(id) != 64 || strings.Trim(id, "0123456789abcdef") != "" {
		return fault.Precondition.New("git gave %.80q where a commit's id belongs", id)
	}
	return nil
}

func short(commit string) string { return text.Head(commit, 10) }

// shell runs a setup or check command, and returns its output if it failed.
func (k checkout) shell(ctx context.Context, id, command string, show func([]byte)) (failure string, _ error) {
	exit, err := k.box.Run(ctx, sandbox.Command{ID: id, Script: command, Dir: k.dir, Timeout: shellWithin}, show)
	if ctx.Err() != nil && !suspended(ctx) {
		killing, cancel := context.WithTimeout(context.WithoutCancel(ctx), killWithin)
		defer cancel()
		_, _ = k.box.Kill(killing, id) // it may never have begun
	}
	switch {
	case err != nil || exit.Status == 0 && !exit.TimedOut:
		return "", err
	case exit.TimedOut:
		return fmt.Sprintf("%s\n[killed at its limit of an hour]", exit.Output), nil
	}
	return fmt.Sprintf("%s\nexit %d", strings.TrimRight(string(exit.Output), "\n"), exit.Status), nil
}

func suspended(ctx context.Context) bool { return errors.Is(context.Cause(ctx), tool.ErrSuspended) }

// send streams a commit and its history, less that of the commit had, into a function of git.sh in
// another checkout. The plane passes the bytes on without reading them.
func (k checkout) send(ctx context.Context, commit, had string, to checkout, function string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, gitWithin)
	defer cancel()
	sending, receiving := text.TailWriter{Limit: maxComplaint}, text.TailWriter{Limit: maxComplaint}
	// The sender goes first, and makes its pack while the receiver's sandbox starts.
	pack, packed := io.Pipe()
	sender, err := k.box.Start(ctx, sandbox.Process{Argv: []string{"bash", "-c", k.script("pack", commit, had)}, Stdout: packed, Stderr: &sending})
	if err != nil {
		return sandboxes.Classify(err)
	}
	var received int
	var waiting sync.WaitGroup
	waiting.Go(func() {
		_, _, _ = sender.Wait() // the receiver refuses half a pack
		_ = packed.Close()
	})
	receiver, err := to.box.Start(ctx, sandbox.Process{Argv: []string{"bash", "-c", to.script(function, append([]string{commit}, args...)...)}, Stderr: &receiving})
	if err == nil {
		waiting.Go(func() {
			_, _ = io.Copy(receiver, pack) // its status tells
			_ = receiver.CloseStdin()
		})
		received, _, err = receiver.Wait()
	}
	_ = pack.Close()
	cancel()
	waiting.Wait()
	return cmp.Or(sandboxes.Classify(err), complaint(received, sending.Text+receiving.Text))
}

// fetch brings a worker's commit into the orchestrator's repository, and into none of its branches.
func (m *manager) fetch(ctx context.Context, s *squad, w *worker, commit, ref string) error {
	return m.cloneOf(w).send(ctx, commit, w.Base, m.checkoutOf(s), "unpack", ref, "--strict", "--max-input-size=1073741824")
}

// size is how large a change is.
type size struct {
	Files      uint32 `json:"files"`
	Insertions uint32 `json:"insertions"`
	Deletions  uint32 `json:"deletions"`
}

// survey is the state of a worker's clone.
type survey struct {
	size
	head string
	// commits counts those that the orchestrator's head, as the worker last got it, lacks.
	commits int
	// loose lists what is not committed.
	loose string
}

func (m *manager) survey(ctx context.Context, w *worker) (v survey, _ error) {
	out, err := m.cloneOf(w).git(ctx, "survey", w.Base)
	if err != nil {
		return v, err
	}
	if _, err := fmt.Sscan(out, &v.head, &v.commits, &v.Files, &v.Insertions, &v.Deletions); err != nil {
		return v, fmt.Errorf("reading the state of %s's clone: %w", w.Agent, err)
	}
	if lines := strings.SplitN(out, "\n", 4); len(lines) == 4 {
		v.loose = text.Valid(text.Head(lines[3], maxComplaint))
	}
	return v, checkCommit(v.head)
}
