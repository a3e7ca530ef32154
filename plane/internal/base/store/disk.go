package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/docker/go-units"

	"github.com/squadplane/squad/plane/internal/base/fault"
)

// minFree is the free space below which HealthCheck fails.
const minFree = 100 << 20

// ErrFull means that a write found no room.
var ErrFull = errors.New("there is no room left on the disk")

// noRoom matches the error's text, because bbolt does not wrap the errors of growing its file.
func noRoom(err error) bool {
	return err != nil && slices.ContainsFunc([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}, func(full syscall.Errno) bool {
		return strings.HasSuffix(err.Error(), full.Error())
	})
}

// Full turns a disk-full error into one that names dir and the fix. It returns any other as it is.
func Full(dir string, err error) error {
	if !noRoom(err) || fault.Of(err) != "" {
		return err
	}
	return fault.Exhausted.New("%w that holds %s (%w); this was not saved, and what was saved before is unharmed. Free some space", ErrFull, dir, err)
}

func (db *DB) dir() string { return filepath.Dir(db.bolt.Path()) }

func (db *DB) writeError(err error) error {
	if noRoom(err) {
		return Full(db.dir(), err)
	}
	return fmt.Errorf("writing the store: %w", err)
}

// HealthCheck makes a commit, and says how much room there is for more.
func (db *DB) HealthCheck(context.Context) (string, error) {
	if err := db.Update(db.putIdentity); err != nil {
		return "", err
	}
	info, err := os.Stat(db.bolt.Path())
	if err != nil {
		return "", fmt.Errorf("%w, so all that is written now is lost when squadd stops; put the file back, or keep squadd running and run `squad backup`", err)
	}
	var disk syscall.Statfs_t
	if err := syscall.Statfs(db.dir(), &disk); err != nil {
		return "", err
	}
	free := float64(disk.Bavail) * float64(disk.Bsize)
	if free < minFree {
		return "", fmt.Errorf("the disk that holds %s has only %s left, and turns wait when it is full; free some space", db.dir(), units.BytesSize(free))
	}
	return fmt.Sprintf("takes writes; %s, with %s free on its disk", units.BytesSize(float64(info.Size())), units.BytesSize(free)), nil
}
