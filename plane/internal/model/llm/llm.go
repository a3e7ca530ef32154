// Package llm speaks the three model APIs behind one neutral form. It makes single attempts:
// the caller meters each one and decides whether to make another.
package llm

import (
	"encoding/json"
	"net/http"
	"time"
)

// API is a wire protocol.
type API string

// The protocols, as they are spelled in settings.
const (
	Chat      API = "openai-chat"
	Responses API = "openai-responses"
	Anthropic API = "anthropic"
)

var paths = map[API]string{Chat: "/chat/completions", Responses: "/responses", Anthropic: "/messages"}

// header returns the headers that every request to the API has. key may be empty.
func (api API) header(key string) http.Header {
	h := http.Header{"User-Agent": {"squad"}}
	name, value := "Authorization", "Bearer "+key
	if api == Anthropic {
		h.Set("Anthropic-Version", "2023-06-01")
		name, value = "X-Api-Key", key
	}
	if key != "" {
		h.Set(name, value)
	}
	return h
}

// Target is one model at one provider. It is comparable, and contains no secret.
type Target struct {
	API     API
	BaseURL string
	// Dialect is the well-known provider whose quirks apply, such as "deepseek"; else empty.
	Dialect string
	ID      string
	Vision  bool
}

// Tool is a tool as the model sees it.
type Tool struct {
	Name        string
	Description string
	Schema      json.RawMessage
}

// Prefix is what comes before the messages. Equal prefixes encode to equal bytes.
type Prefix struct {
	System        string
	Tools         []Tool
	ParallelCalls bool
	// CacheKey groups requests that share a history, for providers that route by it.
	CacheKey string
}

// Role says who a message is from.
type Role int

// The roles.
const (
	User Role = iota
	Assistant
	ToolResult
)

// Message is one item of history.
type Message struct {
	Role Role
	Text string

	// Of an assistant message, as its Reply gave them.
	Calls []Call
	State []byte

	// Of a tool result.
	CallID string
	Failed bool
	Images []Image
}

// Call is a complete tool call.
type Call struct {
	// ID is never empty, and unique within its reply.
	ID   string
	Name string
	// Arguments is what the model wrote, which may not be JSON; "{}" if it wrote nothing.
	Arguments string
}

// Image is a picture in a tool result.
type Image struct {
	MediaType string
	Data      []byte
}

// Usage is token counts that do not overlap.
type Usage struct {
	Input, CachedInput, CacheWrite, Output int64
}

// Prompt is the size of the whole prompt.
func (u Usage) Prompt() int64 { return u.Input + u.CachedInput + u.CacheWrite }

// Request is what varies between two requests on one Thread.
type Request struct {
	Key         string
	MaxOutput   int64
	IdleTimeout time.Duration
	// OnText and OnReasoning, if set, get valid text as it streams.
	OnText, OnReasoning func(string)
}

// Reply is the model's answer. Beside an error it has the text and usage seen so far, and no calls.
type Reply struct {
	Text  string
	Calls []Call
	// State is reasoning state, to be stored and given back in Message.State. It records its
	// origin, and is sent only where it is valid.
	State []byte
	// Cut says that the output cap ended the reply. Calls that it cut short are left out.
	Cut bool

	Usage Usage
	// Counted says that Usage is the provider's final count.
	Counted bool
	// Generated is the size in bytes of all text, reasoning and arguments received.
	Generated int64
	// CostMicros is the price that the provider itself reported, if it did.
	CostMicros int64
}

// Class says what to do about an Error.
type Class int

// The classes.
const (
	// Rejected requests would fail the same way again.
	Rejected Class = iota
	// Transient failures (throttles, overload, cut or stalled streams) are worth another try.
	Transient
	// Auth means that the key is missing or wrong.
	Auth
	// Billing means that the account is out of money.
	Billing
	// Overflow means that the history does not fit the context window.
	Overflow
)

// Error is a failed request. Its message is valid, bounded text that never contains the key.
type Error struct {
	Class   Class
	Message string
	// Status is the HTTP status, or 0 if none came.
	Status int
	// RetryAfter is the wait that the provider asked for, if it did.
	RetryAfter time.Duration
	// Free says that the request was refused or never sent, so it cannot have been billed.
	Free bool
}

func (e *Error) Error() string { return e.Message }
