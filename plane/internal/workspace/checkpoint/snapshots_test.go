package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/sandbox/files/tree"
)

// bench keeps the snapshots of a local folder.
type bench struct {
	*snapshots
	t    *testing.T
	dir  string
	turn uint64
	// sent counts what the guest has answered.
	sent int
}

func newBench(t *testing.T) *bench {
	state := t.TempDir()
	db, err := store.Open(state)
	b := &bench{t: t, dir: t.TempDir()}
	b.must(err)
	b.snapshots = &snapshots{agent: "scout", path: filepath.Join(state, "scout.pack"), db: db, guest: func(ctx context.Context, body io.Reader, receive func(io.Reader) error) error {
		var out bytes.Buffer
		if err := tree.Serve(ctx, b.dir, body, &out); err != nil {
			return err
		}
		b.sent += out.Len()
		return receive(&out)
	}}
	b.must(b.load())
	t.Cleanup(func() { b.unload(); db.Close() })
	return b
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) sh(script string) string {
	b.t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = b.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (b *bench) state() string {
	return b.sh(`find . -printf '%p %y %m %l\n' | sort; find . -type f -exec cksum {} + | sort`)
}

func (b *bench) take(script string) {
	b.turn++
	b.must(b.open(b.t.Context(), turnID{1, b.turn}))
	b.sh(script)
	b.must(b.close(b.t.Context(), turnID{1, b.turn}))
}

func (b *bench) undo() error {
	c, changes, err := b.last()
	b.must(err)
	_, failed, err := b.revert(b.t.Context(), c, changes, false)
	if len(failed) > 0 {
		b.t.Fatal(failed)
	}
	if err == nil {
		b.rec.Turns = b.rec.Turns[:len(b.rec.Turns)-1]
	}
	return err
}

func TestEveryKindOfChangeIsTakenBack(t *testing.T) {
	b := newBench(t)
	b.sh("mkdir -p d/e; echo aa > d/e/f; echo bb > g; ln -s g l")
	var states []string
	for _, script := range []string{
		"touch -r g t; echo cc > g; touch -r t g; rm t",
		"rm -r d; echo file > d; rm g; mkdir g; echo x > g/x",
		"mv g h; ln -s h g; rm l; echo real > l",
		"echo d > .gitignore; echo hidden > d",
		"chmod 500 h; chmod 700 l",
		"chmod 700 h; git init -q r; echo x > r/x; git -C r add x",
		"rm -r .gitignore g h l r",
	} {
		states = append(states, b.state())
		b.take(script)
	}
	b.unload()
	b.must(b.load())
	for i, state := range slices.Backward(states) {
		if b.must(b.undo()); b.state() != state {
			t.Fatalf("turn %d, undone:\n%s\nwant:\n%s", i+1, b.state(), state)
		}
	}
}

func TestLaterWorkOfAnyKindStopsAnUndo(t *testing.T) {
	for _, later := range []string{"echo mine >> new", "echo mine > old", "echo new > .gitignore; echo mine >> new", "rm new; mkdir new; touch new/x"} {
		b := newBench(t)
		b.sh("echo x > old")
		b.take("rm old; echo x > new")
		b.sh(later)
		before := b.state()
		if err := b.undo(); err == nil || !strings.Contains(err.Error(), "edited after") || b.state() != before {
			t.Errorf("%s: %v", later, err)
		}
	}
}

func TestThePackShedsOldTurnsAndSurvivesATornWrite(t *testing.T) {
	b := newBench(t)
	b.take("head -c 17M /dev/zero > big")
	b.take("rm big")
	b.rec.Turns = nil
	b.take("echo one > f")
	b.rec.Tidied = 0
	b.take("echo two > f")
	info, err := os.Stat(b.path)
	if b.must(err); info.Size() > 1<<20 {
		t.Errorf("the pack has %d bytes", info.Size())
	}
	b.unload()
	b.sh("head -c 100 /dev/zero >> '" + b.path + "'")
	b.must(b.load())
	if b.must(b.undo()); b.sh("cat f") != "one\n" {
		t.Error("the undo did not last")
	}
	if err := b.pack.copy(io.Discard, "missing"); !errors.Is(err, errDamaged) {
		t.Error(err)
	}
}

func TestUnchangedFilesAreNotReadAgain(t *testing.T) {
	b := newBench(t)
	b.sh("head -c 1M /dev/zero > big")
	// A file that has only just been written is read again, until its times can be trusted.
	for b.take("true"); b.head["."].find("big").Racy; {
		b.take("true")
	}
	b.sent = 0
	if b.take("echo x > f"); b.sent > 1000 || len(b.rec.Turns) != 1 {
		t.Errorf("the guest sent %d bytes for %d turns", b.sent, len(b.rec.Turns))
	}
}
