// Package e2e has the tests that use squad as a person or a third-party client does: through the
// built binaries, with real sandboxes.
package e2e
