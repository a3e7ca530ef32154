package llm

import (
	"encoding/json"
	"slices"
	"strings"
)

// state is the stored form of Reply.State.
type state struct {
	// Origin identifies the API, address and model that wrote it.
	Origin string `json:"origin"`
	// Binding identifies the prompt that it answered, for models that check.
	Binding string `json:"binding,omitempty"`

	// Parts is the order of an Anthropic or Responses reply.
	Parts []part `json:"parts,omitempty"`

	// Of Chat Completions: reasoning_content, reasoning_details, and each call's extra_content.
	Reasoning *string           `json:"reasoning,omitempty"`
	Details   json.RawMessage   `json:"details,omitempty"`
	Extras    []json.RawMessage `json:"extras,omitempty"`
}

// part is a reasoning block, the message's next call, or the next Text bytes of its text.
type part struct {
	Block json.RawMessage `json:"block,omitempty"`
	Call  bool            `json:"call,omitempty"`
	Text  int             `json:"text,omitempty"`
	Phase string          `json:"phase,omitempty"`
}

func (s state) worthKeeping() bool {
	return s.Reasoning != nil || s.Details != nil || s.Extras != nil ||
		slices.ContainsFunc(s.Parts, func(p part) bool { return p.Block != nil || p.Phase != "" })
}

// layout returns the parts of a message: as the model ordered them if the message still fits that
// order, and otherwise reasoning, text, calls.
func (s state) layout(content string, calls int) []part {
	var blocks []part
	textLeft, callsLeft := len(content), calls
	for _, p := range s.Parts {
		switch {
		case p.Block != nil:
			blocks = append(blocks, p)
		case p.Call:
			callsLeft--
		default:
			textLeft -= p.Text
		}
	}
	if textLeft == 0 && callsLeft == 0 {
		return s.Parts
	}
	return append(append(blocks, part{Text: len(content)}), slices.Repeat([]part{{Call: true}}, calls)...)
}

// addParts writes an assistant message as elements of the open array. Blank text and reasoning that
// nothing follows are left out, because the APIs refuse them.
func (b *body) addParts(content string, calls []Call, st state, addText func(content, phase string), addCall func(Call)) {
	var blocks []json.RawMessage
	begin := func() {
		for _, block := range blocks {
			b.addReasoning(block)
		}
		blocks = nil
	}
	for _, p := range st.layout(content, len(calls)) {
		switch {
		case p.Block != nil:
			blocks = append(blocks, p.Block)
		case p.Call:
			begin()
			addCall(calls[0])
			calls = calls[1:]
		default:
			if strings.TrimSpace(content[:p.Text]) != "" {
				begin()
				addText(content[:p.Text], p.Phase)
			}
			content = content[p.Text:]
		}
	}
}
