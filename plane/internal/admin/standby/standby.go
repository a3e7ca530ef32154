// Package standby keeps a plane from acting until the operator releases it: it takes no message and no
// turn, and runs no schedule or channel. A file in the state directory marks it; see statedir.Hold.
package standby

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/proto/dial"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

// Turns is the loop, as the standby needs it.
type Turns interface {
	StandBy(why error)
	Release()
}

// Standby is UpkeepService.
type Standby struct {
	squadv1.UnimplementedUpkeepServiceServer
	Feature  feature.Feature
	dir      string
	turns    Turns
	released chan struct{}

	mu     sync.Mutex
	reason string
	// trial says that the plane is held while an update is checked. It may have a reason as well.
	trial bool
}

// New puts the loop on standby if the state directory is marked. Call it before the loop starts.
func New(dir string, turns Turns) (*Standby, error) {
	reason, err := statedir.Held(dir)
	s := &Standby{dir: dir, turns: turns, released: make(chan struct{}), reason: reason, trial: statedir.OnTrial(dir)}
	if reason == "" && !s.trial {
		close(s.released)
	} else {
		turns.StandBy(held(s.Reason()))
	}
	s.Feature = feature.Feature{Service: func(g *grpc.Server) { squadv1.RegisterUpkeepServiceServer(g, s) }, Problem: s.problem}
	return s, err
}

// Reason says why the plane is held, or is "".
func (s *Standby) Reason() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reason == "" && s.trial {
		return "an update is being checked"
	}
	return s.reason
}

// problem says that the plane is held and how to release it, or is nil. An update's trial is not
// reported, because no other client can connect during it.
func (s *Standby) problem(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reason == "" {
		return nil
	}
	return held(s.reason)
}

func held(reason string) error {
	return fault.Precondition.New("the plane is held: %s. No turn, schedule or channel runs until `squad release`", reason)
}

// Wait reports whether the plane was released before ctx ended.
func (s *Standby) Wait(ctx context.Context) bool {
	select {
	case <-s.released:
		return true
	case <-ctx.Done():
		return false
	}
}

// ReleasePlane implements UpkeepService.
func (s *Standby) ReleasePlane(context.Context, *squadv1.ReleasePlaneRequest) (*squadv1.ReleasePlaneResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.trial:
		if err := s.endTrial(); err != nil {
			return nil, err
		}
	case s.reason == "":
		return &squadv1.ReleasePlaneResponse{}, nil
	default:
		if err := statedir.Unhold(s.dir); err != nil {
			return nil, err
		}
		s.reason = ""
	}
	if s.reason == "" {
		s.turns.Release()
		close(s.released)
	}
	return &squadv1.ReleasePlaneResponse{WasHeld: true}, nil
}

// endTrial makes the update final, and only then lets clients in.
func (s *Standby) endTrial() error {
	if err := statedir.EndTrial(s.dir); err != nil {
		return err
	}
	err := os.Rename(dial.TrialSocket(s.dir), filepath.Join(s.dir, dial.SocketName))
	s.trial = err != nil
	return err
}
