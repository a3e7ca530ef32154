package turn

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/store"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// record is what a turn in progress needs beyond its entries. It is written with each of them.
type record struct {
	Turn    uint64    `json:"turn"`
	Started time.Time `json:"started"`
	// Worked leaves out the time spent parked.
	Worked time.Duration `json:"worked"`
	Steps  int64         `json:"steps"`

	// Running is still set after a crash. Crashes counts those since the turn last got further.
	Running bool `json:"running,omitempty"`
	Crashes int  `json:"crashes,omitempty"`
	// Card is the card that it is parked on; Pause and Reason say what else it waits for.
	Card   string `json:"card,omitempty"`
	Pause  pause  `json:"pause,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Needs is what the request that met the ceiling would have reserved, and Model its model.
	Needs int64  `json:"needs,omitempty"`
	Model string `json:"model,omitempty"`

	// Return is the conversation to reopen after a turn that runs in a fresh one.
	Return uint64 `json:"return,omitempty"`

	// SpillsHidden says that the large results of other turns have been deleted.
	SpillsHidden bool `json:"spills_hidden,omitempty"`
	// Wrote says that a call may have changed the sandbox's files.
	Wrote  bool    `json:"wrote,omitempty"`
	Recent repeats `json:"recent,omitempty"`
	// Repaired and Cuts count since the last call, and Carry is the text of the replies cut.
	Repaired bool   `json:"repaired,omitempty"`
	Cuts     int    `json:"cuts,omitempty"`
	Carry    string `json:"carry,omitempty"`

	Usage      tally             `json:"usage"`
	RoundTrips map[string]uint32 `json:"round_trips"`
}

type pause string

const (
	atCeiling pause = "ceiling"
	unpaid    pause = "billing"
)

type tally struct {
	Input      int64 `json:"input"`
	Cached     int64 `json:"cached"`
	CacheWrite int64 `json:"cache_write"`
	Output     int64 `json:"output"`
	Micros     int64 `json:"micros"`
}

func (t *tally) add(more tally) {
	t.Input += more.Input
	t.Cached += more.Cached
	t.CacheWrite += more.CacheWrite
	t.Output += more.Output
	t.Micros += more.Micros
}

func (t *tally) proto() *squadv1.Usage {
	return &squadv1.Usage{InputTokens: t.Input, CachedInputTokens: t.Cached, CacheWriteTokens: t.CacheWrite, OutputTokens: t.Output, CostMicros: t.Micros}
}

var records = store.JSON[record]("turns") // by agent

// save writes an agent's record, or deletes it if rec is nil, and updates the activity that clients see.
func (r *Runner) save(tx *store.Tx, name string, rec *record) error {
	tx.OnCommit(func() { r.post(name, rec) })
	if rec == nil {
		return records.Delete(tx, store.Name(name))
	}
	return records.Put(tx, store.Name(name), rec)
}

func (r *Runner) post(name string, rec *record) {
	r.Agents.Set(name, func(a *squadv1.Agent) {
		if rec == nil {
			a.Activity, a.PauseReason, a.TurnStarted = squadv1.Activity_ACTIVITY_IDLE, "", nil
			return
		}
		a.Activity, a.PauseReason, a.TurnStarted = squadv1.Activity_ACTIVITY_WORKING, "", timestamppb.New(rec.Started)
		if rec.Card != "" {
			a.Activity = squadv1.Activity_ACTIVITY_BLOCKED
		} else if rec.Pause != "" {
			a.Activity, a.PauseReason = squadv1.Activity_ACTIVITY_PAUSED, rec.Reason
		}
	})
}

// recover counts a crash against each turn that was running, before it is given the chance to
// cause another. It returns the agents that are in a turn.
func (r *Runner) recover() (map[string]bool, error) {
	unfinished := map[string]bool{}
	return unfinished, r.DB.Update(func(tx *store.Tx) error {
		for _, key := range records.Keys(tx, store.Range{}) {
			rec, err := records.Get(tx, key)
			if err != nil {
				return err
			}
			if rec.Running {
				rec.Crashes++
			}
			unfinished[key.FirstName()] = true
			if err := r.save(tx, key.FirstName(), rec); err != nil {
				return err
			}
		}
		return nil
	})
}
