package telegram

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/proto/backoff"
)

const (
	pollSeconds = 50
	// offsetLife is past the day for which Telegram keeps an update, and short of the silent week
	// after which it numbers them afresh, perhaps below the offset.
	offsetLife = 72 * time.Hour
)

// offset is the update to ask for next. It outlives a disconnection, so that nothing is replayed.
type offset struct {
	Next int64     `json:"next"`
	Set  time.Time `json:"set"`
}

var offsets = store.JSON[offset]("telegram_offsets")

type poller struct {
	cancel  context.CancelFunc
	done    chan struct{}
	problem atomic.Value // string
}

// Run listens for every bot until ctx ends.
func (b *Bots) Run(ctx context.Context) {
	b.mu.Lock()
	b.ctx = ctx
	keys, _ := store.Read(b.DB, func(tx *store.Tx) ([]store.Key, error) { return bots.Keys(tx, store.Range{}), nil })
	for _, key := range keys {
		b.startLocked(key.FirstName())
	}
	b.mu.Unlock()

	<-ctx.Done()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ctx = nil
	for name := range b.pollers {
		b.stopLocked(name)
	}
}

func (b *Bots) startLocked(name string) {
	rec, err := b.find(name)
	if err != nil {
		slog.Error("a Telegram bot could not be read", "agent", name, "error", err)
	}
	if rec == nil || b.ctx == nil {
		return
	}
	ctx, cancel := context.WithCancel(b.ctx)
	p := &poller{cancel: cancel, done: make(chan struct{})}
	b.pollers[name] = p
	go func() {
		defer close(p.done)
		b.listen(ctx, name, rec.ID, p)
	}()
}

func (b *Bots) stopLocked(name string) {
	if p := b.pollers[name]; p != nil {
		p.cancel()
		<-p.done
		delete(b.pollers, name)
	}
}

// listen polls until ctx ends, and says once when that stops working and once when it works again.
func (b *Bots) listen(ctx context.Context, name string, id int64, p *poller) {
	for wait := time.Duration(0); ; {
		err := b.poll(ctx, name, id, wait > 0)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			if p.problem.Store(""); wait > 0 {
				b.Feed.Say(feed.Line{Agent: name, Label: channel, Text: "listening again"})
			}
			wait = 0
			continue
		}
		if p.problem.Store(err.Error()); wait == 0 {
			b.Feed.Say(feed.Line{Agent: name, Label: channel, Text: err.Error() + "; trying again", Failed: true})
		}
		wait = backoff.Policy{First: time.Second, Longest: time.Minute}.Next(wait)
		if no, ok := errors.AsType[*refusal](err); ok {
			wait = max(wait, no.wait)
		}
		if !backoff.Sleep(ctx, wait) {
			return
		}
	}
}

// poll fetches a batch. Asking with an offset discards all before it, so each update is committed
// with its offset before the next poll.
func (b *Bots) poll(ctx context.Context, name string, id int64, atOnce bool) error {
	c, err := b.client(name, id)
	if err != nil {
		return err
	}
	key := store.Number(uint64(id))
	at, err := store.Read(b.DB, func(tx *store.Tx) (*offset, error) { return offsets.Get(tx, key) })
	if err != nil {
		return err
	}
	p := params{Timeout: pollSeconds, Allowed: []string{"message", "callback_query"}}
	if atOnce {
		p.Timeout = 0
	}
	if at != nil && time.Since(at.Set) < offsetLife {
		p.Offset = at.Next
	}
	updates, err := call[[]update](ctx, c, "getUpdates", p)
	if err != nil {
		return err
	}
	for _, u := range updates {
		// A press that is replayed after a crash finds its card decided.
		if u.Press != nil {
			b.pressed(ctx, name, c, u.Press)
		}
		stop := false
		err := b.DB.Update(func(tx *store.Tx) (err error) {
			if u.Message != nil {
				stop, err = b.receive(tx, name, u.Message)
			}
			return errors.Join(err, offsets.Put(tx, key, &offset{u.ID + 1, time.Now()}))
		})
		if err == nil && stop {
			_, err = b.Turns.Stop(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
