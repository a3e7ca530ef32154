package memory

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/core/tool/spill"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// answerBytes keeps a search's answer from being spilled, which could cut a fence in two.
const answerBytes = spill.Limit / 4

type rememberArgs struct {
	Text     string `json:"text" jsonschema:"One fact that makes sense alone, in the words you would search for"`
	Pin      *bool  `json:"pin,omitempty" jsonschema:"Keep it in your prompt at all times. Room is scarce: only for the operator's standing rules"`
	Replaces uint64 `json:"replaces,omitempty" jsonschema:"The number of an outdated note to delete. Its pin carries over unless pin is false"`
}

type searchArgs struct {
	Query string `json:"query" jsonschema:"Key words, in the language of the note"`
	Limit uint32 `json:"limit,omitempty" jsonschema:"Default 10"`
}

// tools returns remember and search_memory.
func (m *memory) tools() []*tool.Tool {
	return []*tool.Tool{tool.New(tool.Spec[rememberArgs]{
		Name:        "remember",
		Description: "Save a note that outlasts this conversation. Use it for preferences, decisions and facts that were hard to find.",
		Summary: func(a rememberArgs) string {
			if a.Pin != nil && *a.Pin {
				return "pin: " + a.Text
			}
			return a.Text
		},
		EffectsOf: func(_ policy.Turn, a rememberArgs) (e policy.Effects) {
			if a.Replaces != 0 || a.Pin != nil && *a.Pin {
				e.Reads = policy.Memory
			}
			return e
		},
		Run: func(_ context.Context, call tool.Call, a rememberArgs) (tool.Result, error) {
			note, err := m.remember(call.Agent, call.Origin, a)
			if err != nil {
				return tool.Result{}, err
			}
			if call.Withheld.Has(policy.Memory) {
				return tool.Result{Text: "Kept."}, nil // its number would say whether the note was there already
			}
			return tool.Result{Text: kept(note)}, nil
		},
	}), tool.New(tool.Spec[searchArgs]{
		Name:        "search_memory",
		Description: "Search your notes from every conversation, best match first. Look here before you ask for something that you may have been told.",
		Effects:     policy.Effects{Reads: policy.Memory},
		Summary:     func(a searchArgs) string { return a.Query },
		Run: func(_ context.Context, call tool.Call, a searchArgs) (tool.Result, error) {
			found, err := m.search(call.Agent, a.Query, a.Limit)
			if err != nil {
				return tool.Result{}, err
			}
			var answer strings.Builder
			for i, note := range found {
				shown := render(found[i : i+1])
				if answer.Len()+len(shown) > answerBytes && i > 0 {
					fmt.Fprintf(&answer, "[%d weaker matches are left out, from note %d on; narrow the query.]", len(found)-i, note.GetId())
					break
				}
				answer.WriteString(shown)
			}
			return tool.Result{Text: cmp.Or(strings.TrimSpace(answer.String()), "No note matches.")}, nil
		},
	})}
}

func kept(note *squadv1.Note) string {
	if note.GetPinned() {
		return fmt.Sprintf("Kept as note %d, pinned.", note.GetId())
	}
	return fmt.Sprintf("Kept as note %d.", note.GetId())
}

func day(note *squadv1.Note) string { return note.GetCreated().AsTime().Format(time.DateOnly) }

// render formats notes for the model.
func render(list []*squadv1.Note) string {
	var out strings.Builder
	for _, note := range list {
		by, body := "yours", note.GetText()
		switch origin := note.GetOrigin(); {
		case !origin.Instructs():
			by, body = "from a stranger's turn", text.Fence(text.Line(origin.GetChannel()+" "+origin.GetSender(), 200), body)
		case note.GetLocked():
			by = "the operator's"
		}
		fmt.Fprintf(&out, "Note %d (%s, %s):\n%s\n\n", note.GetId(), day(note), by, body)
	}
	return out.String()
}

// section is the pinned notes, for the system prompt.
func section(tx *store.Tx, name string) (string, error) {
	b, err := open(tx, name)
	if err != nil || len(b.Pinned) == 0 {
		return "", err
	}
	pinned, err := b.pinned()
	return "# Pinned notes\n\n" + strings.TrimSpace(render(pinned)), err
}
