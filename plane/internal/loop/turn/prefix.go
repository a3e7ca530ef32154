package turn

import (
	"cmp"
	_ "embed"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/model/llm"
)

//go:embed rules.md
var rules string

//go:embed audience.md
var audienceRules string

// system returns the system prompt, without the sections that would reveal what is closed.
func (t *turn) system(tx *store.Tx, closed policy.Private) (string, error) {
	pace := "Make one tool call per reply, and read its result before you decide on the next."
	if t.limits.parallel {
		pace = "Several tool calls in one reply run in order. Make one at a time when the next depends on its result."
	}
	parts := []string{strings.NewReplacer("{name}", t.Agent, "{pace}", pace).Replace(strings.TrimSpace(rules))}
	if t.Audience() != "" {
		parts = append(parts, strings.Replace(strings.TrimSpace(audienceRules), "{closed}", cmp.Or(closed.String(), "nothing"), 1))
	}
	for _, section := range t.sections {
		if closed.Has(section.Reveals) {
			continue
		}
		part, err := section.Text(tx, t.Agent)
		if err != nil {
			return "", err
		}
		if part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, "\n\n"), nil
}

func (t *turn) offered(closed policy.Private) []llm.Tool {
	var list []llm.Tool
	for _, offered := range t.Gate.Offered(t.Agent, closed) {
		if offered.Effects.Configures && t.Audience() != "" {
			continue // it would be refused, and a thread's prompt has a cache of its own anyway
		}
		list = append(list, llm.Tool{Name: offered.Name, Description: offered.Description, Schema: offered.Schema})
	}
	return list
}
