package plane

import (
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
)

// freeMemoryAtRest hands memory back once no turn has run for a moment. A plane is at rest for
// most of its life, and the Go runtime alone would keep what its busiest turn took.
func freeMemoryAtRest() feature.Feature {
	const quiet = 2 * time.Second
	var working atomic.Int64
	timer := time.AfterFunc(quiet, func() {
		if working.Load() == 0 {
			debug.FreeOSMemory()
		}
	})
	begin := func(policy.Turn) func() {
		working.Add(1)
		return func() {
			working.Add(-1)
			timer.Reset(quiet)
		}
	}
	return feature.Feature{Hooks: feature.Hooks{Begin: begin}, Close: func() { timer.Stop() }}
}
