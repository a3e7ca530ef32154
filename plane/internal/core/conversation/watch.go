package conversation

import (
	"context"

	"github.com/squadplane/squad/plane/internal/base/paging"
	"github.com/squadplane/squad/plane/internal/base/store"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Watcher receives a conversation's changes. An error from any function ends the watch.
type Watcher struct {
	// Tail is how many of the latest entries follow a restart.
	Tail uint64
	// Restart says that what follows is from another conversation, after the cursor.
	Restart func(*squadv1.Cursor) error
	Entry   func(*squadv1.Entry) error
	Delta   func(*squadv1.Delta) error
	// Inbox is called on catching up after the start, a restart, or a change to the inbox.
	Inbox func(at *squadv1.Cursor) error
}

type snapshot struct {
	head   *squadv1.Cursor
	inbox  uint64
	chunks []chunk
	next   uint64
}

// Watch follows an agent's log after from, which may be nil, until ctx ends or w fails. When
// another conversation becomes current, w gets the rest of the old one first.
func (l *Log) Watch(ctx context.Context, name string, from *squadv1.Cursor, w Watcher) error {
	h := l.hub(name)
	at := &squadv1.Cursor{Conversation: from.GetConversation(), Seq: from.GetSeq()}
	var seen snapshot
	for fresh := true; ; fresh = false {
		changed := h.changed.Next()
		now, err := l.snapshot(name, h, seen.next)
		if err != nil {
			return err
		}
		if now.head.GetConversation() != at.GetConversation() {
			if err := l.send(at, ^uint64(0), w); err != nil {
				return err
			}
			at.Conversation, at.Seq = now.head.GetConversation(), now.head.GetSeq()-min(now.head.GetSeq(), w.Tail)
			if err := w.Restart(&squadv1.Cursor{Conversation: at.GetConversation(), Seq: at.GetSeq()}); err != nil {
				return err
			}
			fresh = true
		}
		if err := l.send(at, now.head.GetSeq(), w); err != nil {
			return err
		}
		if fresh || now.inbox != seen.inbox {
			if err := w.Inbox(at); err != nil {
				return err
			}
		}
		for _, delta := range join(now.chunks) {
			if err := w.Delta(delta); err != nil {
				return err
			}
		}
		seen = now
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (l *Log) snapshot(name string, h *hub, next uint64) (_ snapshot, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return snapshot{}, deleted(name)
	}
	if h.head == nil {
		if h.head, err = l.db.Read(func(tx *store.Tx) (*squadv1.Cursor, error) { return Head(tx, name) }); err != nil {
			return snapshot{}, err
		}
	}
	return snapshot{
		head: h.head, inbox: h.inbox,
		chunks: h.chunks[max(next, h.first)-h.first:], next: h.first + uint64(len(h.chunks)),
	}, nil
}

// send moves at up to the seq end, a page at a time so that no read waits on the watcher.
func (l *Log) send(at *squadv1.Cursor, end uint64, w Watcher) error {
	for at.GetSeq() < end {
		batch, err := l.db.Read(func(tx *store.Tx) ([]*squadv1.Entry, error) {
			return List(tx, Span{Conversation: at.GetConversation(), After: at.GetSeq(), Limit: int(min(end-at.GetSeq(), paging.Most)), Bytes: paging.Bytes})
		})
		if err != nil || len(batch) == 0 {
			return err
		}
		for _, e := range batch {
			if err := w.Entry(e); err != nil {
				return err
			}
			at.Seq = e.GetSeq()
		}
	}
	return nil
}
