package spend_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/spend"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

var errUndo = errors.New("rolled back")

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type plane struct {
	db     *store.DB
	cfg    *settings.Store
	agents *agent.Registry
	meter  *spend.Meter
}

func open(t rapid.TB, dir string) (p plane) {
	var err error
	p.db, err = store.Open(dir)
	must(t, err)
	p.cfg, err = settings.Open(p.db)
	must(t, err)
	p.agents, err = agent.Open(p.db, p.cfg)
	must(t, err)
	p.meter, err = spend.Open(p.db, p.cfg, p.agents)
	must(t, err)
	return p
}

// Whatever the order of calls, failed commits, crashes, new ceilings and new days, the meter grants
// exactly what is left, and shows exactly what was paid.
func TestTheMeterNeverGrantsMoreThanIsLeft(t *testing.T) {
	dir, made := t.TempDir(), 0
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			p := open(t, dir)
			defer func() { must(t, p.db.Close()) }()
			made++
			name := fmt.Sprint("a", made)
			_, err := p.agents.Create(name, nil)
			must(t, err)
			defer func() { must(t, p.agents.Remove(t.Context(), name, true)) }()

			type held struct {
				*spend.Reservation
				day int
			}
			var reservations []held
			limit, paid, day := int64(5e6), int64(0), 0
			reserved := func() (sum int64) {
				for _, r := range reservations {
					if r.day == day {
						sum += r.Micros
					}
				}
				return sum
			}
			commit := func(t *rapid.T, fn func(*store.Tx) error) bool {
				undo := rapid.IntRange(0, 4).Draw(t, "undo") == 4
				err := p.db.Update(func(tx *store.Tx) error {
					if must(t, fn(tx)); undo {
						return errUndo
					}
					return nil
				})
				if !undo {
					must(t, err)
				}
				return !undo
			}
			crash := func(t *rapid.T) {
				must(t, p.db.Close())
				p, paid, reservations = open(t, dir), paid+reserved(), nil
			}
			amount := rapid.Int64Range(0, 4e6)
			reserve := func(t *rapid.T) {
				least := amount.Draw(t, "least")
				most, left := least+amount.Draw(t, "more"), max(0, limit-paid-reserved())
				var r *spend.Reservation
				kept := commit(t, func(tx *store.Tx) (err error) {
					r, err = p.meter.Reserve(tx, name, "model", least, most)
					return err
				})
				if (r == nil) != (left < least) || r != nil && r.Micros != min(most, left) {
					t.Fatalf("asked for %d to %d with %d left, and got %+v", least, most, left, r)
				}
				if kept && r != nil {
					reservations = append(reservations, held{r, day})
				}
			}

			t.Repeat(map[string]func(*rapid.T){
				"reserve": reserve, "reserve too": reserve, "crash": crash,
				"settle": func(t *rapid.T) {
					if len(reservations) == 0 {
						return
					}
					i := rapid.IntRange(0, len(reservations)-1).Draw(t, "reservation")
					r := reservations[i]
					cost := rapid.Int64Range(0, r.Micros+1000).Draw(t, "cost") // a provider can bill past the estimate
					if commit(t, func(tx *store.Tx) error { return p.meter.Settle(tx, r.Reservation, cost) }) {
						if reservations = slices.Delete(reservations, i, i+1); r.day == day {
							paid += cost
						}
					}
				},
				"change the ceiling": func(t *rapid.T) {
					limit = rapid.Int64Range(0, 20e6).Draw(t, "limit")
					must(t, p.cfg.UpdateAgent(name, func(own *squadv1.AgentSettings) error {
						own.LimitUsd = new(float64(limit) / 1e6)
						return nil
					}))
				},
				"the day turns": func(t *rapid.T) {
					ctx, stop := context.WithCancel(t.Context())
					defer stop()
					go p.meter.Run(ctx)
					time.Sleep(24 * time.Hour)
					synctest.Wait()
					day, paid = day+1, 0
				},
				"": func(t *rapid.T) {
					if a := p.agents.Get(name); a.GetSpentMicros() != paid || a.GetLimitMicros() != limit {
						t.Fatalf("it shows %d of %d, want %d of %d", a.GetSpentMicros(), a.GetLimitMicros(), paid, limit)
					}
				},
			})
		})
	})
}
