package turn

import (
	"context"
	_ "embed"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/model/llm"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Info names a turn.
type Info struct {
	Agent        string
	Conversation uint64
	// Turn is the seq of its first entry.
	Turn   uint64
	Origin *squadv1.Origin
}

// Hook is a feature's part in turns. Any function may be nil. A turn that parks, or outlives a
// restart, is taken up more than once, so Begin and BeforeWrite can see the same turn again.
type Hook struct {
	// Ready is called before the tools and the system prompt are fixed, and may wait for them.
	Ready func(context.Context, Info)
	// Begin is called as work starts, and its result as work stops. It must not block.
	Begin func(Info) (end func())
	// BeforeWrite is called before the first call that can change the sandbox's files. An error
	// keeps that call from running.
	BeforeWrite func(context.Context, Info) error
	// AfterWrites is called before the end of a turn that made such a call is logged.
	AfterWrites func(context.Context, Info)
	// RoundTrips gives the feature's requests that worked, by host, once, for the turn's spend line.
	RoundTrips func(Info) map[string]uint32
	// Ended is called in the commit that ends the turn: the place to queue its answer for sending.
	Ended func(*store.Tx, Info, *squadv1.TurnEnd) error
	// Stop ends what the feature runs for an agent outside turns, and reports whether there was any.
	Stop func(agent string) bool
	// Paused is called in the commit that pauses the turn.
	Paused func(tx *store.Tx, info Info, reason string) error
}

// Hook adds a feature's hooks.
func (r *Runner) Hook(h Hook) { r.hooks = append(r.hooks, h) }

// Section is a feature's part of the system prompt, or "". It comes from the store, and must give
// the same bytes until something is changed on purpose: providers cache by prefix.
type Section func(tx *store.Tx, agent string) (string, error)

// Section adds to the system prompt, after the plane's rules and the sections before it.
func (r *Runner) Section(s Section) { r.sections = append(r.sections, s) }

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
