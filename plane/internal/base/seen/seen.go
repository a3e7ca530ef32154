// Package seen remembers which ids have been handled, across restarts, so that a delivery that
// comes twice is handled once.
package seen

import (
	"crypto/sha256"
	"errors"

	"github.com/squadplane/squad/plane/internal/base/store"
)

// Set keeps the latest ids of each scope in two buckets: NAME (scope, hash of an id → nothing) and
// NAME_order (scope, number → that hash).
type Set struct {
	ids   store.Table[struct{}]
	order store.Table[[]byte]
	keep  uint64
}

// New declares a set that keeps so many ids in a scope.
func New(name string, keep uint64) Set {
	return Set{ids: store.JSON[struct{}](name), order: store.JSON[[]byte](name + "_order"), keep: keep}
}

func hash(id string) []byte {
	sum := sha256.Sum256([]byte(id))
	return sum[:16]
}

func key(scope store.Key, hash []byte) store.Key { return append(scope.Name(""), hash...) }

// Has says whether an id has been added.
func (s Set) Has(tx *store.Tx, scope store.Key, id string) bool {
	return len(s.ids.Keys(tx, store.Range{Prefix: key(scope, hash(id))})) > 0
}

// Add remembers an id, and forgets the oldest if the scope is full.
func (s Set) Add(tx *store.Tx, scope store.Key, id string) error {
	n, sum := uint64(1), hash(id)
	for _, last := range s.order.Keys(tx, store.Range{Prefix: scope, Backwards: true, Limit: 1}) {
		n = last.LastNumber() + 1
	}
	if n > s.keep {
		oldest, err := s.order.Get(tx, scope.Number(n-s.keep))
		if oldest != nil {
			err = errors.Join(s.ids.Delete(tx, key(scope, *oldest)), s.order.Delete(tx, scope.Number(n-s.keep)))
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(s.ids.Put(tx, key(scope, sum), &struct{}{}), s.order.Put(tx, scope.Number(n), &sum))
}

// Forget empties every scope that starts with prefix.
func (s Set) Forget(tx *store.Tx, prefix store.Key) error {
	return errors.Join(s.ids.DeleteAll(tx, prefix), s.order.DeleteAll(tx, prefix))
}
