package code

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/sandbox"
)

const (
	// probePatience is how long an image's first turn waits for its tools. A slow pull takes
	// longer, and the tools then come with a later turn.
	probePatience = 10 * time.Second
	probeRetry    = time.Minute
	probeScript   = "print('has python')\nimport sqlite3\nprint('has sqlite')"
)

// abilities is what an image can run.
type abilities struct {
	Python bool `json:"python"`
	SQLite bool `json:"sqlite"`
}

var probed = store.JSON[abilities]("image_probes")

// probe is one check of what an image can run.
type probe struct {
	// settled ends once has is known, or has been waited for long enough.
	settled context.Context
	has     abilities
	failed  time.Time
}

func (k *kit) abilities(agent string) abilities {
	spec := k.Boxes.Spec(agent)
	if spec.Image == "" {
		return abilities{Python: true, SQLite: true}
	}
	p := k.ensure(agent, spec)
	<-p.settled.Done()
	k.mu.Lock()
	defer k.mu.Unlock()
	return p.has
}

// ensure probes each custom image once per start of the plane, since its name may have come to mean
// another image. Until the probe ends, the stored answer is used.
func (k *kit) ensure(agent string, spec sandbox.Spec) *probe {
	sum := sha256.Sum256([]byte(spec.Image + " " + strings.Join(spec.Packages, " ")))
	key := store.Key(sum[:])
	k.mu.Lock()
	defer k.mu.Unlock()
	if p := k.probes[string(key)]; p != nil && (p.failed.IsZero() || time.Since(p.failed) < probeRetry) {
		return p
	}
	settled, settle := context.WithTimeout(k.tasks.Ctx, probePatience)
	p := &probe{settled: settled}
	k.probes[string(key)] = p
	stored, _ := k.DB.Read(func(tx *store.Tx) (*abilities, error) { return probed.Get(tx, key) }) // a damaged one is replaced
	if stored != nil {
		p.has = *stored
		settle()
	}
	k.tasks.Go(func() {
		has, err := k.runProbe(agent, spec)
		k.mu.Lock()
		if err == nil {
			p.has = has
		} else {
			p.failed = time.Now()
		}
		k.mu.Unlock()
		settle()
		if err == nil {
			err = k.DB.Update(func(tx *store.Tx) error { return probed.Put(tx, key, &has) })
		}
		if err != nil && k.tasks.Ctx.Err() == nil {
			slog.Warn("cannot tell whether the image has Python", "image", spec.Image, "error", err)
		}
	})
	return p
}

func (k *kit) runProbe(agent string, spec sandbox.Spec) (abilities, error) {
	exit, err := k.Boxes.Confine(k.tasks.Ctx, agent, spec, sandbox.Confined{Argv: python(probeScript), Timeout: time.Minute})
	if err == nil && exit.TimedOut {
		err = context.DeadlineExceeded
	}
	lines := strings.Split(string(exit.Output), "\n")
	return abilities{Python: slices.Contains(lines, "has python"), SQLite: slices.Contains(lines, "has sqlite")}, err
}
