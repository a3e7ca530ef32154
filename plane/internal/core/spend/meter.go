// Package spend is the one meter. Every paid call reserves against its agent's daily ceiling
// before it is sent and settles after, in micro-dollars.
package spend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	defaultLimitUSD = 5
	maxLimitUSD     = 1e9
	// NoLimit is the ceiling of an agent that has none.
	NoLimit = math.MaxInt64
)

// Day is one agent's spending on one UTC day.
type Day struct {
	// Charged includes what is reserved, so a crash in mid-call leaves the worst case paid for.
	Charged int64 `json:"charged"`
	// By splits Charged by what was paid for, such as a model.
	By map[string]int64 `json:"by"`
}

var ledger = store.JSON[Day]("spend") // by agent and date

func today() string { return time.Now().UTC().Format(time.DateOnly) }

// Meter keeps the ledger. Register listeners before the plane starts.
type Meter struct {
	db        *store.DB
	cfg       *settings.Store
	agents    *agent.Registry
	listeners []func()
	settled   []func(tx *store.Tx, agent string, cost int64) error
	// reserved is left out of the spend that is shown. Only commits touch it, and they take turns.
	reserved map[account]int64
	// unsettled has each *Reservation that is in the ledger at its worst case.
	unsettled sync.Map
}

type account struct{ agent, date string }

func (a account) key() store.Key { return store.Name(a.agent).Name(a.date) }

// Open returns the meter, and sets the spend and the ceiling in each agent's state.
func Open(db *store.DB, cfg *settings.Store, agents *agent.Registry) (*Meter, error) {
	m := &Meter{db: db, cfg: cfg, agents: agents, reserved: map[account]int64{}}
	cfg.Check(checkLimits)
	cfg.OnChange(m.postLimits)
	agents.Hook(agent.Hooks{
		Created: m.postLimit,
		Purge:   disown,
	})
	m.postLimits()
	return m, db.View(func(tx *store.Tx) error {
		post, err := m.readToday(tx)
		post()
		return err
	})
}

func checkLimits(next *squadv1.Settings) error {
	check := func(key string, usd float64) error {
		if usd >= 0 && usd <= maxLimitUSD || math.IsInf(usd, 1) {
			return nil
		}
		return fmt.Errorf("%s must be an amount in dollars from 0 to a billion, or inf for no ceiling, not %v", key, usd)
	}
	err := check("default_limit_usd", next.GetDefaultLimitUsd())
	for name, own := range next.GetAgents() {
		if err == nil && own.LimitUsd != nil {
			err = check("agents."+name+".limit_usd", own.GetLimitUsd())
		}
	}
	return err
}

// payer returns the agent whose ledger and ceiling count: for a worker, its orchestrator.
func (m *Meter) payer(name string) string { return cmp.Or(m.agents.Get(name).GetOrchestrator(), name) }

// Limit returns an agent's daily ceiling.
func (m *Meter) Limit(name string) int64 {
	current := m.cfg.Current()
	if own := current.GetAgents()[m.payer(name)]; own != nil && own.LimitUsd != nil {
		return micros(own.GetLimitUsd())
	}
	if current.DefaultLimitUsd != nil {
		return micros(current.GetDefaultLimitUsd())
	}
	return micros(defaultLimitUSD)
}

// Left returns, from memory, what an agent has not yet spent of today's ceiling.
func (m *Meter) Left(name string) int64 {
	return m.Limit(name) - m.agents.Get(m.payer(name)).GetSpentMicros()
}

func micros(usd float64) int64 {
	if math.IsInf(usd, 1) {
		return NoLimit
	}
	return int64(math.Round(usd * 1e6))
}

func (m *Meter) postLimits() {
	for _, name := range m.agents.Names() {
		m.postLimit(name)
	}
}

func (m *Meter) postLimit(name string) {
	limit := m.Limit(name)
	m.agents.Set(name, func(a *squadv1.Agent) {
		if a.LimitMicros = &limit; limit == NoLimit {
			a.LimitMicros = nil
		}
	})
}

// readToday returns a function that posts every agent's spend as tx has it.
func (m *Meter) readToday(tx *store.Tx) (post func(), err error) {
	charged, date := map[account]int64{}, today()
	for _, name := range m.agents.Names() {
		day, dayErr := read(tx, account{name, date})
		charged[account{name, date}], err = day.Charged, errors.Join(err, dayErr)
	}
	return func() {
		for acct, amount := range charged {
			m.post(acct, amount)
		}
	}, err
}

func (m *Meter) post(acct account, charged int64) {
	if acct.date == today() {
		m.agents.Set(acct.agent, func(a *squadv1.Agent) { a.SpentMicros = charged - m.reserved[acct] })
	}
}

func read(tx *store.Tx, acct account) (*Day, error) {
	day, err := ledger.Get(tx, acct.key())
	if day == nil {
		day = &Day{By: map[string]int64{}}
	}
	return day, err
}

// Reservation is money set aside for one call.
type Reservation struct {
	Micros int64

	account account
	spender string
	item    string
}

// Reserve sets aside as much as is left, up to most, to pay for item. It returns nil if less than
// least is left. What is free always fits.
func (m *Meter) Reserve(tx *store.Tx, name, item string, least, most int64) (*Reservation, error) {
	acct := account{m.payer(name), today()}
	day, err := read(tx, acct)
	if err != nil {
		return nil, err
	}
	left := max(0, m.Limit(name)-day.Charged)
	if left < least {
		return nil, nil
	}
	r := &Reservation{Micros: min(most, left), account: acct, spender: name, item: item}
	tx.OnCommit(func() { m.unsettled.Store(r, nil) })
	return r, m.charge(tx, r, day, r.Micros, r.Micros)
}

// Settle replaces a reservation with what the call cost, on the day that it was reserved.
func (m *Meter) Settle(tx *store.Tx, r *Reservation, cost int64) error {
	day, err := read(tx, r.account)
	if err != nil {
		return err
	}
	tx.OnCommit(func() { m.unsettled.Delete(r) })
	for _, fn := range m.settled {
		err = errors.Join(err, fn(tx, r.spender, cost))
	}
	return errors.Join(err, m.charge(tx, r, day, cost-r.Micros, -r.Micros))
}

// OnSettle calls fn in the commit that settles a call.
func (m *Meter) OnSettle(fn func(tx *store.Tx, agent string, cost int64) error) {
	m.settled = append(m.settled, fn)
}

func (m *Meter) charge(tx *store.Tx, r *Reservation, day *Day, charged, reserved int64) error {
	day.Charged += charged
	day.By[r.item] += charged
	tx.OnCommit(func() {
		if m.reserved[r.account] += reserved; m.reserved[r.account] == 0 {
			delete(m.reserved, r.account)
		}
		m.post(r.account, day.Charged)
	})
	return ledger.Put(tx, r.account.key(), day)
}

// OnNewDay calls fn when the UTC day turns.
func (m *Meter) OnNewDay(fn func()) { m.listeners = append(m.listeners, fn) }

// Run waits for each new day until ctx ends.
func (m *Meter) Run(ctx context.Context) {
	// Timers stand still while a laptop sleeps, so no single wait may be long.
	const longest = 15 * time.Minute
	for date := today(); ; {
		midnight := time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(time.Until(midnight), longest)):
		}
		if date == today() {
			continue
		}
		err := m.db.Update(func(tx *store.Tx) error {
			post, err := m.readToday(tx)
			tx.OnCommit(post)
			return err
		})
		if err == nil {
			date = today()
		}
		for _, fn := range m.listeners {
			fn()
		}
	}
}
