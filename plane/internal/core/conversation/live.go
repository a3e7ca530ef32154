package conversation

import (
	"strings"
	"sync"

	"github.com/squadplane/squad/plane/internal/base/broadcast"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// liveBytes is how much unfinished output a slow watcher can fall behind by and miss nothing.
	liveBytes = 256 << 10
	// chunkCost stands for a chunk's header, so that one-byte chunks are bounded too.
	chunkCost = 32
)

type chunk struct {
	kind squadv1.DeltaKind
	text string
}

// hub is what one agent's watchers read besides the store. Keeping the head and the deltas under
// one lock is what keeps a delta from arriving after the entry that replaces it.
type hub struct {
	changed broadcast.Signal

	mu     sync.Mutex
	head   *squadv1.Cursor // nil until first needed
	inbox  uint64          // counts changes to the inbox
	chunks []chunk
	first  uint64 // the number of chunks ever dropped
	size   int
	closed bool
}

func (l *Log) hub(name string) *hub {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hubs[name] == nil {
		l.hubs[name] = &hub{}
	}
	return l.hubs[name]
}

func (l *Log) closeHub(name string) {
	h := l.hub(name)
	h.change(func() { h.closed = true })
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.hubs, name)
}

func (h *hub) change(fn func()) {
	h.mu.Lock()
	fn()
	h.mu.Unlock()
	h.changed.Fire()
}

func (h *hub) advance(head *squadv1.Cursor, settles bool) {
	h.change(func() {
		h.head = head
		if settles {
			h.first += uint64(len(h.chunks))
			h.chunks, h.size = nil, 0
		}
	})
}

// Stream shows text in the making to an agent's watchers. It must be valid, and never blocks.
func (l *Log) Stream(name string, kind squadv1.DeltaKind, text string) {
	h := l.hub(name)
	h.change(func() {
		h.chunks = append(h.chunks, chunk{kind, text})
		h.size += len(text) + chunkCost
		// A reply's text is kept whole: the output cap bounds it.
		for h.size > liveBytes && len(h.chunks) > 1 && h.chunks[0].kind != squadv1.DeltaKind_DELTA_KIND_TEXT {
			h.size -= len(h.chunks[0].text) + chunkCost
			h.chunks = h.chunks[1:]
			h.first++
		}
	})
}

// InboxChanged tells an agent's watchers to look at its inbox again.
func (l *Log) InboxChanged(name string) {
	h := l.hub(name)
	h.change(func() { h.inbox++ })
}

// join makes one delta of each run of chunks of a kind.
func join(chunks []chunk) []*squadv1.Delta {
	var deltas []*squadv1.Delta
	for len(chunks) > 0 {
		var text strings.Builder
		kind := chunks[0].kind
		for ; len(chunks) > 0 && chunks[0].kind == kind && text.Len() < liveBytes; chunks = chunks[1:] {
			text.WriteString(chunks[0].text)
		}
		deltas = append(deltas, &squadv1.Delta{Kind: kind, Text: text.String()})
	}
	return deltas
}
