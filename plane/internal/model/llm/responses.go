package llm

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
)

// responses is OpenAI's Responses API, with nothing stored at the provider.
type responses struct {
	*body
	target  Target
	options responsesOptions
}

type (
	responsesHead struct {
		Model        string          `json:"model"`
		Tools        []responsesTool `json:"tools,omitempty"`
		Instructions string          `json:"instructions,omitempty"`
		Input        openArray       `json:"input"`
	}
	responsesOptions struct {
		openAIOptions
		Store     bool     `json:"store"`
		Include   []string `json:"include,omitempty"`
		MaxTokens int64    `json:"max_output_tokens"`
	}
	responsesTool struct {
		Type   string `json:"type"`
		Strict bool   `json:"strict"`
		openAIFunction
	}
	responsesMessage struct {
		Type    string `json:"type"`
		Role    string `json:"role"`
		Content string `json:"content"`
		Phase   string `json:"phase,omitempty"`
	}
	responsesCall struct {
		Type   string `json:"type"`
		CallID string `json:"call_id"`
		openAICall
	}
	responsesResult[O string | []responsesPart] struct {
		Type   string `json:"type"`
		CallID string `json:"call_id"`
		Output O      `json:"output"`
	}
	responsesPart struct {
		Type     string `json:"type"`
		Text     string `json:"text,omitempty"`
		Detail   string `json:"detail,omitempty"`
		ImageURL string `json:"image_url,omitempty"`
	}
)

func (r *responses) open(p Prefix) {
	open(r.body, responsesHead{Model: r.target.ID, Instructions: text.Valid(p.System), Tools: wireTools(p.Tools, func(t Tool) responsesTool {
		return responsesTool{Type: "function", openAIFunction: openAIFunction(t)}
	})})
	r.options.openAIOptions = newOpenAIOptions(r.target, p)
	// Models that do not reason refuse to be asked for their reasoning.
	if !strings.Contains(r.target.ID, "gpt-4") && !strings.Contains(r.target.ID, "gpt-3") {
		r.options.Include = []string{"reasoning.encrypted_content"}
	}
}

func (r *responses) tail(maxOutput int64) []byte {
	r.options.MaxTokens = max(maxOutput, MinOutput)
	return finish(r.options)
}

func (r *responses) user(content string) {
	add(r.body, responsesMessage{Type: "message", Role: "user", Content: content})
}

func (r *responses) assistant(content string, calls []Call, st state) {
	r.addParts(content, calls, st, func(content, phase string) {
		add(r.body, responsesMessage{Type: "message", Role: "assistant", Content: content, Phase: phase})
	}, func(c Call) {
		add(r.body, responsesCall{Type: "function_call", CallID: c.ID, openAICall: openAICall{c.Name, c.Arguments}})
	})
}

func (r *responses) result(m Message) {
	const kind = "function_call_output"
	if len(m.Images) == 0 {
		add(r.body, responsesResult[string]{Type: kind, CallID: m.CallID, Output: m.Text})
		return
	}
	output := []responsesPart{{Type: "input_text", Text: m.Text}}
	for _, img := range m.Images {
		output = append(output, responsesPart{Type: "input_image", Detail: "auto", ImageURL: img.dataURL()})
	}
	add(r.body, responsesResult[[]responsesPart]{Type: kind, CallID: m.CallID, Output: output})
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
			d.addArguments(at(e.Index), stringOf(e.Delta))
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
			d.size += len(raw)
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
		d.size += len(p.id) + len(p.name)
		if p.arguments.Len() == 0 {
			d.addArguments(p, item.Arguments)
		} else if item.Arguments != "" {
			d.size += len(item.Arguments) - p.arguments.Len()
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
