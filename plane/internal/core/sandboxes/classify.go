package sandboxes

import (
	"context"
	"errors"
	"io/fs"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/files"
)

// Classify gives an error from a sandbox or its files a class. Nil, an error that has one, and the
// end of a context are returned as they are.
func Classify(err error) error {
	is := func(target error) bool { return errors.Is(err, target) }
	class := fault.Precondition // Such as an image that cannot be built, or has no bash.
	switch {
	case err == nil, fault.Of(err) != "":
		return err
	case is(sandbox.ErrUnavailable), is(sandbox.ErrClosed), is(files.ErrLost):
		class = fault.Unavailable
	case is(context.Canceled), is(context.DeadlineExceeded):
		return err
	case is(fs.ErrNotExist), is(sandbox.ErrUnknownCall):
		class = fault.NotFound
	case is(fs.ErrExist):
		class = fault.Exists
	case is(fs.ErrPermission):
		class = fault.Refused
	case is(files.ErrTooLarge):
		class = fault.Exhausted
	case is(fs.ErrInvalid):
		class = fault.Invalid
	}
	return class.New("%w", err)
}
