// Package tool says what a tool is, and holds the one gate that every call passes.
package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/squadplane/squad/plane/internal/base/text"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Level says how much of the operator a call needs. A higher one is stricter.
type Level int

// The levels. Off also takes the tool off the list that the model sees.
const (
	Autonomous Level = iota
	Confirm
	Supervised
	Manual
	Off
)

var levelNames = []string{"autonomous", "confirm", "supervised", "manual", "off"}

func (l Level) String() string { return levelNames[l] }

// ErrSuspended is the cause of a call's context ending because the plane is shutting down. Work
// that can outlive the plane is then left running, for Resume to collect.
var ErrSuspended = errors.New("the plane is shutting down")

// ErrOutcomeUnknown is returned for a call that may or may not have had its effect.
var ErrOutcomeUnknown = errors.New("the outcome of this call is unknown")

// Call is what a tool knows of the call it serves.
type Call struct {
	// ID is unique on the plane, safe in a file name, and the same after a restart.
	ID           string
	Agent        string
	Conversation uint64
	Origin       *squadv1.Origin
	// Approved says that the operator said yes to this very call.
	Approved bool
	// Answer is what they said with it, to a tool that Asks.
	Answer string
	// Vision says whether the model takes images.
	Vision bool
	// Stream shows output to watchers while the call runs. It never blocks.
	Stream func(chunk []byte)
}

// Result is a tool's answer. The gate makes its text valid, and spills it to a file if it is large.
type Result struct {
	Text   string
	Failed bool
	Images []*squadv1.Image
	// Source, if set, names where outside text came from, and has it fenced as data.
	Source string
	// Diff shows people what changed. The model does not get it.
	Diff string
	// CostMicros is what the call paid through the meter, for the turn's total.
	CostMicros int64
	// Ends ends the turn, with Text as its answer.
	Ends bool
	// Later says that a later turn will follow from this call, so that "I'll look again" is an answer.
	Later bool
}

// Spec describes a tool whose arguments are the struct A. The schema is derived from A: a field
// is required unless it is omitempty, and its jsonschema tag describes it.
type Spec[A any] struct {
	Name        string
	Description string
	Level       Level
	// Configures confines the tool to turns started on the socket.
	Configures bool
	// Writes says that a call can change files in the sandbox.
	Writes bool
	// Asks makes the call's card a question, which the operator can answer in words.
	Asks bool
	// Refine, if set, adds to the derived schema.
	Refine func(*jsonschema.Schema)
	// Summary is the call in one line, for people.
	Summary func(A) string
	// Pin, if set, checks the arguments and spells out what they only point at, such as a group's
	// hosts. Its result is what the card shows and what runs, and must come through Pin unchanged.
	// Its error refuses the call before any card.
	Pin func(agent string, args A) (A, error)
	// Raise, if set, gives the least level that these arguments need.
	Raise func(agent string, args A) Level
	// Question, if set and not empty, is the title of the call's card, where a yes does more than run it.
	Question func(agent string, args A) string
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
	Level       Level
	Configures  bool
	Writes      bool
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
	pin         func(agent string) (string, error)
	raise       func(agent string) Level
	question    func(agent string) string
	run, resume func(context.Context, Call) (Result, error)
}

// New makes a tool. It panics if A has no schema, which is a mistake in the program.
func New[A any](spec Spec[A]) *Tool {
	schema := must(jsonschema.For[A](nil))
	if spec.Refine != nil {
		spec.Refine(schema)
	}
	return spec.tool(must(json.Marshal(schema)), must(schema.Resolve(nil)))
}

func (spec Spec[A]) tool(shown json.RawMessage, resolved *jsonschema.Resolved) *Tool {
	return &Tool{
		Name: spec.Name, Description: spec.Description, Schema: shown,
		Level: spec.Level, Configures: spec.Configures, Writes: spec.Writes, Asks: spec.Asks,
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
		b.question = func(agent string) string { return spec.Question(agent, args) }
	}
	if spec.Pin != nil {
		b.pin = func(agent string) (string, error) {
			before := text.JSON(args)
			pinned, err := spec.Pin(agent, args)
			if err != nil || text.JSON(pinned) == before {
				return "", err
			}
			return text.JSON(pinned), nil
		}
	}
	if spec.Raise != nil {
		b.raise = func(agent string) Level { return spec.Raise(agent, args) }
	}
	return b
}

// Bind checks arguments against the tool's schema.
func (t *Tool) Bind(arguments string) (*Bound, error) { return t.bind(arguments) }

// Question returns the title of the call's card, or "" for the usual one.
func (b *Bound) Question(agent string) string {
	if b.question == nil {
		return ""
	}
	return b.question(agent)
}

// Run makes the call.
func (b *Bound) Run(ctx context.Context, call Call) (Result, error) { return b.run(ctx, call) }

// Resume collects a call that began before a restart of the plane.
func (b *Bound) Resume(ctx context.Context, call Call) (Result, error) { return b.resume(ctx, call) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
