// Package store owns the plane's bbolt file: its lock, its format version and its commits.
// Each feature declares its own tables; schema.go draws them all.
package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/squadplane/squad/proto/statedir"
)

// FileName is the store's name in the state directory.
const FileName = statedir.StoreName

type identity struct {
	Format int    `json:"format"`
	Plane  string `json:"plane"`
}

var (
	meta        = JSON[identity]("meta")
	identityKey = Key("identity")
)

// DB is an open store.
type DB struct {
	bolt *bolt.DB
	id   string

	mu      sync.Mutex
	waiting []*write
	leading bool
}

// Open locks the store in dir, making it if there is none and migrating it if it is from an earlier
// release. One that is damaged or from a newer release is refused without a byte of it being written.
func Open(dir string) (*DB, error) {
	path := filepath.Join(dir, FileName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path); err != nil {
			return nil, fmt.Errorf("creating %s: %w", path, err)
		}
	}
	id, err := inspect(path)
	if err != nil {
		return nil, err
	}
	b, err := open(path, false)
	if err != nil {
		return nil, err
	}
	db := &DB{bolt: b, id: id.Plane}
	if id.Format < Format {
		if err := db.migrate(id.Format); err != nil {
			return nil, errors.Join(fmt.Errorf("%s could not be converted from format %d to %d, and was left as it is: %w", path, id.Format, Format, err), b.Close())
		}
	}
	return db, nil
}

func open(path string, readOnly bool) (*bolt.DB, error) {
	b, err := bolt.Open(path, 0o600, &bolt.Options{
		ReadOnly: readOnly,
		Timeout:  time.Millisecond,
		// Writing the free list would make every commit pay for all that was ever deleted.
		NoFreelistSync: true,
		FreelistType:   bolt.FreelistMapType,
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("another squadd is running on %s; stop it, or give this one its own --state", filepath.Dir(path))
	case errors.Is(err, fs.ErrPermission):
		return nil, err
	case noRoom(err):
		return nil, Full(filepath.Dir(path), err)
	case err != nil:
		return nil, damaged(path, err)
	}
	return b, nil
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged (%w) and was left as it is; put a copy in its place, or move it away to start afresh", path, cause)
}

// create builds a store under another name and hard-links it into place, so that path is never half made.
func create(path string) error {
	draft := path + "." + rand.Text()
	b, err := open(draft, false)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	db := &DB{bolt: b, id: strings.ToLower(rand.Text()[:10])}
	if err := errors.Join(db.Update(db.putIdentity), b.Close()); err != nil {
		return err
	}
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir makes the names in dir survive a power cut.
func SyncDir(dir string) error { return statedir.Sync(dir) }

func inspect(path string) (*identity, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return nil, damaged(path, errors.New("it is empty"))
	}
	b, err := open(path, true)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	var id *identity
	err = b.View(func(tx *bolt.Tx) (err error) {
		if tx.Size() > info.Size() {
			return errors.New("it is cut short")
		}
		if id, err = meta.Get(&Tx{bolt: tx}, identityKey); err == nil && (id == nil || id.Format < 1) {
			return errors.New("it is not a squad store")
		}
		return err
	})
	if err != nil {
		return nil, damaged(path, err)
	}
	if id.Format > Format {
		return nil, fmt.Errorf("%s has format %d, from a newer squad (this one reads %d), and was left as it is; update squad", path, id.Format, Format)
	}
	return id, nil
}

// putIdentity records this build's format and the plane's id.
func (db *DB) putIdentity(tx *Tx) error {
	return meta.Put(tx, identityKey, &identity{Format: Format, Plane: db.id})
}

// PlaneID tells this plane from others on the same Docker engine.
func (db *DB) PlaneID() string { return db.id }

// Close saves the free list, which spares the next start a scan of the file, and releases the lock.
func (db *DB) Close() error {
	err := db.bolt.Update(func(*bolt.Tx) error {
		db.bolt.NoFreelistSync = false
		return nil
	})
	if noRoom(err) {
		err = nil // the next start scans instead
	}
	return errors.Join(err, db.bolt.Close())
}
