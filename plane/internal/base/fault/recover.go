package fault

import (
	"errors"
	"log/slog"
	"runtime/debug"
)

// Recover turns a panic into an error, so that a bug in one tool fails only that call. Defer it.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		slog.Error("recovered from a panic", "cause", cause, "stack", string(debug.Stack()))
		*err = errors.New("this failed part way because of a bug in squad; squadd's log has the details")
	}
}
