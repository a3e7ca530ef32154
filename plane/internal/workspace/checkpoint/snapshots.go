package checkpoint

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/sandbox/files/tree"
)

const (
	// maxTurns and maxPackBytes bound an agent's checkpoints. The latest is always kept.
	maxTurns     = 50
	maxPackBytes = 2 << 30
	// maxTracked bounds record.Tracked, which is written with every turn.
	maxTracked = 2000
	// slack is how much a pack may grow before anyone looks for what it no longer needs.
	slack = 16 << 20
)

var records = store.JSON[record]("checkpoints")

// record names the snapshots that an agent's pack has to keep.
type record struct {
	// Head is the latest snapshot.
	Head string `json:"head,omitempty"`
	// Open is the latest turn that could write, as it began.
	Open checkpoint `json:"open"`
	// Turns changed files and have not been undone. The oldest is first.
	Turns []checkpoint `json:"turns,omitempty"`
	// Base is what pulls are measured from, and Offered is what the latest one saw.
	Base    string `json:"base,omitempty"`
	Offered string `json:"offered,omitempty"`
	// Tracked are the paths that came with the base although they are ignored. Every snapshot has them.
	Tracked []string `json:"tracked,omitempty"`
	// Tidied is the size of the pack when it was last tidied.
	Tidied int64 `json:"tidied,omitempty"`
}

type turnID struct {
	Conversation uint64 `json:"conversation"`
	Turn         uint64 `json:"turn"`
}

type checkpoint struct {
	turnID
	Before string    `json:"before,omitempty"`
	After  string    `json:"after,omitempty"`
	Ended  time.Time `json:"ended,omitzero"`
	// Problem is why the turn has no snapshots.
	Problem string `json:"problem,omitempty"`
}

// snapshots is one agent's pack and record. It is loaded only while the agent is busy.
type snapshots struct {
	agent, path string
	db          *store.DB
	guest       tree.Client

	mu   sync.Mutex
	idle *time.Timer
	// These are nil unless it is loaded.
	pack *pack
	rec  *record
	head map[string]*folder
}

func (s *snapshots) load() error {
	if s.pack != nil {
		return nil
	}
	rec, err := s.db.Read(func(tx *store.Tx) (*record, error) { return records.Get(tx, store.Name(s.agent)) })
	if err != nil {
		return err
	}
	rec = cmp.Or(rec, &record{})
	if s.pack, err = openPack(s.path); err != nil {
		return err
	}
	// The store may have been put back from a copy, without the pack.
	rec.Turns = slices.DeleteFunc(rec.Turns, func(c checkpoint) bool {
		return c.Problem == "" && (!s.pack.has(c.Before) || !s.pack.has(c.After))
	})
	s.rec, s.head = rec, map[string]*folder{}
	err = s.pack.walk(".", rec.Head, func(dir string, f *folder) bool {
		s.head[dir] = f
		return true
	})
	if err != nil {
		s.head, rec.Head = nil, "" // It is only a cache.
	}
	return nil
}

func (s *snapshots) unload() {
	if s.pack != nil {
		s.pack.file.Close()
	}
	s.pack, s.rec, s.head = nil, nil, nil
}

// save commits the record, once the objects that it refers to are on disk. also may be nil.
func (s *snapshots) save(also func(*store.Tx) error) error {
	if err := s.pack.sync(); err != nil {
		return err
	}
	return s.db.Update(func(tx *store.Tx) error {
		if err := records.Put(tx, store.Name(s.agent), s.rec); err != nil || also == nil {
			return err
		}
		return also(tx)
	})
}

// tidy drops what no snapshot needs, and the checkpoints that there is no room for. It looks only
// when the pack has grown by half, so its cost is in step with what was written.
func (s *snapshots) tidy() error {
	if s.pack.end < s.rec.Tidied*3/2+slack {
		return nil
	}
	m := marker{pack: s.pack, live: map[string]bool{}, opened: map[string]bool{}}
	err := m.mark(s.rec.Head, s.rec.Open.Before, s.rec.Base, s.rec.Offered)
	for i, c := range slices.Backward(s.rec.Turns) {
		if m.size > maxPackBytes && i < len(s.rec.Turns)-1 {
			s.rec.Turns = s.rec.Turns[i+1:]
			break
		}
		err = errors.Join(err, m.mark(c.Before, c.After))
	}
	if err != nil {
		return err
	}
	if m.size < s.pack.end*3/4 {
		// The store must not be left referring to what is about to go.
		if err := s.save(nil); err != nil {
			return err
		}
		if err := s.pack.keepOnly(m.live); err != nil {
			return err
		}
	}
	s.rec.Tidied = s.pack.end
	return nil
}

type marker struct {
	pack *pack
	// A file may have the same bytes as a folder, so being live does not mean having been opened.
	live, opened map[string]bool
	size         int64
}

func (m *marker) keep(id string) {
	if !m.live[id] && m.pack.has(id) {
		m.live[id], m.size = true, m.size+objectHead+m.pack.objects[id].size
	}
}

func (m *marker) mark(tops ...string) error {
	for _, top := range tops {
		err := m.pack.walk(".", top, func(_ string, f *folder) bool {
			if m.opened[f.id] {
				return false
			}
			m.opened[f.id] = true
			m.keep(f.id)
			for _, e := range f.entries {
				if e.Kind == tree.File {
					m.keep(e.Content)
				}
			}
			return true
		})
		if err != nil && !errors.Is(err, errDamaged) {
			return err
		}
	}
	return nil
}
