package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/text"
)

const (
	listTimeout  = 30 * time.Second
	maxListBytes = 16 << 20
)

// Listed is a model on a provider's own list.
type Listed struct {
	ID string
	// Context is its window in tokens, or 0 if the list does not say.
	Context int64
	// Input and Output are dollars per million tokens, if the list says.
	Input, Output *float64
}

// listing is GET /models. Each provider that gives the window has its own name for it.
type listing struct {
	Data []struct {
		ID         string
		Anthropic  int64 `json:"max_input_tokens"`
		OpenRouter int64 `json:"context_length"`
		Groq       int64 `json:"context_window"`
		Mistral    int64 `json:"max_context_length"`
		VLLM       int64 `json:"max_model_len"`
		// Pricing is OpenRouter's: dollars per token, as strings.
		Pricing struct{ Prompt, Completion json.RawMessage }
	}
}

// List asks a provider which models it serves. The error is an *Error, and never contains the key.
func (c *Client) List(ctx context.Context, api API, baseURL, key string) ([]Listed, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	list, err := c.list(ctx, api, baseURL, key)
	if err != nil {
		failed, refused := errors.AsType[*Error](err)
		if !refused {
			failed = &Error{Class: Transient}
		}
		failed.Message = withoutKey(err.Error(), key)
		return nil, failed
	}
	var models []Listed
	for _, m := range list.Data {
		// Gemini lists resource names, and is asked by the bare id.
		if id := text.Valid(strings.TrimPrefix(m.ID, "models/")); id != "" {
			window := cmp.Or(m.Anthropic, m.OpenRouter, m.Groq, m.Mistral, m.VLLM)
			models = append(models, Listed{id, window, perMillion(m.Pricing.Prompt), perMillion(m.Pricing.Completion)})
		}
	}
	return models, nil
}

func (c *Client) list(ctx context.Context, api API, baseURL, key string) (*listing, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, baseURL+"/models", nil)
	if err != nil {
		return nil, err
	}
	req.Header = api.header(key)
	if api == Anthropic {
		req.URL.RawQuery = "limit=1000" // the largest page; the default is 20
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s: %w", req.URL.Host, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
		return nil, refusal(resp, body)
	}
	var list listing
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxListBytes)).Decode(&list); err != nil {
		return nil, fmt.Errorf("the answer is not a list of models within 16 MiB (%w); check the provider's base_url", err)
	}
	return &list, nil
}

// perMillion reads a price per token. OpenRouter writes -1 for one that varies.
func perMillion(price json.RawMessage) *float64 {
	usd, err := strconv.ParseFloat(stringOf(price)+"e6", 64)
	if err != nil || usd < 0 {
		return nil
	}
	return &usd
}
