package settings

import (
	"sync/atomic"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Follow keeps into equal to what compile makes of the current settings, and refuses any change that
// compile refuses. The error is compile's, for the settings as they are now.
func (s *Store) Follow[T any](into *atomic.Pointer[T], compile func(*squadv1.Settings) (T, error)) error {
	load := func() error {
		compiled, err := compile(s.Current())
		into.Store(&compiled)
		return err
	}
	s.Check(func(next *squadv1.Settings) error {
		_, err := compile(next)
		return err
	})
	s.OnChange(func() { _ = load() }) // they passed the check
	return load()
}
