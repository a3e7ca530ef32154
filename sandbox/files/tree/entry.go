// Package tree lists, reads and rewrites a whole workspace, for checkpoints. The guest runs Serve
// and remembers nothing between requests: the plane, through a Client, says which folders it knows,
// and hears only of those that differ.
package tree

import (
	"encoding/binary"
	"strings"
)

// Kind is what an entry is. Pipes, sockets and devices have no entries.
type Kind uint8

// The kinds. The zero Entry is Absent.
const (
	Absent Kind = iota
	File
	Symlink
	Folder
)

// Skip is why an entry's content is not known.
type Skip uint8

// The reasons.
const (
	Kept Skip = iota
	Ignored
	Unreadable
	Large
)

// Stamp changes when a file's content does, and survives a rename.
type Stamp struct {
	Size, Modified int64
	Inode          uint64
}

// Entry is one name in a folder.
type Entry struct {
	Name string
	Kind Kind
	Skip Skip
	// Racy says that it changed so shortly before the scan that a further change may not show in
	// its times.
	Racy bool
	Mode uint16
	Stamp
	// Changed is the inode's own time, which no program can set back.
	Changed int64
	// Content is a symlink's target. For a file, it is the client's to fill.
	Content string
}

const entryHead = 5 + 4*8

// Append adds the entry to a listing.
func (e Entry) Append(b []byte) []byte {
	var racy byte
	if e.Racy {
		racy = 1
	}
	b = binary.LittleEndian.AppendUint16(append(b, byte(e.Kind), byte(e.Skip), racy), e.Mode)
	for _, n := range [...]uint64{uint64(e.Size), uint64(e.Modified), e.Inode, uint64(e.Changed)} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return append(append(append(append(b, e.Name...), 0), e.Content...), 0)
}

// Decode reads a listing of at most MaxEntries, whose names must be in order.
func Decode(listing []byte) (entries []Entry, _ error) {
	for b, rest := listing, string(listing); rest != ""; b = listing[len(listing)-len(rest):] {
		if len(b) < entryHead || len(entries) == MaxEntries {
			return nil, ErrMalformed
		}
		number := func(i int) uint64 { return binary.LittleEndian.Uint64(b[5+8*i:]) }
		e := Entry{
			Kind: Kind(b[0]), Skip: Skip(b[1]), Racy: b[2] != 0, Mode: binary.LittleEndian.Uint16(b[3:]) & 0o777,
			Stamp: Stamp{int64(number(0)), int64(number(1)), number(2)}, Changed: int64(number(3)),
		}
		var whole bool
		e.Name, rest, _ = strings.Cut(rest[entryHead:], "\x00")
		e.Content, rest, whole = strings.Cut(rest, "\x00")
		inOrder := len(entries) == 0 || entries[len(entries)-1].Name < e.Name
		if !whole || !inOrder || !validName(e.Name) || e.Kind > Folder || e.Skip > Large || e.Size < 0 || len(e.Content) > maxPath {
			return nil, ErrMalformed
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= 255 && !strings.ContainsAny(name, "/\x00")
}

// ValidPath is fs.ValidPath for names that need not be UTF-8. The top itself, ".", is not valid.
func ValidPath(p string) bool {
	for name := range strings.SplitSeq(p, "/") {
		if !validName(name) {
			return false
		}
	}
	return len(p) <= maxPath
}

// InGit splits a path at its first .git: that folder's path, and what lies below. For a path
// outside any, both are empty.
func InGit(p string) (git, below string) {
	i := strings.Index("/"+p+"/", "/.git/")
	if i < 0 {
		return "", ""
	}
	return p[:i+len(".git")], strings.TrimPrefix(p[i+len(".git"):], "/")
}
