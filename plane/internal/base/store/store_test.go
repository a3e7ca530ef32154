package store

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

var numbers = JSON[uint64]("numbers")

func opened(t *testing.T) *DB {
	t.Helper()
	db, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func TestAFailedWriterTakesNobodyElseWithIt(t *testing.T) {
	db, refused := opened(t), errors.New("refused")
	var writers sync.WaitGroup
	var announced atomic.Int64
	for n := range uint64(300) {
		writers.Go(func() {
			err := db.Update(func(tx *Tx) error {
				tx.OnCommit(func() { announced.Add(1) })
				if err := numbers.Put(tx, Number(n), &n); err != nil || n%3 > 0 {
					return err
				}
				return refused
			})
			if errors.Is(err, refused) != (n%3 == 0) {
				t.Errorf("writer %d got %v", n, err)
			}
		})
	}
	writers.Wait()
	kept, err := db.Read(func(tx *Tx) ([]*uint64, error) { return numbers.List(tx, Range{}) })
	if err != nil || len(kept) != 200 || announced.Load() != 200 || slices.ContainsFunc(kept, func(n *uint64) bool { return *n%3 == 0 }) {
		t.Errorf("%d kept, %d announced, %v", len(kept), announced.Load(), err)
	}
}

func TestARangeStaysInsideItsPrefix(t *testing.T) {
	db, b := opened(t), Name("b")
	err := db.Update(func(tx *Tx) (err error) {
		for _, name := range []string{"a", "b", "bb"} {
			for n := range uint64(5) {
				err = errors.Join(err, numbers.Put(tx, Name(name).Number(n), &n))
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		Range
		want []uint64
	}{
		{Range{Prefix: b}, []uint64{0, 1, 2, 3, 4}},
		{Range{Prefix: b, Past: b.Number(2)}, []uint64{3, 4}},
		{Range{Prefix: b, Past: b.Number(2), Backwards: true}, []uint64{1, 0}},
		{Range{Prefix: b, Backwards: true, Limit: 2}, []uint64{4, 3}},
		{Range{Prefix: Name("bb"), Backwards: true, Bytes: 3}, []uint64{4, 3, 2}},
		{Range{Prefix: Name("c"), Backwards: true}, nil},
	} {
		got, _ := db.Read(func(tx *Tx) (got []uint64, _ error) {
			for _, key := range numbers.Keys(tx, c.Range) {
				got = append(got, key.LastNumber())
			}
			return got, nil
		})
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v gave %v", c.Range, got)
		}
	}
}

// Writers share commits, so one agent's read can come just after another's /clear.
func TestGoingBackwardsCrossesWhatTheCommitHasDeleted(t *testing.T) {
	const each = 2000
	db := opened(t)
	err := db.Update(func(tx *Tx) (err error) {
		for n := range uint64(3 * each) {
			err = errors.Join(err, numbers.Put(tx, Number(n/each).Number(n), &n))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	err = db.Update(func(tx *Tx) error {
		for i, gone := range []uint64{1, 2, 0} {
			if err := numbers.DeleteAll(tx, Number(gone)); err != nil {
				return err
			}
			if got := len(numbers.Keys(tx, Range{Backwards: true})); got != (2-i)*each {
				t.Fatalf("without part %d, there are %d keys", gone, got)
			}
			if last := numbers.Keys(tx, Range{Prefix: Number(0), Backwards: true, Limit: 1}); gone != 0 && (len(last) == 0 || last[0].LastNumber() != each-1) {
				t.Fatalf("without part %d, part 0 ends at %v", gone, last)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
