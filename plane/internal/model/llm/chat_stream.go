package llm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
)

type chatChunk struct {
	Choices []struct {
		Delta struct {
			Content          json.RawMessage              `json:"content"`
			Refusal          string                       `json:"refusal"`
			Reasoning        json.RawMessage              `json:"reasoning"`
			ReasoningContent *string                      `json:"reasoning_content"`
			Details          []map[string]json.RawMessage `json:"reasoning_details"`
			Calls            []chatCall                   `json:"tool_calls"`
		} `json:"delta"`
		Finish string     `json:"finish_reason"`
		Error  *wireError `json:"error"`
	} `json:"choices"`
	Usage *openAIUsage `json:"usage"`
	Error *wireError   `json:"error"`
}

type chatCall struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
	Extra json.RawMessage `json:"extra_content"`
}

// chatStream reads one Chat Completions reply.
type chatStream struct {
	*draft
	target    Target
	byIndex   map[int]*piece
	latest    *piece
	finished  bool
	reasoned  bool
	reasoning strings.Builder
	details   []*detail
}

// detail is one of OpenRouter's reasoning_details, whose text arrives in fragments.
type detail struct {
	fields  map[string]json.RawMessage
	textKey string
	text    strings.Builder
}

func present(raw json.RawMessage) bool { return len(raw) > 0 && string(raw) != "null" }

func (c *chat) reader(d *draft) eventReader {
	return (&chatStream{draft: d, target: c.target, byIndex: map[int]*piece{}}).read
}

func (s *chatStream) read(data []byte) (bool, *Error) {
	if string(bytes.TrimSpace(data)) == "[DONE]" {
		return true, s.close()
	}
	var chunk chatChunk
	if err := json.Unmarshal(data, &chunk); err != nil {
		return false, errGarbled(err)
	}
	s.count(chunk.Usage, s.target)
	var stop *Error
	if len(chunk.Choices) > 0 {
		choice := &chunk.Choices[0]
		delta := &choice.Delta
		// xAI sends reasoning_content, but is not known to take it back.
		if delta.ReasoningContent != nil && s.target.Dialect != "xai" {
			s.reasoned = true
			s.keep(&s.reasoning, *delta.ReasoningContent)
		}
		s.reason(cmp.Or(*cmp.Or(delta.ReasoningContent, new(string)), stringOf(delta.Reasoning)))
		for _, fields := range delta.Details {
			s.readDetail(fields)
		}
		s.readContent(delta.Content, func(content string) { s.write(nil, content) })
		s.write(nil, delta.Refusal)
		for _, call := range delta.Calls {
			s.readCall(call)
		}
		s.finished = s.finished || choice.Finish != ""
		stop = s.stopped(choice.Finish)
		chunk.Error = cmp.Or(chunk.Error, choice.Error)
	}
	// Some servers send running counts, which are not the bill until the reply ends.
	s.Counted = s.Usage.Prompt() > 0 && s.finished
	if chunk.Error != nil {
		return false, chunk.Error.inStream()
	}
	return false, stop
}

// readContent takes a string, or Mistral's array of text and thinking.
func (s *chatStream) readContent(raw json.RawMessage, write func(string)) {
	if len(raw) == 0 || raw[0] != '[' {
		write(stringOf(raw))
		return
	}
	var items []struct {
		Text     string          `json:"text"`
		Thinking json.RawMessage `json:"thinking"`
	}
	_ = json.Unmarshal(raw, &items) // Items of other shapes have no text.
	for _, item := range items {
		s.readContent(item.Thinking, s.reason)
		write(item.Text)
	}
}

func (s *chatStream) readCall(c chatCall) {
	p := s.latest
	if c.Index != nil {
		p = s.byIndex[*c.Index]
	}
	name := c.Function.Name
	switch {
	case p == nil,
		c.ID != "" && p.id != "" && c.ID != p.id,
		// With no id to go by, a name starts a call, unless it only repeats that of an unfinished one.
		c.ID == "" && name != "" && p.name != "" && (c.Index == nil || name != p.name),
		name != "" && p.name != "" && strings.HasPrefix(argumentsOf(c), "{") && p.whole():
		p = s.addCall(c.ID, name)
	default:
		p.id, p.name = cmp.Or(p.id, c.ID), cmp.Or(p.name, name)
	}
	s.latest = p
	if c.Index != nil {
		s.byIndex[*c.Index] = p
	}
	s.addArguments(p, argumentsOf(c))
	if present(c.Extra) {
		p.extra = c.Extra
		s.size += len(c.Extra)
	}
}

// argumentsOf allows for local servers that send an object where a string belongs.
func argumentsOf(c chatCall) string {
	if raw := c.Function.Arguments; present(raw) && raw[0] != '"' {
		return string(raw)
	}
	return stringOf(c.Function.Arguments)
}

// readDetail joins the fragments of a block, since its signature covers the whole text.
func (s *chatStream) readDetail(fields map[string]json.RawMessage) {
	textKey := ""
	switch stringOf(fields["type"]) {
	case "reasoning.text":
		textKey = "text"
	case "reasoning.summary":
		textKey = "summary"
	}
	var to *detail
	if n := len(s.details); n > 0 {
		to = s.details[n-1]
	}
	if to == nil || textKey == "" || to.textKey != textKey ||
		!bytes.Equal(to.fields["index"], fields["index"]) || stringOf(to.fields["signature"]) != "" {
		to = &detail{fields: map[string]json.RawMessage{}, textKey: textKey}
		s.details = append(s.details, to)
		s.size += pieceBytes
	}
	for key, value := range fields {
		if key == textKey {
			s.keep(&to.text, stringOf(value))
		} else if present(value) {
			s.size += len(value) - len(to.fields[key])
			to.fields[key] = value
		}
	}
}

func (s *chatStream) close() *Error {
	s.Counted = s.Usage.Prompt() > 0
	if !s.finished && s.latest != nil && !s.latest.whole() {
		return errUnfinishedCall()
	}
	if s.reasoned && (s.latest != nil || s.target.Dialect == "deepseek") {
		s.state.Reasoning = new(s.reasoning.String())
	}
	if len(s.details) > 0 {
		all := make([]map[string]json.RawMessage, len(s.details))
		for i, d := range s.details {
			if d.textKey != "" {
				d.fields[d.textKey] = marshal(d.text.String())
			}
			all[i] = d.fields
		}
		s.state.Details = marshal(all)
	}
	return nil
}
