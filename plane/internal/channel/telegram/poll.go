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
	// offsetLife is longer than the day for which Telegram keeps an update, and shorter than the quiet
	// week after which it restarts their numbers, perhaps below the offset.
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

// loop listens for every bot until ctx ends.
func (t *telegram) loop(ctx context.Context) {
	t.mu.Lock()
	t.ctx = ctx
	keys, _ := t.DB.Read(func(tx *store.Tx) ([]store.Key, error) { return bots.Keys(tx, store.Range{}), nil })
	for _, key := range keys {
		t.startLocked(key.FirstName())
	}
	t.mu.Unlock()

	<-ctx.Done()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ctx = nil
	for name := range t.pollers {
		t.stopLocked(name)
	}
}

func (t *telegram) startLocked(name string) {
	rec, err := t.find(name)
	if err != nil {
		slog.Error("a Telegram bot could not be read", "agent", name, "error", err)
	}
	if rec == nil || t.ctx == nil {
		return
	}
	ctx, cancel := context.WithCancel(t.ctx)
	p := &poller{cancel: cancel, done: make(chan struct{})}
	t.pollers[name] = p
	go func() {
		defer close(p.done)
		t.listen(ctx, name, rec.ID, p)
	}()
}

func (t *telegram) stopLocked(name string) {
	if p := t.pollers[name]; p != nil {
		p.cancel()
		<-p.done
		delete(t.pollers, name)
	}
}

// listen polls until ctx ends, and says once when that stops working and once when it works again.
func (t *telegram) listen(ctx context.Context, name string, id int64, p *poller) {
	for wait := time.Duration(0); ; {
		err := t.poll(ctx, name, id, wait > 0)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			if p.problem.Store(""); wait > 0 {
				t.Feed.Say(feed.Line{Agent: name, Label: channel, Text: "listening again"})
			}
			wait = 0
			continue
		}
		if p.problem.Store(err.Error()); wait == 0 {
			t.Feed.Say(feed.Line{Agent: name, Label: channel, Text: err.Error() + "; trying again", Failed: true})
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
func (t *telegram) poll(ctx context.Context, name string, id int64, atOnce bool) error {
	c, err := t.client(name, id)
	if err != nil {
		return err
	}
	key := store.Number(uint64(id))
	at, err := t.DB.Read(func(tx *store.Tx) (*offset, error) { return offsets.Get(tx, key) })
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
			t.pressed(ctx, name, c, u.Press)
		}
		stop := false
		err := t.DB.Update(func(tx *store.Tx) (err error) {
			if u.Message != nil {
				stop, err = t.receive(tx, name, u.Message)
			}
			return errors.Join(err, offsets.Put(tx, key, &offset{u.ID + 1, time.Now()}))
		})
		if err == nil && stop {
			_, err = t.Turns.Stop(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
