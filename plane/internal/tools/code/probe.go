package code

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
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

// probe is one look into an image.
type probe struct {
	// settled ends when has is worth reading.
	settled context.Context
	has     abilities
	failed  time.Time
}

// probes looks into each custom image once in the life of the plane, since a name can come to
// mean another image. Until that look ends, the stored answer stands.
type probes struct {
	db     *store.DB
	boxes  *sandboxes.Boxes
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu       sync.Mutex
	byRecipe map[string]*probe
}

func newProbes(db *store.DB, boxes *sandboxes.Boxes) *probes {
	ctx, cancel := context.WithCancel(context.Background())
	return &probes{db: db, boxes: boxes, ctx: ctx, cancel: cancel, byRecipe: map[string]*probe{}}
}

func (ps *probes) close() {
	ps.mu.Lock()
	ps.cancel()
	ps.mu.Unlock()
	ps.work.Wait()
}

func (ps *probes) abilities(agent string) abilities {
	spec := ps.boxes.Spec(agent)
	if spec.Image == "" {
		return abilities{Python: true, SQLite: true}
	}
	p := ps.ensure(agent, spec)
	<-p.settled.Done()
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return p.has
}

func (ps *probes) ensure(agent string, spec sandbox.Spec) *probe {
	sum := sha256.Sum256([]byte(spec.Image + " " + strings.Join(spec.Packages, " ")))
	key := store.Key(sum[:])
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.byRecipe[string(key)]; p != nil && (p.failed.IsZero() || time.Since(p.failed) < probeRetry) {
		return p
	}
	settled, settle := context.WithTimeout(ps.ctx, probePatience)
	p := &probe{settled: settled}
	ps.byRecipe[string(key)] = p
	stored, _ := store.Read(ps.db, func(tx *store.Tx) (*abilities, error) { return probed.Get(tx, key) }) // a damaged one is replaced
	if stored != nil {
		p.has = *stored
		settle()
	}
	if ps.ctx.Err() != nil {
		settle()
		return p
	}
	ps.work.Go(func() {
		has, err := ps.look(agent, spec)
		ps.mu.Lock()
		if err == nil {
			p.has = has
		} else {
			p.failed = time.Now()
		}
		ps.mu.Unlock()
		settle()
		if err == nil {
			err = ps.db.Update(func(tx *store.Tx) error { return probed.Put(tx, key, &has) })
		}
		if err != nil && ps.ctx.Err() == nil {
			slog.Warn("cannot tell whether the image has Python", "image", spec.Image, "error", err)
		}
	})
	return p
}

func (ps *probes) look(agent string, spec sandbox.Spec) (abilities, error) {
	exit, err := ps.boxes.Confine(ps.ctx, agent, spec, sandbox.Confined{Argv: python(probeScript), Timeout: time.Minute})
	if err == nil && exit.TimedOut {
		err = context.DeadlineExceeded
	}
	lines := strings.Split(string(exit.Output), "\n")
	return abilities{Python: slices.Contains(lines, "has python"), SQLite: slices.Contains(lines, "has sqlite")}, err
}
