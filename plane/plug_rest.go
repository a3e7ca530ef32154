package plane

import (
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/squadplane/squad/plane/internal/loop/turn"
)

// plugRest hands memory back once no turn has run for a moment. A plane is at rest for
// most of its life, and the runtime alone would keep what its busiest turn took.
func (w *wiring) plugRest() error {
	const quiet = 2 * time.Second
	var working atomic.Int64
	timer := time.AfterFunc(quiet, func() {
		if working.Load() == 0 {
			debug.FreeOSMemory()
		}
	})
	w.turns.Hook(turn.Hook{Begin: func(turn.Info) func() {
		working.Add(1)
		return func() {
			working.Add(-1)
			timer.Reset(quiet)
		}
	}})
	w.closers = append(w.closers, func() { timer.Stop() })
	return nil
}
