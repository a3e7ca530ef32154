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
	// maxComplaint is how much of git's last words a failure keeps.
	maxComplaint = 4 << 10
	// leadRef is where a worker finds its orchestrator's head.
	leadRef = "refs/remotes/squad/head"
)

//go:embed git.sh
var library string

// checkout is a git repository in an agent's sandbox. All that it prints is that agent's word.
type checkout struct {
	box *sandbox.Box
	dir string
}

func (c *Crew) checkoutOf(s *squad) checkout { return checkout{c.Boxes.Box(s.Lead), s.Dir} }
func (c *Crew) cloneOf(w *worker) checkout   { return checkout{c.Boxes.Box(w.Agent), "."} }

func (k checkout) script(function string, args ...string) string {
	return library + shellescape.QuoteCommand(append([]string{"main", function, k.dir}, args...))
}

// git runs a function of git.sh.
func (k checkout) git(ctx context.Context, function string, args ...string) (string, error) {
	return k.once(ctx, "", function, args...)
}

// once is git under an id, so that a step which outlived the plane is waited for and not repeated.
// A stop leaves it to finish: git that is killed leaves locks and half a merge behind.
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

// checkCommit keeps one agent's word from becoming an option or a revision in another's git.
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

// lastWords keeps the end of what is written to it.
type lastWords struct{ said string }

func (l *lastWords) Write(p []byte) (int, error) {
	l.said = text.Tail(l.said+string(p), maxComplaint)
	return len(p), nil
}

// send streams a commit, less what had leads to, into a function of another checkout. The plane
// passes the bytes on without reading them.
func (k checkout) send(ctx context.Context, commit, had string, to checkout, function string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, gitWithin)
	defer cancel()
	var sending, receiving lastWords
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
	return cmp.Or(sandboxes.Classify(err), complaint(received, sending.said+receiving.said))
}

// fetch brings a worker's commit into the orchestrator's repository, and into none of its branches.
func (c *Crew) fetch(ctx context.Context, s *squad, w *worker, commit, ref string) error {
	return c.cloneOf(w).send(ctx, commit, w.Base, c.checkoutOf(s), "unpack", ref, "--strict", "--max-input-size=1073741824")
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

func (c *Crew) survey(ctx context.Context, w *worker) (v survey, _ error) {
	out, err := c.cloneOf(w).git(ctx, "survey", w.Base)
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
