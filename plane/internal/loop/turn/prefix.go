package turn

import (
	_ "embed"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/model/llm"
)

//go:embed rules.md
var rules string

func (r *Runner) system(tx *store.Tx, name string, parallel bool) (string, error) {
	pace := "Make one tool call per reply, and read its result before you decide on the next."
	if parallel {
		pace = "Several tool calls in one reply run in order. Make one at a time when the next depends on its result."
	}
	parts := []string{strings.NewReplacer("{name}", name, "{pace}", pace).Replace(strings.TrimSpace(rules))}
	for _, section := range r.sections {
		part, err := section(tx, name)
		if err != nil {
			return "", err
		}
		if part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, "\n\n"), nil
}

func (r *Runner) offered(name string) []llm.Tool {
	var list []llm.Tool
	for _, t := range r.Gate.Offered(name) {
		list = append(list, llm.Tool{Name: t.Name, Description: t.Description, Schema: t.Schema})
	}
	return list
}
