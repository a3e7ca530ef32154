package seen_test

import (
	"errors"
	"testing"

	"github.com/squadplane/squad/plane/internal/base/seen"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/planetest"
)

func TestASetOfIDsKeepsTheLatestOfEachScope(t *testing.T) {
	db, err := store.Open(t.TempDir())
	planetest.Must(t, err)
	defer db.Close()
	set, a, b := seen.New("ids", 2), store.Name("a"), store.Name("b")
	planetest.Must(t, db.Update(func(tx *store.Tx) error {
		err := errors.Join(set.Add(tx, a, "1"), set.Add(tx, b, "1"), set.Add(tx, a, "2"), set.Add(tx, a, "3"))
		if set.Has(tx, a, "1") || !set.Has(tx, a, "2") || !set.Has(tx, b, "1") || set.Has(tx, b, "2") {
			t.Error("it kept the wrong ids")
		}
		return err
	}))
}
