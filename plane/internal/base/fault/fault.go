// Package fault gives errors a class. The API turns the class into a gRPC status code, so no
// caller matches on text.
package fault

import (
	"errors"
	"fmt"
)

// Class is a kind of failure. Test for one with errors.Is.
type Class string

// The classes, each with its own status code.
const (
	Invalid      Class = "invalid"
	NotFound     Class = "not found"
	Exists       Class = "already exists"
	Precondition Class = "failed precondition"
	Refused      Class = "refused"
	Exhausted    Class = "limit reached"
	Aborted      Class = "aborted"
	Unavailable  Class = "unavailable"
)

func (c Class) Error() string { return string(c) }

// New returns an error of this class. Its text should name the cause and the fix.
func (c Class) New(format string, args ...any) error {
	return &classed{class: c, error: fmt.Errorf(format, args...)}
}

// Of returns the outermost class in err's chain, or "" if there is none.
func Of(err error) Class {
	if c, ok := errors.AsType[*classed](err); ok {
		return c.class
	}
	return ""
}

type classed struct {
	error
	class Class
}

func (e *classed) Is(target error) bool { return target == e.class }
func (e *classed) Unwrap() error        { return e.error }
