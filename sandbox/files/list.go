package files

import (
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"
)

const maxEntries = 1000

// Entry is one item of a folder.
type Entry struct {
	Name string
	Mode fs.FileMode
	Size int64
	// Target is where a symlink points.
	Target string
}

// Listing is the first 1,000 entries of a folder, by name.
type Listing struct {
	Entries []Entry
	Total   int
}

func (h home) list(p string) (Listing, error) {
	dir, err := h.resolve(p)
	if err != nil {
		return Listing{}, err
	}
	info, err := h.root.Stat(dir)
	if err != nil {
		return Listing{}, err
	}
	if !info.IsDir() {
		return Listing{Entries: []Entry{{Name: path.Base(p), Mode: info.Mode(), Size: info.Size()}}, Total: 1}, nil
	}
	names, err := h.names(p)
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{Total: len(names)}
	for _, name := range names[:min(len(names), maxEntries)] {
		entry := Entry{Name: name, Mode: fs.ModeIrregular}
		if info, err := h.root.Lstat(path.Join(dir, name)); err == nil {
			entry.Mode, entry.Size = info.Mode(), info.Size()
		}
		if entry.Mode&fs.ModeSymlink != 0 {
			entry.Target, _ = h.root.Readlink(path.Join(dir, name)) // It may be gone by now.
		}
		listing.Entries = append(listing.Entries, entry)
	}
	return listing, nil
}

func (h home) complete(from, word string) []string {
	if word == "~" || word == ".." || strings.HasSuffix(word, "/..") {
		return []string{word + "/"}
	}
	typed, prefix := path.Split(word)
	dir := typed
	if !path.IsAbs(word) && !strings.HasPrefix(word, "~/") {
		dir = absolute(h.dir, from) + "/" + typed
	}
	names, _ := h.names(dir) // A folder that cannot be listed has nothing to offer.
	var words []string
	for _, name := range names {
		hidden := name[0] == '.' && prefix == ""
		if hidden || !strings.HasPrefix(name, prefix) || !utf8.ValidString(name) {
			continue
		}
		if h.isDir(dir + name) {
			name += "/"
		}
		if words = append(words, typed+name); len(words) == maxEntries {
			break
		}
	}
	return words
}

func (h home) isDir(p string) bool {
	name, err := h.resolve(p)
	if err != nil {
		return false
	}
	info, err := h.root.Stat(name)
	return err == nil && info.IsDir()
}
