package catalog

import (
	"cmp"
	"regexp"
	"strings"
	"sync"

	"charm.land/catwalk/pkg/catwalk"
	"charm.land/catwalk/pkg/embedded"

	"github.com/squadplane/squad/plane/internal/model/llm"
)

// provider is where models are served.
type provider struct {
	name    string
	api     llm.API
	baseURL string
	key     string
	// usual is the default model. It is not the catalogue's, so that a newer one moves no agent.
	usual string
	// flatTokens is how long a prompt can be before the provider may charge more than its list price.
	flatTokens int64
}

// wellKnown is in the order in which a default is chosen. Those with a key have a price list.
var wellKnown = []provider{
	{"anthropic", llm.Anthropic, "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-sonnet-4-6", maxTokens},
	{"openai", llm.Responses, "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-5.6-sol", 272_000},
	{"deepseek", llm.Chat, "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", "deepseek-v4-pro", maxTokens},
	{"openrouter", llm.Chat, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "anthropic/claude-sonnet-4.6", 200_000},
	{"groq", llm.Chat, "https://api.groq.com/openai/v1", "GROQ_API_KEY", "moonshotai/kimi-k2-instruct-0905", maxTokens},
	{"xai", llm.Chat, "https://api.x.ai/v1", "XAI_API_KEY", "grok-4.5", 200_000},
	{"mistral", llm.Chat, "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-large-2512", maxTokens},
	{"gemini", llm.Chat, "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "gemini-3.1-pro-preview-customtools", 200_000},
	{"ollama", llm.Chat, "http://127.0.0.1:11434/v1", "", "", maxTokens},
	{"llama.cpp", llm.Chat, "http://127.0.0.1:8080/v1", "", "", maxTokens},
}

// facts is what the catalogue says of a model.
type facts struct {
	id                 string
	price              Price
	context, maxOutput int64
	vision             bool
}

// priceList is one provider's models, by id in lower case.
type priceList map[string]facts

// priceLists is parsed on first use, and keeps only the well-known providers.
var priceLists = sync.OnceValue(func() map[string]priceList {
	lists := map[string]priceList{}
	for _, p := range wellKnown {
		if p.key != "" {
			lists[p.name] = priceList{}
		}
	}
	// The catalogue lacks Mistral, but OpenRouter sells these at Mistral's prices under Mistral's ids.
	mistral := regexp.MustCompile(`^mistralai/(.*-2[56]\d\d|mistral-medium-3-5)$`)
	for _, p := range embedded.GetAll() {
		list, wanted := lists[string(p.ID)]
		if !wanted {
			continue
		}
		for _, m := range p.Models {
			// A missing price reads as zero, so zero is believed only where the name says so.
			if (m.CostPer1MIn <= 0 || m.CostPer1MOut <= 0) && !strings.HasSuffix(m.ID, ":free") {
				continue
			}
			f := facts{m.ID, listPrice(m), m.ContextWindow, m.DefaultMaxTokens, m.SupportsImages}
			list[strings.ToLower(f.id)] = f
			if id := mistral.FindStringSubmatch(m.ID); id != nil {
				f.id, f.price.CachedInput = id[1], f.price.Input
				lists["mistral"][f.id] = f
			}
		}
	}
	return lists
})

// listPrice reads the catalogue's two cache prices by their size, because either field may have the
// price of a read. Where in doubt it takes the dearer.
func listPrice(m catwalk.Model) Price {
	var read float64
	for _, usd := range []float64{m.CostPer1MInCached, m.CostPer1MOutCached} {
		if usd < m.CostPer1MIn {
			read = max(read, usd)
		}
	}
	return Price{
		Input:       rate(m.CostPer1MIn),
		CachedInput: rate(cmp.Or(read, m.CostPer1MIn)),
		CacheWrite:  rate(max(m.CostPer1MInCached, m.CostPer1MIn*writeFactor(m.ID))),
		Output:      rate(m.CostPer1MOut),
	}
}

// claudeWriteFactor is what Anthropic charges for a cache write, against plain input.
const claudeWriteFactor = 1.25

func writeFactor(id string) float64 {
	if strings.Contains(id, "claude") {
		return claudeWriteFactor
	}
	return 1
}

// list returns the provider's price list. Only a provider that has one costs the parse.
func (p provider) list() priceList {
	if home, _ := findKnown(p.name); home.key == "" {
		return nil
	}
	return priceLists()[p.name]
}

func findKnown(name string) (provider, bool) {
	for _, p := range wellKnown {
		if p.name == name {
			return p, true
		}
	}
	return provider{name: name, api: llm.Chat, flatTokens: maxTokens}, false
}
