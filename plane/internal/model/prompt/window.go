// Package prompt derives what the model sees from a conversation's log, and plans how to condense
// it when it outgrows the model's context.
package prompt

import (
	"fmt"
	"hash/fnv"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/model/llm"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// bytesPerToken errs low for prose and code, so that estimates err high.
	bytesPerToken = 3
	// framing covers the tokens that a provider puts around a reply when it is sent back.
	framing = 64
)

// Window is a conversation encoded for one model. Each message is encoded once.
type Window struct {
	thread *llm.Thread
	reader *reader
	prefix uint64
	at     *squadv1.Cursor

	// The provider last counted so many tokens, when the thread had that size.
	countedTokens, countedSize int64
	// exact says that it did so under this prefix, whose size is prefixSize.
	exact      bool
	prefixSize int64
}

// Open returns the window on a view of the log, up to head. It brings old, which may be nil, up to
// date if it can, and otherwise starts afresh.
func Open(tx *store.Tx, old *Window, head *squadv1.Cursor, view conversation.View, target llm.Target, prefix llm.Prefix) (*Window, error) {
	id := identify(view.Audience, target, prefix)
	if old != nil && view.Audience == "" && old.prefix == id && old.at.GetConversation() == head.GetConversation() {
		usable := true
		err := conversation.Scan(tx, conversation.Span{Conversation: head.GetConversation(), After: old.at.GetSeq()}, func(e *squadv1.Entry) bool {
			if usable = !rewrites(e); usable {
				old.Apply(e)
			}
			return usable
		})
		if err != nil || usable {
			old.Reached(head.GetSeq())
			return old, err
		}
	}
	m, err := load(tx, head, view)
	if err != nil {
		return nil, err
	}
	w := &Window{thread: llm.NewThread(target, prefix), prefix: id, at: &squadv1.Cursor{Conversation: head.GetConversation(), Seq: head.GetSeq()}}
	w.prefixSize = w.thread.Size()
	w.reader = m.replay(func(it item) {
		w.thread.Append(it.Message)
		// A count from before a rewrite is of another history. An entry not yet logged has no seq.
		if seq := it.entry.GetSeq(); it.Role == llm.Assistant && (seq == 0 || seq > m.rewritten) {
			w.count(it.entry.GetReply())
		}
	})
	m.head, m.kept, m.tail, m.summary = nil, nil, nil, nil // the closure above outlives them
	return w, nil
}

// identify hashes what a count of tokens depends on. The high half stands for the model and whose
// history it was given, and the low half for those and the prefix.
func identify(audience string, target llm.Target, prefix llm.Prefix) uint64 {
	h := fnv.New32a()
	fmt.Fprintf(h, "%v\n%s", target, audience)
	high := uint64(h.Sum32()) << 32
	fmt.Fprintln(h, prefix.ParallelCalls, prefix.System)
	for _, t := range prefix.Tools {
		fmt.Fprintf(h, "%s %s %s\n", t.Name, t.Description, []byte(t.Schema))
	}
	return high | uint64(h.Sum32())
}

func (w *Window) count(reply *squadv1.Reply) {
	u := reply.GetUsage()
	tokens := u.GetInputTokens() + u.GetCachedInputTokens() + u.GetCacheWriteTokens() + u.GetOutputTokens() + framing
	switch history := w.thread.Size() - w.prefixSize; {
	case reply.GetPrefix() == w.prefix:
		w.countedTokens, w.countedSize, w.exact = tokens, w.thread.Size(), true
	// Under another prompt or other tools, the same model's count still bounds the history. It
	// would miss reasoning that is sent back only under this prefix, if there were any.
	case reply.GetPrefix()>>32 == w.prefix>>32 && !w.exact && tokens < history/bytesPerToken:
		w.countedTokens, w.countedSize = tokens, history
	}
}

// Apply takes in an entry that is about to be logged. It must not be a Summary or a Drop.
func (w *Window) Apply(e *squadv1.Entry) { w.reader.apply(e) }

// Reached notes that the window has read the log up to seq.
func (w *Window) Reached(seq uint64) { w.at.Seq = seq }

// Prefix is what a Reply records when the provider counted its usage.
func (w *Window) Prefix() uint64 { return w.prefix }

// Bytes is the memory that the window uses.
func (w *Window) Bytes() int { return w.thread.Bytes() }

// Prompt is a history that is ready to send.
type Prompt struct {
	Thread *llm.Thread
	// Bound is a number of tokens that it cannot exceed: the last count, plus one for each byte
	// since. Estimate is what it more likely has.
	Bound, Estimate int64
}

// Prompt ends the open step and returns what to send.
func (w *Window) Prompt() Prompt {
	w.reader.settle()
	since := w.thread.Size() - w.countedSize
	return Prompt{Thread: w.thread, Bound: w.countedTokens + since, Estimate: w.countedTokens + since/bytesPerToken}
}

// Single is the Prompt of one question, outside any conversation.
func Single(target llm.Target, system, question string) Prompt {
	thread := llm.NewThread(target, llm.Prefix{System: system})
	thread.Append(llm.Message{Role: llm.User, Text: question})
	return Prompt{Thread: thread, Bound: thread.Size(), Estimate: thread.Size() / bytesPerToken}
}
