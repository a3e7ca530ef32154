package llm

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
)

// responses is OpenAI's Responses API, with nothing stored at the provider.
type responses struct {
	*body
	bearer
	target  Target
	options string
}

// bearer is how both of OpenAI's APIs take a key.
type bearer struct{}

func (bearer) authorize(h http.Header, key string) {
	if key != "" {
		h.Set("Authorization", "Bearer "+key)
	}
}

// openAIOptions returns the fields that both of OpenAI's APIs share.
func openAIOptions(t Target, p Prefix) string {
	options := `,"stream":true`
	if len(p.Tools) > 0 && !p.ParallelCalls {
		options += `,"parallel_tool_calls":false`
	}
	if p.CacheKey != "" && t.Dialect == "openai" {
		options += `,"prompt_cache_key":"` + fingerprint(p.CacheKey) + `"`
	}
	return options
}

func (r *responses) path() string { return "/responses" }

func (r *responses) open(p Prefix) {
	r.put(`{"model":`, r.target.ID)
	r.putTools(p.Tools, `{"type":"function","strict":false,`, "parameters", `}`)
	if p.System != "" {
		r.put(`,"instructions":`, text.Valid(p.System))
	}
	r.WriteString(`,"input":[`)
	r.options = openAIOptions(r.target, p) + `,"store":false`
	// Models that do not reason refuse to be asked for their reasoning.
	if !strings.Contains(r.target.ID, "gpt-4") && !strings.Contains(r.target.ID, "gpt-3") {
		r.options += `,"include":["reasoning.encrypted_content"]`
	}
}

func (r *responses) tail(maxOutput int64) string {
	return `]` + r.options + `,"max_output_tokens":` + strconv.FormatInt(max(maxOutput, MinOutput), 10) + `}`
}

func (r *responses) user(content string) {
	r.next()
	r.put(`{"type":"message","role":"user","content":`, content)
	r.WriteByte('}')
}

func (r *responses) assistant(content string, calls []Call, st state) {
	r.putParts(content, calls, st, func(content, phase string) {
		r.put(`{"type":"message","role":"assistant","content":`, content)
		if phase != "" {
			r.put(`,"phase":`, phase)
		}
		r.WriteByte('}')
	}, func(c Call) {
		r.put(`{"type":"function_call","call_id":`, c.ID)
		r.put(`,"name":`, c.Name)
		r.put(`,"arguments":`, c.Arguments)
		r.WriteByte('}')
	})
}

func (r *responses) result(m Message) {
	r.next()
	r.put(`{"type":"function_call_output","call_id":`, m.CallID)
	if len(m.Images) == 0 {
		r.put(`,"output":`, m.Text)
		r.WriteByte('}')
		return
	}
	r.put(`,"output":[{"type":"input_text","text":`, m.Text)
	for _, img := range m.Images {
		r.put(`},{"type":"input_image","detail":"auto","image_url":`, img.dataURL())
	}
	r.WriteString(`}]}`)
}

type responsesEvent struct {
	Type     string          `json:"type"`
	Index    int             `json:"output_index"`
	Delta    json.RawMessage `json:"delta"`
	Item     json.RawMessage `json:"item"`
	Error    *wireError      `json:"error"`
	Response struct {
		Usage      *openAIUsage `json:"usage"`
		Error      *wireError   `json:"error"`
		Incomplete struct {
			Reason string `json:"reason"`
		} `json:"incomplete_details"`
	} `json:"response"`
}

type responsesItem struct {
	Type      string `json:"type"`
	CallID    string `json:"call_id"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
	Phase     string `json:"phase"`
	Encrypted string `json:"encrypted_content"`
	Content   []struct {
		Text    string `json:"text"`
		Refusal string `json:"refusal"`
	} `json:"content"`
}

func (r *responses) reader(d *draft) eventReader {
	items := map[int]*piece{}
	at := func(index int) *piece {
		if items[index] == nil {
			items[index] = d.add(part{})
		}
		return items[index]
	}
	return func(data []byte) (bool, *Error) {
		var e responsesEvent
		if err := json.Unmarshal(data, &e); err != nil {
			return false, errGarbled(err)
		}
		switch e.Type {
		case "response.output_item.added":
			at(e.Index)
		case "response.output_text.delta", "response.refusal.delta":
			d.write(at(e.Index), stringOf(e.Delta))
		case "response.reasoning_text.delta", "response.reasoning_summary_text.delta":
			d.reason(stringOf(e.Delta))
		case "response.function_call_arguments.delta":
			d.argue(at(e.Index), stringOf(e.Delta))
		case "response.output_item.done":
			return false, completeItem(d, at(e.Index), e.Item)
		case "response.completed":
			d.count(e.Response.Usage, r.target)
			for _, p := range d.pieces {
				if !p.Call && p.arguments.Len() > 0 {
					return false, errUnfinishedCall()
				}
			}
			return true, nil
		case "response.incomplete":
			d.count(e.Response.Usage, r.target)
			d.Cut = true
			return true, d.stopped(e.Response.Incomplete.Reason)
		case "response.failed":
			d.count(e.Response.Usage, r.target)
			return false, e.Response.Error.inStream()
		case "error":
			return false, parseError(data).inStream()
		}
		if e.Error != nil {
			return false, e.Error.inStream()
		}
		return false, nil
	}
}

// completeItem takes in an item's final form, which is the only one that may be sent back.
func completeItem(d *draft, p *piece, raw json.RawMessage) *Error {
	var item responsesItem
	if err := json.Unmarshal(raw, &item); err != nil {
		return errGarbled(err)
	}
	switch item.Type {
	case "reasoning":
		// A bare id would refer to something that was never stored.
		if item.Encrypted != "" || len(item.Content) > 0 {
			p.Block = raw
			d.held += len(raw)
		}
	case "message":
		p.Phase = item.Phase
		if p.Text == 0 {
			for _, c := range item.Content {
				d.write(p, cmp.Or(c.Text, c.Refusal))
			}
		}
	case "function_call":
		p.Call, p.id, p.name = true, item.CallID, item.Name
		d.held += len(p.id) + len(p.name)
		if p.arguments.Len() == 0 {
			d.argue(p, item.Arguments)
		} else if item.Arguments != "" {
			d.held += len(item.Arguments) - p.arguments.Len()
			p.arguments.Reset()
			p.arguments.WriteString(item.Arguments)
		}
	}
	return nil
}

// stringOf returns a JSON string's value, and "" for any other JSON.
func stringOf(raw json.RawMessage) (s string) {
	if len(raw) > 0 && raw[0] == '"' {
		_ = json.Unmarshal(raw, &s)
	}
	return s
}
