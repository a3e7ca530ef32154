// Package tool says what a tool is, and has the gate through which every call reaches the policy.
package tool

import (
	"errors"

	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// ErrSuspended is the cause of a call's context ending because the plane is shutting down. Work
// that can outlive the plane is then left running, for Resume to collect.
var ErrSuspended = errors.New("the plane is shutting down")

// ErrOutcomeUnknown is returned for a call that may or may not have had its effect.
var ErrOutcomeUnknown = errors.New("the outcome of this call is unknown")

// Call is what a tool knows of the call it serves.
type Call struct {
	// ID is unique on the plane, safe in a file name, and the same after a restart.
	ID string
	policy.Turn
	policy.Verdict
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
