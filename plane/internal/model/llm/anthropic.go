package llm

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
)

const cacheMarker = `"cache_control":{"type":"ephemeral"}`

// anthropic is the Messages API. The last message is left open, so that results and user text that
// follow one another join it.
type anthropic struct {
	*body
	target  Target
	role    string
	options string
}

func (a *anthropic) path() string { return "/messages" }

func (a *anthropic) authorize(h http.Header, key string) {
	h.Set("Anthropic-Version", "2023-06-01")
	if key != "" {
		h.Set("X-Api-Key", key)
	}
}

func (a *anthropic) open(p Prefix) {
	a.put(`{"model":`, a.target.ID)
	a.putTools(p.Tools, `{`, "input_schema", `}`)
	if strings.TrimSpace(p.System) != "" {
		// This marker lets conversations share the prefix; the one in the options follows the history.
		a.put(`,"system":[{"type":"text","text":`, text.Valid(p.System))
		a.WriteString(`,` + cacheMarker + `}]`)
	}
	a.WriteString(`,"messages":[`)
	a.options = `,"stream":true,` + cacheMarker
	if len(p.Tools) > 0 && !p.ParallelCalls {
		a.options += `,"tool_choice":{"type":"auto","disable_parallel_tool_use":true}`
	}
}

func (a *anthropic) tail(maxOutput int64) string {
	return `]}]` + a.options + `,"max_tokens":` + strconv.FormatInt(maxOutput, 10) + `}`
}

// block starts a content block in a message from role.
func (a *anthropic) block(role string) {
	if a.role != role {
		if a.role != "" {
			a.WriteString(`]},`)
		}
		a.WriteString(`{"role":"` + role + `","content":[`)
		a.role = role
	}
	a.next()
}

func (a *anthropic) text(role, content string) {
	a.block(role)
	a.put(`{"type":"text","text":`, content)
	a.WriteByte('}')
}

func (a *anthropic) user(content string) { a.text("user", content) }

func (a *anthropic) assistant(content string, calls []Call, st state) {
	a.block("assistant")
	a.putParts(content, calls, st, func(content, _ string) { a.text("assistant", content) }, func(c Call) {
		a.put(`{"type":"tool_use","id":`, c.ID)
		a.put(`,"name":`, c.Name)
		a.WriteString(`,"input":` + c.Arguments + `}`)
	})
}

func (a *anthropic) result(m Message) {
	a.block("user")
	a.put(`{"type":"tool_result","tool_use_id":`, m.CallID)
	if m.Failed {
		a.WriteString(`,"is_error":true`)
	}
	a.put(`,"content":[{"type":"text","text":`, m.Text)
	for _, img := range m.Images {
		a.put(`},{"type":"image","source":{"type":"base64","media_type":`, img.MediaType)
		a.put(`,"data":`, img.base64())
		a.WriteByte('}')
	}
	a.WriteString(`}]}`)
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
		d.argue(b.piece, c.PartialJSON)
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
		d.argue(b.piece, string(b.input))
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
