package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/proto/backoff"
	"github.com/squadplane/squad/proto/show"
)

var retry = backoff.Policy{First: time.Second, Longest: 10 * time.Minute}

const (
	// An item is given up once it is older than patience and has had leastAttempts, so that a plane
	// that was off for a week still tries.
	patience      = 24 * time.Hour
	leastAttempts = 8
	attemptTime   = 5 * time.Minute
	storeRetry    = 10 * time.Second
)

// verdict is a channel's word on whether, and when, to try again.
type verdict struct {
	error
	permanent bool
	wait      time.Duration
}

func (v *verdict) Unwrap() error { return v.error }

// Permanent marks a failure that trying again will not mend.
func Permanent(err error) error { return &verdict{error: err, permanent: true} }

// After marks a failure whose other end has said how long to wait.
func After(wait time.Duration, err error) error { return &verdict{error: err, wait: wait} }

// lane is one destination's goroutine, alive only while it has items. A destination that is down
// delays no other.
type lane struct{ again bool }

// Run sends what is queued, and what comes to be, until ctx ends.
func (o *Outbox) Run(ctx context.Context) {
	o.mu.Lock()
	o.ctx = ctx
	o.mu.Unlock()
	err := o.DB.View(func(tx *store.Tx) error {
		for _, key := range items.Keys(tx, store.Range{}) {
			o.kick(key[:len(key)-len(store.Number(0))])
		}
		return nil
	})
	if err != nil {
		slog.Error("the outbox could not be read", "error", err)
	}
	<-ctx.Done()
	o.mu.Lock()
	o.ctx = nil
	o.mu.Unlock()
	o.sending.Wait()
}

func (o *Outbox) kick(key store.Key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	ctx := o.ctx
	if l := o.lanes[string(key)]; l != nil {
		l.again = true
	} else if ctx != nil {
		o.lanes[string(key)] = &lane{again: true}
		o.sending.Go(func() {
			for o.more(key) {
				o.drain(ctx, key)
			}
		})
	}
}

// more says whether a lane may have new items, and retires it if not.
func (o *Outbox) more(key store.Key) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	l := o.lanes[string(key)]
	if !l.again {
		delete(o.lanes, string(key))
		return false
	}
	l.again = false
	return true
}

func (o *Outbox) drain(ctx context.Context, key store.Key) {
	for ctx.Err() == nil {
		first, err := o.DB.Read(func(tx *store.Tx) ([]*record, error) { return items.List(tx, store.Range{Prefix: key, Limit: 1}) })
		switch {
		case err != nil:
		case len(first) == 0:
			return
		case time.Until(first[0].Due) > 0:
			backoff.Sleep(ctx, time.Until(first[0].Due))
		default:
			err = o.attempt(ctx, first[0].item())
		}
		if err != nil {
			slog.Error("the outbox could not use the store, and will try again", "error", err)
			backoff.Sleep(ctx, storeRetry)
		}
	}
}

func (o *Outbox) send(ctx context.Context, item *Item) error {
	c, err := o.channel(item.To)
	if err != nil {
		return Permanent(err)
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTime)
	defer cancel()
	return c.Send(ctx, item)
}

// attempt tries an item once, and stores what came of it.
func (o *Outbox) attempt(ctx context.Context, item *Item) error {
	cause := o.send(ctx, item)
	if cause != nil && ctx.Err() != nil {
		return nil // the plane is stopping, which is not the item's fault
	}
	item.Attempts++
	v := &verdict{}
	errors.As(cause, &v)
	wait := min(max(v.wait, retry.After(item.Attempts)), patience)
	item.Due = time.Now().Add(wait)
	spent := item.Attempts >= leastAttempts && time.Since(item.Queued) > patience
	return o.DB.Update(func(tx *store.Tx) error {
		line := feed.Line{Agent: item.Agent, Label: "outbox"}
		switch {
		case !queued(tx, item):
			return nil
		case cause == nil:
			line.Text = fmt.Sprintf("the %s was %s", item.Kind, item.way())
			return errors.Join(items.Delete(tx, item.key()), o.Feed.Add(tx, line))
		case v.permanent:
			return errors.Join(items.Delete(tx, item.key()), o.lose(tx, item, cause))
		case spent:
			return errors.Join(items.Delete(tx, item.key()), o.lose(tx, item, fmt.Errorf("%w (gave up after %d attempts)", cause, item.Attempts)))
		case item.Attempts > 1:
			return rewrite(tx, item)
		}
		line.Text, line.Failed = fmt.Sprintf("the %s is not yet %s: %s; trying again in %s, and for a day", item.Kind, item.way(), cause, show.Duration(wait)), true
		return errors.Join(rewrite(tx, item), o.Feed.Add(tx, line))
	})
}
