// Package memory keeps each agent's notes across conversations. A note carries the origin of the
// turn that wrote it, which decides whether the model may take it as more than data.
package memory

import (
	"crypto/sha256"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/paging"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxNote   = 4 << 10
	maxPinned = 8 << 10
	// Strangers have a quota of their own, so that they cannot crowd the operator out.
	maxOwn       = 50_000
	maxStrangers = 5_000
)

// tally has an agent's counts and pinned ids, so that they are known without reading its notes.
type tally struct {
	Last      uint64   `json:"last"`
	Own       int      `json:"own"`
	Strangers int      `json:"strangers"`
	Pinned    []uint64 `json:"pinned,omitempty"`
}

var (
	tallies = store.JSON[tally]("memory")
	notes   = store.Proto[squadv1.Note]("memory_notes")
	indexed = store.Proto[wrapperspb.StringValue]("memory_terms")
	digests = store.JSON[uint64]("memory_digests")
)

type memory struct {
	squadv1.UnimplementedMemoryServiceServer
	agent.Scoped
	db     *store.DB
	agents *agent.Registry
}

// New returns the memory tools, /memory and the pinned notes. An agent's notes are purged with it.
func New(db *store.DB, agents *agent.Registry) feature.Feature {
	agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error {
		key := store.Name(name)
		return errors.Join(tallies.Delete(tx, key), notes.DeleteAll(tx, key), indexed.DeleteAll(tx, key), digests.DeleteAll(tx, key))
	}})
	m := &memory{db: db, agents: agents}
	return feature.Feature{
		Tools: m.tools(),
		Commands: []command.Command{{
			Name: "memory", Usage: "[list|search words|add text|show|pin|unpin|forget id…]", Summary: "its notes: list, search, add, pin or forget them",
			Run: m.run, Complete: m.complete,
		}},
		Sections: []feature.Section{{Reveals: policy.Memory, Text: section}},
		Facts:    []feature.Fact{{Label: "notes", Reveals: policy.Memory, Tell: m.describe}},
		Service:  func(g *grpc.Server) { squadv1.RegisterMemoryServiceServer(g, m) },
	}
}

// book is one agent's notes, as one transaction sees them.
type book struct {
	tally
	tx  *store.Tx
	key store.Key
}

func open(tx *store.Tx, name string) (*book, error) {
	b := &book{tx: tx, key: store.Name(name)}
	stored, err := tallies.Get(tx, b.key)
	if stored != nil {
		b.tally = *stored
	}
	return b, err
}

// change commits what edit does, unless that exceeds a limit.
func (m *memory) change(name string, edit func(*book) error) error {
	return m.db.Update(func(tx *store.Tx) error {
		b, err := open(tx, name)
		if err = errors.Join(err, m.agents.Check(tx, name)); err != nil {
			return err
		}
		if err := edit(b); err != nil {
			return err
		}
		pinned, err := b.pinned()
		switch size := len(render(pinned)); {
		case err != nil:
			return err
		case size > maxPinned:
			return fault.Exhausted.New("the pinned notes would take %d bytes, and may take %d; leave this unpinned, or make room with /memory unpin", size, maxPinned)
		case b.Own > maxOwn:
			return fault.Exhausted.New("an agent can have %d notes; make room with /memory forget", maxOwn)
		case b.Strangers > maxStrangers:
			return fault.Exhausted.New("an agent can have %d notes from strangers' turns; make room with /memory forget strangers", maxStrangers)
		}
		return tallies.Put(tx, b.key, &b.tally)
	})
}

func (b *book) get(id uint64) (*squadv1.Note, error) {
	note, err := notes.Get(b.tx, b.key.Number(id))
	if err == nil && note == nil {
		err = fault.NotFound.New("there is no note %d; a search shows each note's number", id)
	}
	return note, err
}

func (b *book) getAll(ids []uint64) (list []*squadv1.Note, _ error) {
	for _, id := range ids {
		note, err := b.get(id)
		if err != nil {
			return nil, err
		}
		list = append(list, note)
	}
	return list, nil
}

func (b *book) pinned() ([]*squadv1.Note, error) { return b.getAll(b.Pinned) }

func (b *book) digest(content string) store.Key {
	sum := sha256.Sum256([]byte(content))
	return slices.Concat(b.key, sum[:16])
}

// withText returns the note that has exactly this text, or nil.
func (b *book) withText(content string) (*squadv1.Note, error) {
	id, err := digests.Get(b.tx, b.digest(content))
	if id == nil {
		return nil, err
	}
	return b.get(*id)
}

func (b *book) count(note *squadv1.Note, by int) {
	if note.GetOrigin().Instructs() {
		b.Own += by
	} else {
		b.Strangers += by
	}
}

func (b *book) setPinned(id uint64, pinned bool) {
	switch i, found := slices.BinarySearch(b.Pinned, id); {
	case pinned && !found:
		b.Pinned = slices.Insert(b.Pinned, i, id)
	case !pinned && found:
		b.Pinned = slices.Delete(b.Pinned, i, i+1)
	}
}

// save stores a change to anything but a note's text.
func (b *book) save(note *squadv1.Note) error {
	b.setPinned(note.GetId(), note.GetPinned())
	return notes.Put(b.tx, b.key.Number(note.GetId()), note)
}

func (b *book) insert(content string, origin *squadv1.Origin) (*squadv1.Note, error) {
	b.Last++
	note := &squadv1.Note{Id: b.Last, Text: content, Origin: origin, Created: timestamppb.Now()}
	b.count(note, 1)
	return note, errors.Join(
		b.save(note), digests.Put(b.tx, b.digest(content), &note.Id),
		indexed.Put(b.tx, b.key.Number(note.GetId()), wrapperspb.String(strings.Join(terms(content), " "))))
}

func (b *book) remove(note *squadv1.Note) error {
	key := b.key.Number(note.GetId())
	b.count(note, -1)
	b.setPinned(note.GetId(), false)
	return errors.Join(notes.Delete(b.tx, key), indexed.Delete(b.tx, key), digests.Delete(b.tx, b.digest(note.GetText())))
}

// ensure returns the note with this text, writing it if there is none.
func (b *book) ensure(content string, origin *squadv1.Origin) (*squadv1.Note, error) {
	switch content = strings.TrimSpace(strings.ReplaceAll(text.Valid(content), "\r\n", "\n")); {
	case content == "":
		return nil, fault.Invalid.New("a note needs some text")
	case len(content) > maxNote:
		return nil, fault.Invalid.New("the note has %d bytes, and may have %d; split it, or keep it in a file and note the path", len(content), maxNote)
	}
	if note, err := b.withText(content); note != nil || err != nil {
		return note, err
	}
	return b.insert(content, origin)
}

// add writes a note in the operator's own words.
func (m *memory) add(name, content string, pin bool) (note *squadv1.Note, err error) {
	operator := &squadv1.Origin{Channel: squadv1.SocketChannel, Trust: squadv1.Trust_TRUST_OPERATOR}
	err = m.change(name, func(b *book) (err error) {
		if note, err = b.ensure(content, operator); err != nil {
			return err
		}
		b.count(note, -1)
		note.Origin, note.Locked, note.Pinned = operator, true, pin || note.GetPinned()
		b.count(note, 1)
		return b.save(note)
	})
	return note, err
}

// replaceable returns the note that a turn of that origin wants to replace, or nil if id is 0.
func (b *book) replaceable(id uint64, origin *squadv1.Origin) (*squadv1.Note, error) {
	if id == 0 {
		return nil, nil
	}
	old, err := b.get(id)
	switch {
	case err != nil:
		return nil, err
	case old.GetLocked():
		return nil, fault.Refused.New("note %d is the operator's, and only they can change it", id)
	case !origin.Instructs() && !proto.Equal(origin, old.GetOrigin()):
		return nil, fault.Refused.New("the operator did not start this turn, so it can replace only notes from the same sender and thread")
	}
	return old, nil
}

// remember writes a note for the agent, in a turn of that origin. Text that is already a note keeps
// that note's origin, so saying a stranger's words again does not make them the agent's own.
func (m *memory) remember(name string, origin *squadv1.Origin, a rememberArgs) (note *squadv1.Note, err error) {
	err = m.change(name, func(b *book) error {
		old, err := b.replaceable(a.Replaces, origin)
		if err != nil {
			return err
		}
		if note, err = b.ensure(a.Text, origin); err != nil {
			return err
		}
		pin := old.GetPinned()
		if a.Pin != nil {
			pin = *a.Pin
		}
		if old.GetId() == note.GetId() {
			note.Pinned = false
		} else if old != nil {
			if err := b.remove(old); err != nil {
				return err
			}
		}
		switch {
		case !pin || note.GetPinned():
		case !origin.Instructs() || !note.GetOrigin().Instructs():
			return fault.Refused.New("only the operator can pin what comes from a turn that they did not start; nothing was saved, so call again without pin")
		case note.GetLocked():
			return fault.Refused.New("that is note %d, which only the operator can pin", note.GetId())
		default:
			note.Pinned = true
		}
		return b.save(note)
	})
	return note, err
}

func (m *memory) each(name string, ids []uint64, edit func(*book, *squadv1.Note) error) error {
	return m.change(name, func(b *book) error {
		list, err := b.getAll(slices.Compact(slices.Sorted(slices.Values(ids))))
		for _, note := range list {
			err = errors.Join(err, edit(b, note))
		}
		return err
	})
}

// pin pins or unpins notes for the operator.
func (m *memory) pin(name string, ids []uint64, pinned bool) error {
	return m.each(name, ids, func(b *book, note *squadv1.Note) error {
		note.Pinned, note.Locked = pinned, pinned || note.GetLocked()
		return b.save(note)
	})
}

// forget deletes notes.
func (m *memory) forget(name string, ids []uint64) error { return m.each(name, ids, (*book).remove) }

// unvetted returns the ids of the strangers' notes that the operator has never pinned.
func (m *memory) unvetted(name string) (ids []uint64, err error) {
	err = m.db.View(func(tx *store.Tx) error {
		return notes.Scan(tx, store.Range{Prefix: store.Name(name)}, func(_ store.Key, note *squadv1.Note) bool {
			if !note.GetOrigin().Instructs() && !note.GetLocked() {
				ids = append(ids, note.GetId())
			}
			return true
		})
	})
	return ids, err
}

// list returns notes older than before, or from the newest if that is 0.
func (m *memory) list(name string, before uint64, limit int) (list []*squadv1.Note, more bool, err error) {
	r := store.Range{Prefix: store.Name(name), Backwards: true, Limit: limit, Bytes: paging.Bytes}
	if before > 0 {
		r.Past = r.Prefix.Number(before)
	}
	err = m.db.View(func(tx *store.Tx) (err error) {
		if list, err = notes.List(tx, r); len(list) > 0 {
			r.Past, r.Limit = r.Prefix.Number(list[len(list)-1].GetId()), 1
			more = len(notes.Keys(tx, r)) > 0
		}
		return err
	})
	return list, more, err
}

func (m *memory) read(name string, pick func(*book) ([]*squadv1.Note, error)) ([]*squadv1.Note, error) {
	return m.db.Read(func(tx *store.Tx) ([]*squadv1.Note, error) {
		b, err := open(tx, name)
		if err != nil {
			return nil, err
		}
		return pick(b)
	})
}

// pinned returns the pinned notes, oldest first.
func (m *memory) pinned(name string) ([]*squadv1.Note, error) { return m.read(name, (*book).pinned) }
