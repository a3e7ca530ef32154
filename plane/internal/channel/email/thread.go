package email

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
)

const (
	// The caps, for a UTC day, end a loop with a program that does not mark its mail as automatic.
	maxPerThread, maxPerSender = 30, 200
	threadLife                 = 90 * 24 * time.Hour
)

// thread is what an answer to a sender's latest mail needs.
type thread struct {
	Subject    string    `json:"subject"`
	References []string  `json:"references"`
	Heard      time.Time `json:"heard"`
}

var (
	threads  = store.JSON[thread]("email_threads")
	answered = store.JSON[int]("email_answered")
)

func (a *arrival) threadID() string {
	sum := sha256.Sum256([]byte(a.From + " " + a.Thread()))
	return fmt.Sprintf("%x", sum[:12])
}

func (a *arrival) remember(tx *store.Tx) error {
	return threads.Put(tx, store.Name(a.threadID()), &thread{a.Subject, a.ReplyReferences(), time.Now()})
}

// count counts the mail against today's caps for its sender and its thread, if both have room.
func (a *arrival) count(tx *store.Tx) (room bool, _ error) {
	sender, inThread := store.Name(a.From), store.Name(a.From).Name(a.threadID())
	all, err := answered.Get(tx, sender)
	here, err2 := answered.Get(tx, inThread)
	all, here = cmp.Or(all, new(0)), cmp.Or(here, new(0))
	if err = errors.Join(err, err2); err != nil || *all >= maxPerSender || *here >= maxPerThread {
		return false, err
	}
	err = errors.Join(answered.Put(tx, sender, new(*all+1)), answered.Put(tx, inThread, new(*here+1)))
	return err == nil, err
}

// sweep starts a new day: it resets the caps, and forgets old threads.
func sweep(tx *store.Tx) error {
	var old []store.Key
	err := threads.Scan(tx, store.Range{}, func(key store.Key, t *thread) bool {
		if time.Since(t.Heard) > threadLife {
			old = append(old, slices.Clone(key))
		}
		return true
	})
	return errors.Join(err, threads.DeleteKeys(tx, old), answered.DeleteAll(tx, nil))
}
