package llm

import (
	"encoding/json"
)

// What Chat Completions and Responses have in common.
type (
	openAIOptions struct {
		Stream        bool   `json:"stream"`
		ParallelCalls *bool  `json:"parallel_tool_calls,omitempty"`
		CacheKey      string `json:"prompt_cache_key,omitempty"`
	}
	openAIFunction struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Schema      json.RawMessage `json:"parameters"`
	}
	openAICall struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	}
)

func newOpenAIOptions(t Target, p Prefix) openAIOptions {
	options := openAIOptions{Stream: true}
	if len(p.Tools) > 0 && !p.ParallelCalls {
		options.ParallelCalls = new(false)
	}
	if p.CacheKey != "" && t.Dialect == "openai" {
		options.CacheKey = fingerprint(p.CacheKey)
	}
	return options
}
