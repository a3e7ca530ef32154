package llm

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
)

// anthropic is the Messages API. The last message is left open, so that results and user text that
// follow one another join it.
type anthropic struct {
	*body
	target  Target
	role    string
	options anthropicOptions
}

type (
	anthropicHead struct {
		Model    string          `json:"model"`
		Tools    []anthropicTool `json:"tools,omitempty"`
		System   []contentPart   `json:"system,omitempty"`
		Messages openArray       `json:"messages"`
	}
	anthropicOptions struct {
		Stream     bool                `json:"stream"`
		Cache      cacheControl        `json:"cache_control"`
		ToolChoice anthropicToolChoice `json:"tool_choice,omitzero"`
		MaxTokens  int64               `json:"max_tokens"`
	}
	anthropicToolChoice struct {
		Type       string `json:"type"`
		OneAtATime bool   `json:"disable_parallel_tool_use"`
	}
	anthropicTool struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Schema      json.RawMessage `json:"input_schema"`
	}
	anthropicMessage struct {
		Role    string    `json:"role"`
		Content openArray `json:"content"`
	}
	anthropicCall struct {
		Type  string          `json:"type"`
		ID    string          `json:"id"`
		Name  string          `json:"name"`
		Input json.RawMessage `json:"input"`
	}
	anthropicResult struct {
		Type    string        `json:"type"`
		CallID  string        `json:"tool_use_id"`
		Failed  bool          `json:"is_error,omitempty"`
		Content []contentPart `json:"content"`
	}
	anthropicImage struct {
		Type      string `json:"type"`
		MediaType string `json:"media_type"`
		Data      []byte `json:"data"`
	}
	// contentPart is text or an image, for this API or for Chat Completions.
	contentPart struct {
		Type     string          `json:"type"`
		Text     string          `json:"text,omitempty"`
		Source   *anthropicImage `json:"source,omitempty"`
		ImageURL *chatImage      `json:"image_url,omitempty"`
		Cache    cacheControl    `json:"cache_control,omitzero"`
	}
	cacheControl struct {
		Type string `json:"type"`
	}
)

// cacheMarker asks Claude to cache the prompt up to where it stands.
var cacheMarker = cacheControl{Type: "ephemeral"}

func (a *anthropic) open(p Prefix) {
	head := anthropicHead{Model: a.target.ID, Tools: wireTools(p.Tools, func(t Tool) anthropicTool { return anthropicTool(t) })}
	if strings.TrimSpace(p.System) != "" {
		// This marker lets conversations share the prefix; the one in the options follows the history.
		head.System = []contentPart{{Type: "text", Text: text.Valid(p.System), Cache: cacheMarker}}
	}
	open(a.body, head)
	a.options = anthropicOptions{Stream: true, Cache: cacheMarker}
	if len(p.Tools) > 0 && !p.ParallelCalls {
		a.options.ToolChoice = anthropicToolChoice{Type: "auto", OneAtATime: true}
	}
}

func (a *anthropic) tail(maxOutput int64) []byte {
	a.options.MaxTokens = maxOutput
	return append([]byte(closing), finish(a.options)...)
}

// setRole starts a message from role, unless the open one is from it.
func (a *anthropic) setRole(role string) {
	if a.role == role {
		return
	}
	if a.role != "" {
		a.WriteString(closing)
	}
	a.role = role
	open(a.body, anthropicMessage{Role: role})
}

func (a *anthropic) user(content string) {
	a.setRole("user")
	add(a.body, contentPart{Type: "text", Text: content})
}

func (a *anthropic) assistant(content string, calls []Call, st state) {
	a.setRole("assistant")
	a.addParts(content, calls, st, func(content, _ string) {
		add(a.body, contentPart{Type: "text", Text: content})
	}, func(c Call) {
		add(a.body, anthropicCall{Type: "tool_use", ID: c.ID, Name: c.Name, Input: json.RawMessage(c.Arguments)})
	})
}

func (a *anthropic) result(m Message) {
	content := []contentPart{{Type: "text", Text: m.Text}}
	for _, img := range m.Images {
		content = append(content, contentPart{Type: "image", Source: &anthropicImage{Type: "base64", MediaType: img.MediaType, Data: img.Data}})
	}
	a.setRole("user")
	add(a.body, anthropicResult{Type: "tool_result", CallID: m.CallID, Failed: m.Failed, Content: content})
}

type anthropicEvent struct {
	Type    string `json:"type"`
	Index   int    `json:"index"`
	Message struct {
		Usage anthropicUsage `json:"usage"`
	} `json:"message"`
	Block struct {
		anthropicContent
		ID    string          `json:"id"`
		Name  string          `json:"name"`
		Input json.RawMessage `json:"input"`
		Data  string          `json:"data"`
	} `json:"content_block"`
	Delta anthropicContent `json:"delta"`
	Usage anthropicUsage   `json:"usage"`
	Error *wireError       `json:"error"`
}

type anthropicContent struct {
	Type        string `json:"type"`
	Text        string `json:"text"`
	Thinking    string `json:"thinking"`
	Signature   string `json:"signature"`
	PartialJSON string `json:"partial_json"`
	StopReason  string `json:"stop_reason"`
}

type anthropicUsage struct {
	Input   int64 `json:"input_tokens"`
	Read    int64 `json:"cache_read_input_tokens"`
	Written int64 `json:"cache_creation_input_tokens"`
	Output  int64 `json:"output_tokens"`
}

// update overwrites the counts, which are cumulative; an event leaves out those that stand.
func (u anthropicUsage) update(to *Usage) {
	*to = Usage{
		Input:       cmp.Or(max(u.Input, 0), to.Input),
		CachedInput: cmp.Or(max(u.Read, 0), to.CachedInput),
		CacheWrite:  cmp.Or(max(u.Written, 0), to.CacheWrite),
		Output:      cmp.Or(max(u.Output, 0), to.Output),
	}
}

// anthropicBlock is a content block that is still arriving.
type anthropicBlock struct {
	*piece
	thinking, signature strings.Builder
	input               json.RawMessage
}

func (b *anthropicBlock) extend(d *draft, c anthropicContent) {
	if b.Call {
		d.addArguments(b.piece, c.PartialJSON)
		return
	}
	d.write(b.piece, c.Text)
	d.reason(c.Thinking)
	d.keep(&b.thinking, c.Thinking)
	d.keep(&b.signature, c.Signature)
}

func (b *anthropicBlock) stop(d *draft) {
	switch {
	case b.signature.Len() > 0:
		b.Block = marshal(map[string]string{"type": "thinking", "thinking": b.thinking.String(), "signature": b.signature.String()})
	case b.Call && b.arguments.Len() == 0 && len(b.input) > len("{}"):
		d.addArguments(b.piece, string(b.input))
	}
}

func (a *anthropic) reader(d *draft) eventReader {
	blocks := map[int]*anthropicBlock{}
	return func(data []byte) (bool, *Error) {
		var e anthropicEvent
		if err := json.Unmarshal(data, &e); err != nil {
			return false, errGarbled(err)
		}
		switch b := blocks[e.Index]; e.Type {
		case "message_start":
			e.Message.Usage.update(&d.Usage)
		case "content_block_start":
			b = &anthropicBlock{input: e.Block.Input}
			switch e.Block.Type {
			case "tool_use":
				b.piece = d.addCall(e.Block.ID, e.Block.Name)
			case "redacted_thinking":
				b.piece = d.add(part{Block: marshal(map[string]string{"type": e.Block.Type, "data": e.Block.Data})})
			default:
				b.piece = d.add(part{})
			}
			b.extend(d, e.Block.anthropicContent)
			blocks[e.Index] = b
		case "content_block_delta":
			if b == nil {
				return false, &Error{Class: Transient, Message: "the provider continued a block that it never began"}
			}
			b.extend(d, e.Delta)
		case "content_block_stop":
			if b != nil {
				b.stop(d)
				delete(blocks, e.Index)
			}
		case "message_delta":
			e.Usage.update(&d.Usage)
			d.Counted = d.Usage.Prompt() > 0
			return false, d.stopped(e.Delta.StopReason)
		case "message_stop":
			return true, nil
		case "error":
			return false, e.Error.inStream()
		}
		return false, nil
	}
}
