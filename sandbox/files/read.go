package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/squadplane/squad/sandbox/files/safefile"
)

const (
	maxPage = 1 << 20
	// A file is binary if it has a NUL this near its start, as for git.
	sniffBytes = 8000
	headBytes  = 512
	// Lines are counted to the end only in files up to this size.
	maxCounted   = 16 << 20
	maxGlobFiles = 2000
	maxGlobBytes = 16 << 20
)

// Position is a place in a file. Both parts count from 1, and the column is in bytes.
type Position struct{ Line, Column int }

// Range says which page of a file is wanted.
type Range struct {
	// From defaults to the start.
	From Position
	// Lines is the most to return; zero is as many as fit.
	Lines int
	// Bytes is the most to return, up to 1 MiB.
	Bytes int
}

// Page is whole lines of a file or, if the first of them does not fit, a part of that one.
type Page struct {
	Data []byte
	// Next is where to go on. It is zero at the end of the file.
	Next Position
	// Lines is the number in the file, or zero if it is too large to count for each page.
	Lines int
	Size  int64
	// Head is the start of the file, to tell its type by.
	Head []byte
	// Binary files have no Data.
	Binary bool
}

// File is one result of ReadGlob.
type File struct {
	// Path is relative to the home.
	Path      string
	Data      []byte
	Truncated bool
}

func isBinary(start []byte) bool {
	return bytes.IndexByte(start[:min(len(start), sniffBytes)], 0) >= 0
}

func (h home) page(ctx context.Context, p string, want Range) (Page, error) {
	f, info, err := h.open(p)
	if err != nil {
		return Page{}, err
	}
	defer f.Close()
	want.Bytes = min(max(want.Bytes, utf8.UTFMax), maxPage)
	in := bufio.NewReaderSize(interruptible{ctx, f}, max(want.Bytes+1, 64<<10))
	start, err := peek(in, sniffBytes)
	page := Page{Size: info.Size(), Head: bytes.Clone(start[:min(len(start), headBytes)]), Binary: isBinary(start)}
	if err != nil || page.Binary {
		return page, err
	}
	from := Position{max(want.From.Line, 1), max(want.From.Column, 1)}
	before, err := skipLines(in, from.Line-1)
	if err != nil {
		return page, err
	}
	for column := 1; column < from.Column; column++ {
		if b, err := in.ReadByte(); err != nil || b == '\n' {
			return page, fail(fs.ErrInvalid, "line %d of %s ends before column %d", from.Line, p, from.Column)
		}
	}
	ahead, err := peek(in, want.Bytes+1)
	if err != nil {
		return page, err
	}
	page.Data, page.Next = cutPage(ahead, from, want)
	if page.Size <= maxCounted || page.Next.Line == 0 {
		after, err := skipLines(in, maxCounted)
		page.Lines = before + after
		return page, err
	}
	return page, nil
}

// cutPage takes a page from ahead, which is longer than want.Bytes unless the file ends in it.
func cutPage(ahead []byte, from Position, want Range) (data []byte, next Position) {
	end, lines := 0, 0
	for line := range bytes.Lines(ahead) {
		if end+len(line) > want.Bytes || lines > 0 && lines == want.Lines {
			break
		}
		end, lines = end+len(line), lines+1
	}
	switch {
	case end == len(ahead):
	case lines > 0:
		next = Position{from.Line + lines, 1}
	default:
		end = runeStart(ahead, want.Bytes)
		next = Position{from.Line, from.Column + end}
	}
	return bytes.Clone(ahead[:end]), next
}

// runeStart moves i back to the start of the character that it is in.
func runeStart(b []byte, i int) int {
	for j := i; j < len(b) && j >= 0 && j > i-utf8.UTFMax; j-- {
		if utf8.RuneStart(b[j]) {
			return j
		}
	}
	return i
}

func peek(in *bufio.Reader, n int) ([]byte, error) {
	b, err := in.Peek(n)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return b, err
}

// skipLines passes over n lines, or as many as there are.
func skipLines(in *bufio.Reader, n int) (skipped int, err error) {
	for begun := false; skipped < n; {
		part, err := in.ReadSlice('\n')
		switch {
		case err == nil:
			skipped, begun = skipped+1, false
		case errors.Is(err, bufio.ErrBufferFull):
			begun = true
		case !errors.Is(err, io.EOF):
			return skipped, err
		case begun || len(part) > 0:
			return skipped + 1, nil
		default:
			return skipped, nil
		}
	}
	return skipped, nil
}

func (h home) copyFile(w io.Writer, p string, limit int) error {
	f, info, err := h.open(p)
	if err != nil {
		return err
	}
	defer f.Close()
	if info.Size() > int64(limit) {
		return fail(ErrTooLarge, "%s has %d bytes, over the limit of %d", p, info.Size(), limit)
	}
	_, err = io.Copy(w, io.LimitReader(f, int64(limit)))
	return err
}

func (h home) readGlob(ctx context.Context, patterns []string, limit int) ([]File, error) {
	var found []File
	seen, total := map[string]bool{}, 0
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, fail(fs.ErrInvalid, "%q is not a valid glob", pattern)
		}
		for _, name := range h.glob(strings.TrimPrefix(pattern, "~/")) {
			if seen[name] {
				continue
			}
			seen[name] = true
			f, info, err := h.open("~/" + name)
			if err != nil {
				continue // Only what can be read counts as a match.
			}
			data, err := io.ReadAll(io.LimitReader(interruptible{ctx, f}, int64(min(limit, maxGlobBytes+1))))
			f.Close()
			if err != nil {
				return nil, err
			}
			found = append(found, File{Path: name, Data: data, Truncated: info.Size() > int64(limit)})
			if total += len(data); total > maxGlobBytes || len(found) > maxGlobFiles {
				return nil, fail(ErrTooLarge, "%s matches more than %d files or %d MiB; remove some", pattern, maxGlobFiles, maxGlobBytes>>20)
			}
		}
	}
	return found, nil
}

// glob is fs.Glob over paths from the home, with symlinks resolved and no wait on a pipe.
func (h home) glob(pattern string) []string {
	matches := []string{"."}
	for step := range strings.SplitSeq(path.Clean(pattern), "/") {
		var next []string
		for _, dir := range matches {
			if !strings.ContainsAny(step, `*?[\`) {
				next = append(next, path.Join(dir, step))
				continue
			}
			names, _ := h.names("~/" + dir) // What is not a folder has no matches.
			for _, name := range names {
				if ok, _ := path.Match(step, name); ok {
					next = append(next, path.Join(dir, name))
				}
			}
		}
		matches = next
	}
	return matches
}

// names returns what a folder contains, in order.
func (h home) names(p string) ([]string, error) {
	dir, err := h.resolve(p)
	if err != nil {
		return nil, err
	}
	names, err := safefile.Names(h.root, dir)
	slices.Sort(names)
	return names, err
}

// interruptible ends a long read when its context does.
type interruptible struct {
	ctx context.Context
	r   io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.r.Read(p)
}
