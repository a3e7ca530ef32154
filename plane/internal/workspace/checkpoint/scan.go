package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/squadplane/squad/sandbox/files/tree"
)

const (
	// maxFile is the size of the largest file that is kept, outside a .git.
	maxFile = 32 << 20
	// maxKept bounds the files of one snapshot together. The largest are left out first.
	maxKept = 1 << 30
)

// scanSince takes a snapshot in which no path of an earlier one hides behind a new ignore rule.
func (s *snapshots) scanSince(ctx context.Context, earlier string) (now string, changes []Change, err error) {
	var hidden []string
	if now, err = s.scan(ctx, tree.Query{}); err == nil {
		changes, hidden, err = s.pack.compare(earlier, now)
	}
	if err != nil || len(hidden) == 0 {
		return now, changes, err
	}
	if now, err = s.scan(ctx, tree.Query{Pinned: hidden}); err == nil {
		changes, _, err = s.pack.compare(earlier, now)
	}
	return now, changes, err
}

// scan takes a snapshot and makes it the head. The head is the stat cache: only files whose size,
// times or inode differ from it are read.
func (s *snapshots) scan(ctx context.Context, q tree.Query) (string, error) {
	if err := cmp.Or(context.Cause(ctx), s.tidy()); err != nil {
		return "", err
	}
	q.Pinned = slices.Concat(q.Pinned, s.rec.Tracked)
	q.Known = make(map[string]bool, len(s.head))
	for _, f := range s.head {
		if f.digest != "" {
			q.Known[f.digest] = true
		}
	}
	listings, err := s.guest.Scan(ctx, q)
	if err != nil {
		return "", err
	}
	b := builder{old: s.head, next: make(map[string]*folder, len(listings)), listed: make(map[string]*tree.Listing, len(listings)), room: maxKept}
	for i := range listings {
		b.listed[listings[i].Path] = &listings[i]
	}
	if b.gather("."); b.count > tree.MaxEntries {
		return "", tree.TooMany()
	}
	if err := s.fetch(ctx, b.fit()); err != nil {
		return "", err
	}
	top, err := b.seal(s.pack, ".")
	if err == nil {
		s.head, s.rec.Head = b.next, top
	}
	return top, err
}

// builder makes a snapshot out of the last one and the listings that differ from it.
type builder struct {
	old, next map[string]*folder
	listed    map[string]*tree.Listing
	wanted    []wanted
	count     int
	room      int64
}

type wanted struct {
	path  string
	entry *tree.Entry
}

func (b *builder) gather(dir string) {
	old, listing := b.old[dir], cmp.Or(b.listed[dir], &tree.Listing{})
	f := old
	if old == nil || listing.Digest == "" || listing.Digest != old.digest {
		f = &folder{digest: listing.Digest, entries: listing.Entries}
	}
	b.next[dir], b.count = f, b.count+len(f.entries)
	for i := range f.entries {
		switch e := &f.entries[i]; {
		case e.Kind == tree.Symlink:
		case e.Skip != tree.Kept:
			e.Content = ""
		case e.Kind == tree.Folder:
			b.gather(path.Join(dir, e.Name))
		case f == old:
			b.room -= e.Size
		default:
			was := old.find(e.Name)
			if was.Kind == tree.File && was.Skip == tree.Kept && !was.Racy && was.Stamp == e.Stamp && was.Changed == e.Changed {
				e.Content, b.room = was.Content, b.room-e.Size
			} else {
				e.Content, b.wanted = "", append(b.wanted, wanted{path.Join(dir, e.Name), e})
			}
		}
	}
}

// fit returns the wanted files that there is room for, and marks the others.
func (b *builder) fit() []wanted {
	slices.SortStableFunc(b.wanted, func(x, y wanted) int { return cmp.Compare(x.entry.Size, y.entry.Size) })
	return slices.DeleteFunc(b.wanted, func(w wanted) bool {
		// A repository is of no use without its packs, which are often large.
		if git, _ := tree.InGit(w.path); w.entry.Size > b.room || w.entry.Size > maxFile && git == "" {
			w.entry.Skip = tree.Large
			return true
		}
		b.room -= w.entry.Size
		return false
	})
}

func (s *snapshots) fetch(ctx context.Context, list []wanted) error {
	if len(list) == 0 {
		return nil
	}
	files := make([]tree.Wanted, len(list))
	for i, w := range list {
		files[i] = tree.Wanted{Path: w.path, Size: w.entry.Size}
	}
	return s.guest.Read(ctx, files, func(i int, content io.Reader) error {
		id, err := s.pack.put(content)
		if errors.Is(err, tree.ErrUnreadable) {
			list[i].entry.Skip = tree.Unreadable
			return nil
		}
		list[i].entry.Content = id
		return err
	})
}

// seal stores the folders that have changed, from the bottom up.
func (b *builder) seal(p *pack, dir string) (string, error) {
	f := b.next[dir]
	for i := range f.entries {
		e := &f.entries[i]
		if e.Kind != tree.Folder || e.Skip != tree.Kept {
			continue
		}
		id, err := b.seal(p, path.Join(dir, e.Name))
		if err != nil {
			return "", err
		}
		if id != e.Content && f.id != "" {
			f = &folder{digest: f.digest, entries: slices.Clone(f.entries)}
			b.next[dir] = f
		}
		f.entries[i].Content = id
	}
	if f.id != "" {
		return f.id, nil
	}
	err := p.putFolder(f)
	return f.id, err
}
