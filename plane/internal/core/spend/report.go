package spend

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/paging"
	"github.com/squadplane/squad/plane/internal/base/store"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// purged stands in the ledger for every agent that is gone. No agent can have this name.
const purged = "(purged)"

func accountAt(key store.Key) account {
	name := key.FirstName()
	return account{name, key[len(name)+1:].FirstName()}
}

// disown moves what an agent spent to purged: the plane's total stays true, and a new agent of
// that name starts from nothing.
func disown(tx *store.Tx, name string) error {
	keys := ledger.Keys(tx, store.Range{Prefix: store.Name(name)})
	for _, key := range keys {
		own, err := read(tx, accountAt(key))
		if err != nil {
			return err
		}
		pool := account{purged, accountAt(key).date}
		day, err := read(tx, pool)
		if err != nil {
			return err
		}
		day.Charged += own.Charged
		for item, amount := range own.By {
			day.By[item] += amount
		}
		if err := ledger.Put(tx, pool.key(), day); err != nil {
			return err
		}
	}
	return ledger.DeleteKeys(tx, keys)
}

// Register serves SpendService.
func (m *Meter) Register(g *grpc.Server) { squadv1.RegisterSpendServiceServer(g, service{meter: m}) }

type service struct {
	squadv1.UnimplementedSpendServiceServer
	meter *Meter
}

func (s service) ListSpend(req *squadv1.ListSpendRequest, stream squadv1.SpendService_ListSpendServer) error {
	span := store.Range{Limit: paging.Most, Bytes: paging.Bytes}
	if req.GetAgent() != "" {
		name, err := s.meter.agents.Resolve(req.GetAgent())
		if err != nil {
			return err
		}
		span.Prefix = store.Name(name)
	}
	const century = 36_500
	since := time.Now().UTC().AddDate(0, 0, 1-int(min(cmp.Or(req.GetDays(), century), century))).Format(time.DateOnly)
	for {
		rows, last, err := s.meter.list(span, since)
		if err != nil || last == nil {
			return err
		}
		for batch := range slices.Chunk(rows, paging.Most) {
			if err := stream.Send(&squadv1.ListSpendResponse{Spend: batch}); err != nil {
				return err
			}
		}
		span.Past = last
	}
}

// list returns what was settled in a span of the ledger from a date on, and the span's last key.
func (m *Meter) list(span store.Range, since string) (rows []*squadv1.Spend, last store.Key, err error) {
	open := map[account][]*Reservation{}
	for key := range m.unsettled.Range {
		r := key.(*Reservation)
		open[r.account] = append(open[r.account], r)
	}
	err = m.db.View(func(tx *store.Tx) error {
		return ledger.Scan(tx, span, func(key store.Key, day *Day) bool {
			last = key
			acct := accountAt(key)
			for _, r := range open[acct] {
				day.By[r.item] -= r.Micros
			}
			for _, item := range slices.Sorted(maps.Keys(day.By)) {
				if acct.date >= since && day.By[item] > 0 {
					rows = append(rows, &squadv1.Spend{Agent: acct.agent, Day: acct.date, Item: item, Micros: day.By[item]})
				}
			}
			return true
		})
	})
	return rows, last, err
}
