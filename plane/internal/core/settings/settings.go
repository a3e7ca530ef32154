// Package settings keeps the plane's settings and gives them a TOML form. It knows their shape
// from the proto; what a value may be is for the feature that uses it to check.
package settings

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// maxBytes bounds a settings file, and the settings as stored.
const maxBytes = 1 << 20

var (
	table = store.Proto[squadv1.Settings]("settings")
	key   = store.Key("settings")
)

// Store keeps the settings. Register checks and listeners before the plane starts.
type Store struct {
	db        *store.DB
	current   atomic.Pointer[squadv1.Settings]
	changing  sync.Mutex
	checks    []func(*squadv1.Settings) error
	listeners []func()
	formats   []Format
	changed   broadcast.Signal
}

// Open loads the settings.
func Open(db *store.DB) (*Store, error) {
	stored, err := db.Read(func(tx *store.Tx) (*squadv1.Settings, error) { return table.Get(tx, key) })
	if err != nil {
		return nil, err
	}
	if stored == nil {
		stored = &squadv1.Settings{}
	}
	s := &Store{db: db}
	s.current.Store(stored)
	s.OnChange(s.changed.Fire)
	return s, nil
}

// Current returns the settings in force. They are shared and never change: an update makes new ones.
func (s *Store) Current() *squadv1.Settings { return s.current.Load() }

// Agent returns an agent's overrides, or nil.
func (s *Store) Agent(name string) *squadv1.AgentSettings { return s.Current().GetAgents()[name] }

// Check has every change pass fn first. Its error should name the key, the cause and the fix.
func (s *Store) Check(fn func(next *squadv1.Settings) error) { s.checks = append(s.checks, fn) }

// Format reads another program's file as settings. It returns nil for a file that is not of its kind.
type Format func(file []byte) (*squadv1.Settings, error)

// Accept lets such a file be applied as a settings file is.
func (s *Store) Accept(f Format) { s.formats = append(s.formats, f) }

// OnChange calls fn after each change, before the next. fn must not update the settings.
func (s *Store) OnChange(fn func()) { s.listeners = append(s.listeners, fn) }

// Update edits a copy of the settings, and keeps it if every check passes.
func (s *Store) Update(edit func(*squadv1.Settings) error) error {
	return s.UpdateWith(edit, func(*store.Tx) error { return nil })
}

// UpdateAgent is Update for one agent's overrides.
func (s *Store) UpdateAgent(name string, edit func(*squadv1.AgentSettings) error) error {
	return s.Update(func(next *squadv1.Settings) error { return edit(Overrides(next, name)) })
}

// Overrides returns an agent's overrides within next, adding them if need be.
func Overrides(next *squadv1.Settings, agent string) *squadv1.AgentSettings {
	return Entry(&next.Agents, agent)
}

// Put sets an entry in a table of the settings. An empty table is a nil map, so it may make one.
func Put[V any](table *map[string]V, name string, value V) {
	if *table == nil {
		*table = map[string]V{}
	}
	(*table)[name] = value
}

// Entry returns an entry of a table of the settings, adding an empty one if need be.
func Entry[T any](table *map[string]*T, name string) *T {
	if (*table)[name] == nil {
		Put(table, name, new(T))
	}
	return (*table)[name]
}

// UpdateWith is Update, with other writes in the same commit.
func (s *Store) UpdateWith(edit func(*squadv1.Settings) error, also func(*store.Tx) error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	next := proto.CloneOf(s.Current())
	if err := edit(next); err != nil {
		return err
	}
	if proto.Equal(next, s.Current()) {
		return s.db.Update(also)
	}
	if proto.Size(next) > maxBytes {
		return fault.Exhausted.New("the settings would pass their limit of 1 MiB; unset what is no longer used")
	}
	for _, check := range s.checks {
		if err := check(next); err != nil {
			return fault.Invalid.New("%w", err)
		}
	}
	err := s.db.Update(func(tx *store.Tx) error {
		tx.OnCommit(func() { s.current.Store(next) })
		if err := also(tx); err != nil {
			return err
		}
		return table.Put(tx, key, next)
	})
	if err != nil {
		return err
	}
	for _, fn := range s.listeners {
		fn()
	}
	return nil
}

// Duration reads the setting called name, which is a length of time, or empty for the default.
func Duration(name, value string, usual time.Duration) (time.Duration, error) {
	if value == "" {
		return usual, nil
	}
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(value, " ", "")))
	if err != nil || d <= 0 {
		return usual, fault.Invalid.New(`%s: %q is not a length of time; write one like "90s", "10m" or "2h"`, name, value)
	}
	return d, nil
}
