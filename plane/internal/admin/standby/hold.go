// Package standby keeps a plane from acting until the operator releases it: it takes no message and no
// turn, and runs no schedule or channel. It has no bucket; the mark is a file, see statedir.Hold.
package standby

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/loop/turn"
	"github.com/squadplane/squad/proto/dial"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

// Hold is UpkeepService.
type Hold struct {
	squadv1.UnimplementedUpkeepServiceServer
	dir      string
	turns    *turn.Runner
	released chan struct{}

	mu     sync.Mutex
	reason string
	// trial says that an update holds the plane, perhaps on top of reason.
	trial bool
}

// New holds turns if the state directory is marked. Call it before they start.
func New(dir string, turns *turn.Runner) (*Hold, error) {
	reason, err := statedir.Held(dir)
	h := &Hold{dir: dir, turns: turns, released: make(chan struct{}), reason: reason, trial: statedir.OnTrial(dir)}
	if reason == "" && !h.trial {
		close(h.released)
	} else {
		turns.Hold(held(h.Reason()))
	}
	return h, err
}

// Reason says why the plane is held, or is "".
func (h *Hold) Reason() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.reason == "" && h.trial {
		return "an update is being checked"
	}
	return h.reason
}

// Problem says that the plane is held and how to release it, or is nil. A trial is no problem: only
// the update sees it.
func (h *Hold) Problem(context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.reason == "" {
		return nil
	}
	return held(h.reason)
}

func held(reason string) error {
	return fault.Precondition.New("the plane is held: %s. No turn, schedule or channel runs until `squad release`", reason)
}

// Wait reports whether the plane was released before ctx ended.
func (h *Hold) Wait(ctx context.Context) bool {
	select {
	case <-h.released:
		return true
	case <-ctx.Done():
		return false
	}
}

// Register serves UpkeepService.
func (h *Hold) Register(g *grpc.Server) { squadv1.RegisterUpkeepServiceServer(g, h) }

// ReleasePlane implements UpkeepService.
func (h *Hold) ReleasePlane(context.Context, *squadv1.ReleasePlaneRequest) (*squadv1.ReleasePlaneResponse, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.trial:
		if err := h.endTrial(); err != nil {
			return nil, err
		}
	case h.reason == "":
		return &squadv1.ReleasePlaneResponse{}, nil
	default:
		if err := statedir.Unhold(h.dir); err != nil {
			return nil, err
		}
		h.reason = ""
	}
	if h.reason == "" {
		h.turns.Release()
		close(h.released)
	}
	return &squadv1.ReleasePlaneResponse{WasHeld: true}, nil
}

// endTrial makes the update final, and only then lets clients in.
func (h *Hold) endTrial() error {
	if err := statedir.EndTrial(h.dir); err != nil {
		return err
	}
	err := os.Rename(dial.TrialSocket(h.dir), filepath.Join(h.dir, dial.SocketName))
	h.trial = err != nil
	return err
}
