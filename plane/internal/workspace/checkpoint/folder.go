package checkpoint

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/squadplane/squad/sandbox/files/tree"
)

// folder is one node of a snapshot. The Content of a file or a folder in it is the id of an object,
// so a snapshot is named by the id of its top folder, and shares all that has not changed.
type folder struct {
	id string
	// digest is the guest's name for the listing.
	digest  string
	entries []tree.Entry
}

func (f *folder) find(name string) tree.Entry {
	if f != nil {
		if i, found := slices.BinarySearchFunc(f.entries, name, func(e tree.Entry, name string) int { return strings.Compare(e.Name, name) }); found {
			return f.entries[i]
		}
	}
	return tree.Entry{}
}

func (p *pack) putFolder(f *folder) (err error) {
	raw := append([]byte{byte(len(f.digest))}, f.digest...)
	for _, e := range f.entries {
		raw = e.Append(raw)
	}
	f.id, err = p.put(bytes.NewReader(raw))
	return err
}

// folder reads a folder. No id is an empty one.
func (p *pack) folder(id string) (*folder, error) {
	if id == "" {
		return &folder{}, nil
	}
	var raw bytes.Buffer
	if err := p.copy(&raw, id); err != nil {
		return nil, err
	}
	size, _ := raw.ReadByte() // Its hash says that putFolder wrote it.
	digest := string(raw.Next(int(size)))
	entries, err := tree.Decode(raw.Bytes())
	return &folder{id, digest, entries}, err
}

// inside returns the id of what an entry contains, if it is a folder.
func inside(e tree.Entry) string {
	if e.Kind != tree.Folder {
		return ""
	}
	return e.Content
}

// walk visits a folder, and then those below it if visit says so.
func (p *pack) walk(dir, id string, visit func(dir string, f *folder) bool) error {
	f, err := p.folder(id)
	if err != nil || !visit(dir, f) {
		return err
	}
	for _, e := range f.entries {
		if below := inside(e); below != "" {
			if err := p.walk(path.Join(dir, e.Name), below, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// Change is a path that differs between two snapshots.
type Change struct {
	Path     string
	From, To tree.Entry
}

// same reports whether two entries are alike, leaving aside what folders contain.
func same(a, b tree.Entry) bool {
	switch {
	case a.Kind != b.Kind || a.Kind != tree.Symlink && a.Mode != b.Mode:
		return false
	case a.Kind == tree.Folder:
		return true
	case a.Skip != tree.Kept || b.Skip != tree.Kept:
		return a.Stamp == b.Stamp
	}
	return a.Content == b.Content
}

// pairs calls fn for each name in either of two folders, in order.
func (p *pack) pairs(from, to string, fn func(name string, a, b tree.Entry) error) error {
	a, err := p.folder(from)
	if err != nil {
		return err
	}
	b, err := p.folder(to)
	if err != nil {
		return err
	}
	var names []string
	for _, e := range slices.Concat(a.entries, b.entries) {
		names = append(names, e.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := fn(name, a.find(name), b.find(name)); err != nil {
			return err
		}
	}
	return nil
}

// compare lists what differs between two snapshots, each folder before what it contains. Of ignored
// paths, only the loss is a change. hidden are the paths that were kept and are now ignored.
func (p *pack) compare(from, to string) (changes []Change, hidden []string, _ error) {
	var descend func(dir, from, to string, ignored bool) error
	descend = func(dir, from, to string, ignored bool) error {
		if from == to {
			return nil
		}
		return p.pairs(from, to, func(name string, a, b tree.Entry) error {
			at, ignored := path.Join(dir, name), ignored || b.Skip == tree.Ignored
			switch {
			case a.Kind == tree.Absent && ignored, a.Skip == tree.Ignored && b.Kind != tree.Absent:
				return nil
			case ignored:
				if a.Skip != tree.Ignored {
					hidden = append(hidden, at)
				}
			case !same(a, b):
				changes = append(changes, Change{at, a, b})
			}
			if a.Kind == tree.Folder && a.Skip != tree.Kept || b.Kind == tree.Folder && b.Skip == tree.Unreadable {
				return nil // What it contains is not known.
			}
			return descend(at, inside(a), inside(b), ignored)
		})
	}
	err := descend(".", from, to, false)
	return changes, hidden, err
}

// Lost says why an entry's content is not known, or is "".
func Lost(e tree.Entry) string {
	switch e.Skip {
	case tree.Ignored:
		return "it was ignored, so no copy was kept"
	case tree.Unreadable:
		return "it could not be read, so no copy was kept"
	case tree.Large:
		return "it is over the size cap, so no copy was kept"
	}
	return ""
}
