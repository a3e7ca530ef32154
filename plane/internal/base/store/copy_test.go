package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestACopyHasEveryRecordAndNothingDeleted(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	kept, left := JSON[string]("kept"), JSON[string]("left")
	db, err := Open(t.TempDir())
	check(err)
	defer db.Close()
	const records = 5
	big := strings.Repeat("x", copyBatch/4)
	check(db.Update(func(tx *Tx) error {
		for range records {
			n, err := kept.Next(tx)
			check(errors.Join(err, kept.Put(tx, Number(n), &big)))
		}
		return errors.Join(kept.Put(tx, Name("gone"), new("canary")), left.Put(tx, Name("a"), new("canary")))
	}))
	check(db.Update(func(tx *Tx) error { return kept.Delete(tx, Name("gone")) }))

	dir := t.TempDir()
	check(db.View(func(tx *Tx) error { return tx.CopyTo(filepath.Join(dir, FileName), left.Bucket()) }))
	if raw, _ := os.ReadFile(filepath.Join(dir, FileName)); bytes.Contains(raw, []byte("canary")) {
		t.Error("the copy has what was deleted or left out")
	}
	copied, err := Open(dir)
	check(err)
	defer copied.Close()
	check(copied.Update(func(tx *Tx) error {
		next, err := kept.Next(tx)
		if n := len(kept.Keys(tx, Range{})); n != records || next != records+1 {
			t.Errorf("%d records, and the next number is %d", n, next)
		}
		return err
	}))
}
