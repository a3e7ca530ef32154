package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
)

// Spec describes a tool whose arguments are the struct A. The schema is derived from A: a field
// is required unless it is omitempty, and its jsonschema tag describes it.
type Spec[A any] struct {
	Name        string
	Description string
	// Level is the one that the tool has until the operator sets another.
	Level policy.Level
	// Effects are those of every call, and EffectsOf, if set, gives the rest from the pinned arguments.
	Effects   policy.Effects
	EffectsOf func(policy.Turn, A) policy.Effects
	// AlwaysAsks says in a few words which calls EffectsOf gives a card at any level, if some.
	AlwaysAsks string
	// Asks makes the call's card a question, which the operator can answer in words.
	Asks bool
	// Refine, if set, adds to the derived schema.
	Refine func(*jsonschema.Schema)
	// Summary is the call in one line, for people.
	Summary func(A) string
	// Pin, if set, checks the arguments and spells out what they only point at, such as a group's
	// hosts. Its result is what the card shows and what runs, and must come through Pin unchanged.
	// Its error refuses the call before any card.
	Pin func(ctx context.Context, agent string, args A) (A, error)
	// PinnedOnly names the arguments that only Pin sets, which the model is not shown.
	PinnedOnly []string
	// Question, if set and not empty, is the title of the call's card, where a yes does more than run it.
	Question func(policy.Turn, A) string
	// Run does the work. An error goes to the model as a failed result. When ctx ends, Run returns
	// only after the work is dead, with whatever output there was.
	Run func(context.Context, Call, A) (Result, error)
	// Resume, if set, fetches the result of a call that began before a restart of the plane. It
	// must never repeat an effect. Without it, the outcome is reported as unknown.
	Resume func(context.Context, Call, A) (Result, error)
}

// Tool is a Spec with its argument type erased.
type Tool struct {
	Name        string
	Description string
	Schema      json.RawMessage
	Level       policy.Level
	Effects     policy.Effects
	AlwaysAsks  string
	Asks        bool

	bind    func(arguments string) (*Bound, error)
	forward func(arguments json.RawMessage) (tool, toolArguments string)
	// via is the tool through which the model reaches this one, if it is not shown it.
	via *Tool
}

// Bound is a tool with arguments that passed its schema.
type Bound struct {
	Summary string

	// pin returns other arguments, or "" to keep them.
	pin         func(ctx context.Context, agent string) (string, error)
	effects     func(policy.Turn) policy.Effects
	question    func(policy.Turn) string
	run, resume func(context.Context, Call) (Result, error)
}

// New makes a tool. It panics if A has no schema, which is a mistake in the program.
func New[A any](spec Spec[A]) *Tool {
	schema := must(jsonschema.For[A](nil))
	if spec.Refine != nil {
		spec.Refine(schema)
	}
	shown := *schema
	shown.Properties = maps.Clone(schema.Properties)
	for _, name := range spec.PinnedOnly {
		delete(shown.Properties, name)
	}
	return spec.tool(must(json.Marshal(&shown)), must(schema.Resolve(nil)))
}

func (spec Spec[A]) tool(shown json.RawMessage, resolved *jsonschema.Resolved) *Tool {
	return &Tool{
		Name: spec.Name, Description: spec.Description, Schema: shown,
		Level: spec.Level, Effects: spec.Effects, AlwaysAsks: spec.AlwaysAsks, Asks: spec.Asks,
		bind: func(arguments string) (*Bound, error) {
			var object map[string]any
			if err := json.Unmarshal([]byte(arguments), &object); err != nil || object == nil {
				return nil, errors.New("the arguments are not a JSON object")
			}
			var args A
			if _, foreign := any(args).(json.RawMessage); !foreign {
				// Many models write null for what they leave out, and a struct reads it so.
				maps.DeleteFunc(object, func(name string, value any) bool {
					return value == nil && !slices.Contains(resolved.Schema().Required, name)
				})
			}
			if err := resolved.Validate(object); err != nil {
				return nil, fmt.Errorf("the arguments do not fit the schema of %s: %w", spec.Name, err)
			}
			if err := json.Unmarshal([]byte(arguments), &args); err != nil {
				return nil, fmt.Errorf("the arguments do not fit %s: %w", spec.Name, err)
			}
			return spec.bound(args), nil
		},
	}
}

func (spec Spec[A]) bound(args A) *Bound {
	b := &Bound{
		run: func(ctx context.Context, call Call) (Result, error) { return spec.Run(ctx, call, args) },
		resume: func(ctx context.Context, call Call) (Result, error) {
			if spec.Resume == nil {
				return Result{}, ErrOutcomeUnknown
			}
			return spec.Resume(ctx, call, args)
		},
	}
	if spec.Summary != nil {
		b.Summary = spec.Summary(args)
	}
	if spec.Question != nil {
		b.question = func(t policy.Turn) string { return spec.Question(t, args) }
	}
	if spec.Pin != nil {
		b.pin = func(ctx context.Context, agent string) (string, error) {
			before := text.JSON(args)
			pinned, err := spec.Pin(ctx, agent, args)
			if err != nil || text.JSON(pinned) == before {
				return "", err
			}
			return text.JSON(pinned), nil
		}
	}
	if spec.EffectsOf != nil {
		b.effects = func(t policy.Turn) policy.Effects { return spec.EffectsOf(t, args) }
	}
	return b
}

// Bind checks arguments against the tool's schema.
func (t *Tool) Bind(arguments string) (*Bound, error) { return t.bind(arguments) }

// Run makes the call.
func (b *Bound) Run(ctx context.Context, call Call) (_ Result, err error) {
	defer fault.Recover(&err)
	return b.run(ctx, call)
}

// Resume collects a call that began before a restart of the plane.
func (b *Bound) Resume(ctx context.Context, call Call) (_ Result, err error) {
	defer fault.Recover(&err)
	return b.resume(ctx, call)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
