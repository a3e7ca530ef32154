package tui

import (
	"slices"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// keptBlocks is how much of a conversation stays in memory while the window follows its end.
	keptBlocks = 2000
	// glimpse is how many of the last rows are shown of reasoning, and of a running call's output.
	glimpse = 4
)

// transcript is a conversation as a scroll: its entries, then text that is still streaming, the card and the status.
type transcript struct {
	scroll
	// at is the last entry in memory, and oldest the seq of the first.
	at     *pb.Cursor
	oldest uint64

	entries map[*block]*entry
	// ends records how each turn ended.
	ends         map[uint64]*pb.TurnEnd
	live         []draft
	card, status *block
}

// entry is an entry with the way that it is shown.
type entry struct {
	*pb.Entry
	unfold, raw bool
	laid        *render.Block
}

// draft is text that is still streaming.
type draft struct {
	*block
	kind   pb.DeltaKind
	stream *render.Stream
}

func newTranscript(card, status func(width int) render.Lines) *transcript {
	t := &transcript{entries: map[*block]*entry{}, ends: map[uint64]*pb.TurnEnd{}}
	t.card, t.status = t.insert(&block{layout: card, spaced: true}, nil), t.insert(&block{layout: status}, nil)
	return t
}

// end is the first block after what is settled.
func (t *transcript) end() *block {
	if len(t.live) > 0 {
		return t.live[0].block
	}
	return t.card
}

// restart forgets everything: entries follow from the cursor.
func (t *transcript) restart(at *pb.Cursor) {
	t.dropDrafts()
	t.at = at
	t.wipe()
	clear(t.ends)
}

// wipe empties the pane. What it showed becomes older history.
func (t *transcript) wipe() {
	for t.first != t.end() {
		t.remove(t.first)
	}
	clear(t.entries)
	t.oldest = t.at.GetSeq() + 1
	t.follow()
}

func (t *transcript) place(e *pb.Entry, before *block) *block {
	if e.GetEnd() != nil {
		t.ends[e.GetTurn()] = e.GetEnd()
	}
	shown := &entry{Entry: e}
	b := &block{spaced: e.GetMessage() != nil || e.GetCommand() != nil || e.GetReply() != nil}
	b.layout = func(width int) render.Lines {
		if e.GetApproval().GetState() == pb.ApprovalState_APPROVAL_STATE_PENDING {
			// While it is pending it stands at the end, and afterwards its decision has an entry.
			return render.NewBlock()
		}
		shown.laid = render.Entry(shown.Entry, render.View{Width: width, Unfold: shown.unfold, Raw: shown.raw, End: t.ends[e.GetTurn()]})
		return shown.laid
	}
	t.entries[b] = shown
	return t.insert(b, before)
}

// add takes the next entry.
func (t *transcript) add(e *pb.Entry) {
	t.at = &pb.Cursor{Conversation: t.at.GetConversation(), Seq: e.GetSeq()}
	b := t.place(e, t.end())
	if e.GetReply() != nil || e.GetResult() != nil || e.GetNotice() != nil || e.GetEnd() != nil {
		if slices.ContainsFunc(t.live, func(d draft) bool { return d.block == t.top.block }) {
			// Someone reading a reply as it streams keeps their place in it.
			t.top.block = b
		}
		t.dropDrafts()
	}
	if len(e.GetEnd().GetSent()) > 0 {
		// The answer was laid out before it was known to go anywhere.
		for at, shown := range t.entries {
			if shown.GetTurn() == e.GetTurn() && shown.GetReply() != nil {
				at.stale()
			}
		}
	}
	for t.following() && t.count > keptBlocks {
		if old := t.entries[t.first]; old != nil {
			if t.oldest = old.GetSeq() + 1; old.GetEnd() != nil {
				delete(t.ends, old.GetTurn())
			}
		}
		delete(t.entries, t.first)
		t.remove(t.first)
	}
}

// prepend takes the page of entries before the oldest.
func (t *transcript) prepend(page []*pb.Entry) {
	for _, e := range slices.Backward(page) {
		t.place(e, t.first)
		t.oldest = e.GetSeq()
	}
}

func (t *transcript) dropDrafts() {
	for _, d := range t.live {
		t.remove(d.block)
	}
	t.live = nil
}

func (t *transcript) stream(delta *pb.Delta) {
	i := slices.IndexFunc(t.live, func(d draft) bool { return d.kind == delta.GetKind() })
	if i < 0 {
		d := draft{block: new(block), kind: delta.GetKind(), stream: render.NewOutput(render.Dim, t.width)}
		var shown render.Lines = lastRows{d.stream, glimpse}
		if d.spaced = d.kind == pb.DeltaKind_DELTA_KIND_TEXT; d.spaced {
			d.stream = render.NewStream(t.width)
			shown = d.stream
		}
		d.layout = func(width int) render.Lines {
			d.stream.Resize(width)
			return shown
		}
		t.insert(d.block, t.card)
		i, t.live = len(t.live), append(t.live, d)
	}
	t.live[i].stream.Add(delta.GetText())
}

// lastRows is the end of something that grows.
type lastRows struct {
	all render.Lines
	n   int
}

func (l lastRows) Len() int { return min(l.all.Len(), l.n) }

func (l lastRows) Rows(from, to int) []render.Row {
	hidden := l.all.Len() - l.Len()
	return l.all.Rows(hidden+from, hidden+to)
}

// turn returns the latest turn's entries that are in memory, newest first.
func (t *transcript) turn() (list []*pb.Entry) {
	for b := t.end().prev; b != nil; b = b.prev {
		if e := t.entries[b]; e != nil && e.GetTurn() != 0 {
			if len(list) > 0 && e.GetTurn() != list[0].GetTurn() {
				break
			}
			list = append(list, e.Entry)
		}
	}
	return list
}

// trait is something that a key can do with an entry.
type trait int

const (
	foldable trait = iota
	structured
	copyable
)

func (e *entry) has(t trait) bool {
	switch {
	case e == nil || e.laid == nil:
		return false
	case t == foldable:
		return e.laid.Foldable
	case t == structured:
		return e.laid.Structured
	}
	return e.GetReply().GetText() != "" || e.GetResult().GetText() != "" || e.GetCommand().GetOutput() != ""
}

// sighted returns the last block on screen whose entry has a trait.
func (t *transcript) sighted(wanted trait) *block {
	for _, p := range slices.Backward(t.shown) {
		if t.entries[p.block].has(wanted) {
			return p.block
		}
	}
	return nil
}

// toggleAt folds or unfolds a block, or switches it to raw and back, keeping its start in sight.
func (t *transcript) toggleAt(b *block, which trait) {
	e := t.entries[b]
	if !e.has(which) {
		return
	}
	if which == foldable {
		e.unfold = !e.unfold
	} else {
		e.raw = !e.raw
	}
	if t.top = t.shown[0]; t.top.block == b {
		t.top.row = 0
	}
	b.stale()
}
