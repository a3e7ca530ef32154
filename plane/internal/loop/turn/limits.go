package turn

import (
	"cmp"
	"errors"
	"time"

	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// limits is the [llm] section with its defaults.
type limits struct {
	parallel       bool
	steps          int64
	turnTime, idle time.Duration
}

func readLimits(s *squadv1.Settings) (limits, error) {
	llm := s.GetLlm()
	l := limits{parallel: llm.GetParallelCalls(), steps: cmp.Or(llm.GetMaxSteps(), 500)}
	var timeErr, idleErr, stepsErr error
	l.turnTime, timeErr = settings.Duration("llm.max_turn_time", llm.GetMaxTurnTime(), 6*time.Hour)
	l.idle, idleErr = settings.Duration("llm.idle_timeout", llm.GetIdleTimeout(), 5*time.Minute)
	if llm != nil && llm.MaxSteps != nil && llm.GetMaxSteps() < 1 {
		stepsErr = errors.New("llm.max_steps must be 1 or more")
	}
	return l, cmp.Or(timeErr, idleErr, stepsErr)
}
