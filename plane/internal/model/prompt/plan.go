package prompt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/tool/spill"
	"github.com/squadplane/squad/plane/internal/model/llm"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Shares of the room, in percent, that stay word for word.
const (
	headShare = 15
	keptShare = 10
	tailShare = 25
)

const (
	imageBytes = 1600 * bytesPerToken
	// keptMessage is the longest message kept for the rules that it may contain; a longer one is a paste.
	keptMessage = 4 << 10
	// quoted is how much of a result or a call the summariser is shown.
	quoted = 3 << 10
)

// Plan says what to condense.
type Plan struct {
	// Summary lacks only its text.
	Summary *squadv1.Summary
	// Earlier is the text of the summary that this one replaces.
	Earlier string
	// Middle is the part to condense, as a transcript in pieces that each fit the model.
	Middle []string
	// Tokens estimates what the middle takes up now.
	Tokens int64
}

// PlanSummary picks the middle of a view of a conversation, for a model whose context has so many tokens.
// The messages of the turn in progress, if there is one, are never condensed. It returns nil if
// there is no middle.
func PlanSummary(tx *store.Tx, head *squadv1.Cursor, view conversation.View, contextTokens int64) (*Plan, error) {
	m, err := load(tx, head, view)
	if err != nil {
		return nil, err
	}
	var items []item
	m.replay(func(it item) { items = append(items, it) }).settle()
	// The history itself is the room when it is the smaller: on /compact, and when a provider
	// says that it has less context than the settings claim.
	room := min(int(contextTokens)*bytesPerToken, size(items...))

	plan := &Plan{Summary: &squadv1.Summary{Audience: view.Audience}}
	if earlier := m.summary.GetSummary(); earlier != nil && !m.dropped[m.summary.GetSeq()] {
		plan.Earlier = earlier.GetText()
	}
	from := m.headEnd(items, room, int(contextTokens)*bytesPerToken, plan.Summary)
	to := tailStart(items, from, room*tailShare/100)
	plan.Summary.TailStart = head.GetSeq() + 1
	if to < len(items) {
		plan.Summary.TailStart = items[to].entry.GetSeq()
	}
	middle := items[from:to]
	candidates := slices.Clone(m.kept)
	for _, it := range middle {
		if it.entry.GetMessage() != nil {
			candidates = append(candidates, it.entry)
		}
	}
	plan.Summary.Kept = keep(candidates, view.Turn, max(room*keptShare/100, min(keptMessage, room/4)))
	for _, it := range middle {
		if !slices.Contains(plan.Summary.GetKept(), it.entry.GetSeq()) {
			plan.Tokens += int64(size(it)) / bytesPerToken
		}
	}
	if plan.Tokens == 0 {
		return nil, nil
	}
	plan.Middle = transcribe(middle, room/2)
	return plan, nil
}

func size(items ...item) (n int) {
	for _, it := range items {
		n += framing + len(it.Text) + len(it.State) + len(it.Images)*imageBytes
		for _, call := range it.Calls {
			n += framing + len(call.Arguments)
		}
	}
	return n
}

// headEnd settles what stays at the start, and returns the first item that may be condensed. The
// first turn stays whole if it fits, and otherwise just its opening messages.
func (m *material) headEnd(items []item, room, context int, summary *squadv1.Summary) int {
	if earlier := m.summary.GetSummary(); earlier != nil {
		summary.HeadEnd = earlier.GetHeadEnd()
		start := slices.IndexFunc(items, func(it item) bool { return it.entry == m.summary })
		if size(items[:start]...) <= 2*context*headShare/100 {
			for start++; start < len(items) && items[start].entry.GetSeq() < earlier.GetTailStart(); {
				start++
			}
			return start
		}
		// The head was chosen for a larger model, so it is chosen again.
		summary.HeadEnd = 0
	}
	whole := slices.IndexFunc(items, func(it item) bool { return it.entry.GetTurn() != items[0].entry.GetTurn() })
	opening := slices.IndexFunc(items, func(it item) bool { return it.entry.GetMessage() == nil })
	end := 0
	switch {
	case whole > 0 && size(items[:whole]...) <= room*headShare/100:
		end = whole
	case opening > 0 && size(items[:opening]...) <= context*headShare/100:
		end = opening
	}
	if end > 0 {
		summary.HeadEnd = items[end].entry.GetSeq() - 1
	}
	if m.summary != nil {
		summary.HeadEnd = min(summary.GetHeadEnd(), m.summary.GetSummary().GetHeadEnd())
	}
	return end
}

// tailStart returns the first of the recent items that stay: whole turns if any fits in budget,
// else whole steps.
func tailStart(items []item, from, budget int) int {
	step, turn := len(items), len(items)
	for i := len(items) - 1; i > from; i-- {
		if budget -= size(items[i]); budget < 0 || items[i].entry.GetSummary() != nil {
			break
		}
		if e := items[i].entry; !items[i].attached {
			if step = i; e.GetSeq() == e.GetTurn() {
				turn = i
			}
		}
	}
	if turn < len(items) {
		return turn
	}
	return step
}

// keep picks the messages that outlive the summary: all of the turn in progress, and the latest
// of the operator's that fit in budget. Saying the same thing again takes no more room.
func keep(messages []*squadv1.Entry, turn uint64, budget int) (seqs []uint64) {
	seen := map[string]bool{}
	for _, e := range slices.Backward(messages) {
		said := e.GetMessage().GetText()
		switch {
		case e.GetTurn() == turn:
		case e.GetMessage().GetOrigin().Instructs() && len(said) <= min(keptMessage, budget) && !seen[said]:
			budget, seen[said] = budget-len(said), true
		default:
			continue
		}
		seqs = append(seqs, e.GetSeq())
	}
	slices.Sort(seqs)
	return slices.Compact(seqs)
}

// transcribe writes items out as text, in pieces of about n bytes.
func transcribe(items []item, n int) []string {
	n = max(n, quoted)
	var pieces []string
	var piece strings.Builder
	add := func(who, said string, limit int) {
		line := fmt.Sprintf("%s: %s\n\n", who, spill.Excerpt(said, limit))
		if piece.Len() > 0 && piece.Len()+len(line) > n {
			pieces = append(pieces, piece.String())
			piece.Reset()
		}
		piece.WriteString(line)
	}
	for _, it := range items {
		switch {
		case it.Role == llm.ToolResult:
			add("result", it.Text, quoted)
		case it.entry.GetMessage().GetOrigin().Instructs():
			add("operator", it.Text, n)
		case it.Role == llm.User:
			add("not the operator", it.Text, n)
		case it.Text != "":
			add("agent", it.Text, n)
		}
		for _, call := range it.Calls {
			add("agent calls "+call.Name, call.Arguments, quoted)
		}
	}
	return append(pieces, piece.String())
}
