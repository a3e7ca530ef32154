package email

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-imap/v2"

	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/proto/backoff"
)

var reconnect = backoff.Policy{First: time.Second, Longest: 2 * time.Minute}

const (
	// refusedBackoff is the wait after a refused password. Faster retries could lock the account.
	refusedBackoff = 15 * time.Minute
	// renewIdle is under the time after which routers forget a silent connection.
	renewIdle  = 9 * time.Minute
	stepWithin = 10 * time.Minute
	// clockSlack allows for the server's clock, and for mail that is filed out of order.
	clockSlack = 10 * time.Minute
)

// cursor is how far the inbox has been handled.
type cursor struct {
	Mailbox  string   `json:"mailbox"`
	Validity uint32   `json:"validity"`
	UID      imap.UID `json:"uid"`
	// Floor is the time before which mail is ignored. Old mail gets a new UID when it is moved or
	// renumbered.
	Floor time.Time `json:"floor"`
	// Latest is when the newest mail that has been handled arrived.
	Latest time.Time `json:"latest"`
}

// alignWith fits the cursor to an inbox that now ends at end. A new mailbox is read from there on.
// One whose UIDs have changed is read again from shortly before the latest mail, and repeats are
// known by their Message-ID.
func (at *cursor) alignWith(end cursor) {
	switch {
	case at.Mailbox != end.Mailbox:
		*at = end
	case at.Validity != end.Validity:
		if at.Validity, at.UID = end.Validity, 0; at.Latest.Add(-clockSlack).After(at.Floor) {
			at.Floor = at.Latest.Add(-clockSlack)
		}
	}
}

func (l login) mailbox() string { return strings.ToLower(l.address) }

// openInbox opens the inbox read-only, and returns a cursor at its end.
func (c *session) openInbox() (cursor, error) {
	if !c.Caps().Has(imap.CapIdle) {
		return cursor{}, fault.Precondition.New("%s has no IDLE, so it can't say when mail arrives; use another provider", c.imap.address)
	}
	inbox, err := c.Select("INBOX", &imap.SelectOptions{ReadOnly: true}).Wait()
	if err != nil {
		return cursor{}, c.wrap(err)
	}
	return cursor{Mailbox: c.mailbox(), Validity: inbox.UIDValidity, UID: max(inbox.UIDNext, 1) - 1, Floor: time.Now().Add(-clockSlack)}, nil
}

// loop listens to the mailbox, whichever that is, until ctx ends.
func (b *mailbox) loop(ctx context.Context) {
	var current login
	stop := func() {}
	_ = b.changed.Each(ctx, func() error {
		l, err := b.login()
		if err == nil && l == current {
			return nil
		}
		stop()
		current, stop = l, func() {}
		if b.connected() != nil {
			b.problem.Store(nil)
			return nil
		} else if err != nil {
			b.report(err)
			return nil
		}
		listening, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		stop = func() { cancel(); <-done }
		go func() {
			defer close(done)
			b.listen(listening, l)
		}()
		return nil
	})
	stop()
}

// report says once when listening stops working, and once when it works again.
func (b *mailbox) report(err error) {
	if err != nil && b.problem.Swap(new(err.Error())) == nil {
		b.Feed.Say(feed.Line{Label: channel, Text: "can't fetch mail: " + err.Error(), Failed: true})
	} else if err == nil && b.problem.Swap(nil) != nil {
		b.Feed.Say(feed.Line{Label: channel, Text: "listening again"})
	}
}

func (b *mailbox) listen(ctx context.Context, l login) {
	for wait := time.Duration(0); ; {
		began := time.Now()
		err := b.follow(ctx, l)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errPassword):
			wait = refusedBackoff
		case time.Since(began) > reconnect.Longest && b.problem.Load() == nil:
			wait = 0
			continue // servers hang up now and then
		default:
			wait = reconnect.Next(wait)
		}
		b.report(err)
		if !backoff.Sleep(ctx, wait) {
			return
		}
	}
}

// follow handles what is waiting and then what arrives, until the connection fails.
func (b *mailbox) follow(ctx context.Context, l login) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stuck := time.AfterFunc(verifyWithin, cancel)
	defer stuck.Stop()
	var arrived broadcast.Signal
	c, err := b.dialIMAP(ctx, l, arrived.Fire)
	if err != nil {
		return err
	}
	end, err := c.openInbox()
	if err != nil {
		return err
	}
	err = b.DB.Update(func(tx *store.Tx) error {
		if !strings.EqualFold(ownAddress(b.settings()), l.address) {
			return errGone
		}
		return change(tx, func(s *state) { s.alignWith(end) })
	})
	for err == nil {
		more := arrived.Next()
		if err := b.catchUp(ctx, c, func() { stuck.Reset(stepWithin) }); err != nil {
			return err
		}
		b.report(nil)
		stuck.Reset(renewIdle + verifyWithin)
		err = c.wrap(c.idle(more))
	}
	return err
}

func (c *session) idle(more <-chan struct{}) error {
	idle, err := c.Idle()
	if err != nil {
		return err
	}
	select {
	case <-more:
	case <-time.After(renewIdle):
	case <-c.Closed():
	}
	return errors.Join(idle.Close(), idle.Wait())
}

// catchUp takes each new mail in a commit of its own, together with the cursor.
func (b *mailbox) catchUp(ctx context.Context, c *session, step func()) error {
	step()
	s, err := b.DB.Read(load)
	if err != nil {
		return err
	} else if s.Mailbox != c.mailbox() {
		return errGone
	}
	// SINCE goes by whole days, in the server's zone.
	found, err := c.UIDSearch(&imap.SearchCriteria{UID: []imap.UIDSet{{{Start: s.UID + 1}}}, Since: s.Floor.AddDate(0, 0, -2)}, nil).Wait()
	if err != nil {
		return c.wrap(err)
	}
	dropped := map[string]uint64{}
	defer func() {
		if len(dropped) > 0 {
			b.Feed.Say(feed.Line{Label: channel, Text: "dropped: " + tally(dropped)})
		}
	}()
	for _, uid := range slices.Sorted(slices.Values(found.AllUIDs())) {
		if uid <= s.UID { // "n:*" always includes the last message
			continue
		}
		step()
		a, err := c.arrival(uid, s.cursor)
		if err == nil {
			err = b.take(ctx, a)
		}
		if err != nil {
			return err
		}
		if a.dropped != "" {
			dropped[a.dropped]++
		}
	}
	return nil
}

func tally(counts map[string]uint64) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[reason], " ", reason))
	}
	return strings.Join(parts, ", ")
}
