package store

import (
	"fmt"
	"os"
	"runtime/debug"

	bolt "go.etcd.io/bbolt"
)

// Tx is a transaction. Keep it short, and never wait on anything inside one.
type Tx struct {
	bolt      *bolt.Tx
	committed []func()
}

// OnCommit runs fn once the transaction is on disk, before Update returns and before any later
// commit. Use it to update what is cached in memory. fn must not call Update.
func (tx *Tx) OnCommit(fn func()) { tx.committed = append(tx.committed, fn) }

// View reads a consistent state.
func (db *DB) View(fn func(*Tx) error) error {
	return db.bolt.View(func(tx *bolt.Tx) error { return fn(&Tx{bolt: tx}) })
}

// Read is View for a function with a result.
func (db *DB) Read[T any](fn func(*Tx) (T, error)) (value T, err error) {
	err = db.View(func(tx *Tx) (err error) {
		value, err = fn(tx)
		return err
	})
	return value, err
}

type write struct {
	fn   func(*Tx) error
	err  error
	wake chan bool // true: it is your turn to commit
}

// Update commits fn's changes, or none if it fails. It starts at once, sharing a commit only with
// writers that were already waiting. fn runs again if one of those fails, so it must leave every
// effect outside the store to OnCommit. A panic in fn, or in an OnCommit function, ends the process.
func (db *DB) Update(fn func(*Tx) error) error {
	defer exitOnPanic()
	w := &write{fn: fn, wake: make(chan bool, 1)}
	db.mu.Lock()
	db.waiting = append(db.waiting, w)
	follow := db.leading
	db.leading = true
	db.mu.Unlock()
	if follow && !<-w.wake {
		return w.err
	}

	db.mu.Lock()
	batch := db.waiting
	db.waiting = nil
	db.mu.Unlock()

	db.commit(batch)

	db.mu.Lock()
	if db.leading = len(db.waiting) > 0; db.leading {
		db.waiting[0].wake <- true
	}
	db.mu.Unlock()
	for _, done := range batch {
		done.wake <- false
	}
	return w.err
}

// exitOnPanic keeps a panic from reaching a caller that would recover, as net/http does. The plane
// could not go on: the writers that share the commit would wait for ever, and memory may lag behind
// the store. A restart loses nothing that was committed.
func exitOnPanic() {
	if p := recover(); p != nil {
		fmt.Fprintf(os.Stderr, "panic while writing the store: %v\n\n%s", p, debug.Stack())
		os.Exit(2)
	}
}

func (db *DB) commit(batch []*write) {
	if len(batch) == 0 {
		return
	}
	var tx Tx
	failed := -1
	err := db.bolt.Update(func(b *bolt.Tx) error {
		tx.bolt = b
		for i, w := range batch {
			if w.err = w.fn(&tx); w.err != nil {
				failed = i
				return w.err
			}
		}
		return nil
	})
	switch {
	case failed == 0:
		db.commit(batch[1:])
	case failed > 0:
		// It failed on a state that was then rolled back, so it runs again on the real one.
		db.commit(batch[:failed])
		db.commit(batch[failed:])
	case err != nil:
		for _, w := range batch {
			w.err = db.writeError(err)
		}
	default:
		for _, fn := range tx.committed {
			fn()
		}
	}
}
