package llm

import (
	"bytes"
	"encoding/json"

	"github.com/squadplane/squad/plane/internal/base/text"
)

// body is a request whose array of messages is still open, so that each message is encoded once.
// Written bytes never change, so the transport may still be reading one request while the next grows.
type body struct {
	bytes.Buffer
	encoder   *json.Encoder
	reasoning []reasoningSpan
}

// reasoningSpan is a part of a body that has reasoning in it, which a provider may later refuse.
type reasoningSpan struct {
	start, end int
	// strip returns the part without its reasoning. If it is nil, the whole part goes.
	strip func([]byte) []byte
}

// closing is what open leaves off.
const closing = "]}"

// openArray is the type of the last field of a struct that is given to open.
type openArray [0]struct{}

func newBody() *body {
	b := &body{}
	b.encoder = json.NewEncoder(&b.Buffer)
	b.encoder.SetEscapeHTML(false)
	return b
}

// add writes the next element of the open array, and returns where it starts.
func add[T any](b *body, element T) (start int) {
	if b.Len() > 0 && !bytes.ContainsAny(b.Bytes()[b.Len()-1:], "[,") {
		b.WriteByte(',')
	}
	start = b.Len()
	_ = b.encoder.Encode(element) // Any raw JSON in it has been checked.
	b.Truncate(b.Len() - len("\n"))
	return start
}

// open adds a struct that ends in an openArray. What is added next goes into that array.
func open[T any](b *body, head T) {
	add(b, head)
	b.Truncate(b.Len() - len(closing))
}

// finish returns what closes a request: the end of its messages, and then the fields of options.
func finish[T any](options T) []byte { return append([]byte("],"), marshal(options)[1:]...) }

// addReasoning writes a reasoning block, which another element must follow.
func (b *body) addReasoning(block json.RawMessage) {
	start := add(b, block)
	b.WriteByte(',')
	b.reasoning = append(b.reasoning, reasoningSpan{start: start, end: b.Len()})
}

func (b *body) dropReasoning() bool {
	if len(b.reasoning) == 0 {
		return false
	}
	old, from := b.Bytes(), 0
	b.Buffer = bytes.Buffer{}
	for _, span := range b.reasoning {
		b.Write(old[from:span.start])
		if span.strip != nil {
			b.Write(span.strip(old[span.start:span.end]))
		}
		from = span.end
	}
	b.Write(old[from:])
	b.reasoning = nil
	return true
}

// wireTools puts tools in an API's form.
func wireTools[T any](tools []Tool, form func(Tool) T) (list []T) {
	for _, tool := range tools {
		if tool.Description = text.Valid(tool.Description); !json.Valid(tool.Schema) {
			tool.Schema = json.RawMessage(`{"type":"object","properties":{}}`)
		}
		list = append(list, form(tool))
	}
	return list
}
