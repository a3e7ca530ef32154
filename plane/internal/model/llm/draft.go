package llm

import (
	"cmp"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
)

const (
	maxReplyBytes = 2 << 20
	// pieceBytes is what a piece counts for against maxReplyBytes, even when it is empty.
	pieceBytes = 64
)

// eventReader takes in the data of one event, and says whether that was the closing one.
type eventReader func(data []byte) (closed bool, err *Error)

// draft is a reply as it arrives.
type draft struct {
	Reply
	request Request
	content strings.Builder
	pieces  []*piece
	state   state
	size    int
	// filtered says that the provider withheld the rest of the reply.
	filtered bool
}

// piece is a part of a reply, with the call that it stands for, if any.
type piece struct {
	part
	id, name  string
	arguments strings.Builder
	extra     json.RawMessage
}

func (d *draft) add(p part) *piece {
	d.size += pieceBytes + len(p.Block)
	d.pieces = append(d.pieces, &piece{part: p})
	return d.pieces[len(d.pieces)-1]
}

func (d *draft) addCall(id, name string) *piece {
	p := d.add(part{Call: true})
	p.id, p.name = id, name
	d.size += len(id) + len(name)
	return p
}

// write adds visible text, which belongs to p if the API has parts.
func (d *draft) write(p *piece, s string) {
	if s == "" {
		return
	}
	s = text.Valid(s)
	d.generated(s)
	d.content.WriteString(s)
	if p != nil {
		p.Text += len(s)
	}
	if d.request.OnText != nil {
		d.request.OnText(s)
	}
}

func (d *draft) reason(s string) {
	d.Generated += int64(len(s))
	if s != "" && d.request.OnReasoning != nil {
		d.request.OnReasoning(text.Valid(s))
	}
}

// keep adds s to something that the reply retains.
func (d *draft) keep(to *strings.Builder, s string) {
	d.size += len(s)
	to.WriteString(s)
}

func (d *draft) addArguments(p *piece, s string) {
	d.generated(s)
	p.arguments.WriteString(s)
}

func (d *draft) generated(s string) {
	d.Generated += int64(len(s))
	d.size += len(s)
}

func (p *piece) whole() bool { return json.Valid([]byte(p.arguments.String())) }

// partial is the reply as it stands beside an error.
func (d *draft) partial() Reply {
	d.Text = d.content.String()
	d.Calls, d.State = nil, nil
	return d.Reply
}

// finish is the reply once its closing event has come.
func (d *draft) finish(t *Thread) (Reply, *Error) {
	reply, st := d.partial(), d.state
	taken := map[string]bool{}
	size := len(reply.Text)
	for _, p := range d.pieces {
		if p.Call {
			if d.filtered || d.Cut && !p.whole() {
				continue
			}
			call := Call{ID: text.Valid(p.id), Name: text.Valid(p.name), Arguments: text.Valid(p.arguments.String())}
			if strings.TrimSpace(call.Arguments) == "" {
				call.Arguments = "{}"
			}
			for n := len(taken); call.ID == "" || taken[call.ID]; n++ {
				call.ID = "call_" + strconv.Itoa(n)
			}
			taken[call.ID] = true
			if p.extra != nil {
				st.Extras = append(st.Extras, make([]json.RawMessage, len(reply.Calls)-len(st.Extras))...)
				st.Extras = append(st.Extras, p.extra)
			}
			reply.Calls = append(reply.Calls, call)
			size += len(call.Arguments)
		}
		if t.target.API != Chat && (p.Call || p.Block != nil || p.Text > 0) {
			st.Parts = append(st.Parts, p.part)
		}
	}
	if d.filtered && reply.Text == "" {
		return d.partial(), &Error{Class: Rejected, Message: "the provider's content filter withheld the reply; rephrase the request or use another model"}
	}
	if st.worthKeeping() && (reply.Text != "" || len(reply.Calls) > 0) {
		st.Origin, st.Binding = t.origin, t.binding()
		reply.State = marshal(st)
	}
	if size+len(reply.State) > maxReplyBytes {
		return d.partial(), errTooLarge()
	}
	return reply, nil
}

func errTooLarge() *Error {
	return &Error{Class: Rejected, Message: "the model's reply is larger than 2 MiB; lower the output cap, or ask for less at once"}
}

// marshal encodes values that came from JSON, and therefore always encode.
func marshal[T any](value T) json.RawMessage { return []byte(text.Valid(text.JSON(value))) }

// openAIUsage is the usage of Chat Completions and of Responses, whose counts overlap.
type openAIUsage struct {
	Prompt        int64        `json:"prompt_tokens"`
	Input         int64        `json:"input_tokens"`
	Completion    int64        `json:"completion_tokens"`
	Output        int64        `json:"output_tokens"`
	Total         int64        `json:"total_tokens"`
	CacheHit      int64        `json:"prompt_cache_hit_tokens"`
	PromptDetails cacheDetails `json:"prompt_tokens_details"`
	InputDetails  cacheDetails `json:"input_tokens_details"`
	// Cost is in dollars from OpenRouter; others use the name for other shapes.
	Cost json.RawMessage `json:"cost"`
}

type cacheDetails struct {
	Read    int64 `json:"cached_tokens"`
	Written int64 `json:"cache_write_tokens"`
}

func (d *draft) count(u *openAIUsage, target Target) {
	if u == nil {
		return
	}
	prompt := max(u.Prompt, u.Input)
	if prompt <= 0 {
		return
	}
	details := cmp.Or(u.PromptDetails, u.InputDetails)
	read := min(max(details.Read, u.CacheHit, 0), prompt)
	written := min(max(details.Written, 0), prompt-read)
	// xAI and Gemini bill reasoning that only the total shows.
	output := max(u.Completion, u.Output, u.Total-prompt, 0)
	d.Usage = Usage{Input: prompt - read - written, CachedInput: read, CacheWrite: written, Output: output}
	d.Counted = true
	if usd, err := strconv.ParseFloat(string(u.Cost), 64); err == nil && usd > 0 && usd < 1e6 && target.Dialect == "openrouter" {
		d.CostMicros = int64(math.Ceil(usd * 1e6))
	}
}
