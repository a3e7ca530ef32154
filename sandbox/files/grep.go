package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/squadplane/squad/sandbox/files/ignore"
	"github.com/squadplane/squad/sandbox/files/safefile"
)

const (
	maxMatches = 200
	maxExcerpt = 300
	// A file with a longer line counts as unread from there on.
	maxLine = 16 << 20
)

// Query is a search of the lines of text files.
type Query struct {
	// Pattern is a regular expression in RE2 syntax.
	Pattern string
	// Glob picks files by name or, if it contains a slash, by path. A leading ! picks the others.
	Glob       string
	IgnoreCase bool
}

// Match is a line that a Query found.
type Match struct {
	// Path starts with the path that was searched.
	Path string
	Line int
	// Text is the line, or the part of a long one around the match.
	Text string
}

// Matches are the first 200 results of a Query, by path and line.
type Matches struct {
	Found []Match
	More  bool
	// Searched counts the text files that were read, and Unread what could not be.
	Searched, Unread int
}

type search struct {
	Matches
	ctx    context.Context
	re     *regexp.Regexp
	filter *prefilter
	glob   string
	// asked is the path as it was given, and top its name in the home.
	asked, top string
	buf        []byte
}

func (h home) grep(ctx context.Context, p string, q Query) (Matches, error) {
	s, err := newSearch(ctx, q)
	if err != nil {
		return Matches{}, err
	}
	s.asked = p
	if s.top, err = h.resolve(p); err != nil {
		return Matches{}, err
	}
	if h.isDir(p) {
		err = s.folder(h.root, s.top, "", h.rulesAbove(s.top))
	} else {
		err = s.file(h.root, s.top, "")
	}
	if err == nil {
		err = ctx.Err()
	}
	return s.Matches, err
}

func newSearch(ctx context.Context, q Query) (*search, error) {
	parsed, err := syntax.Parse(q.Pattern, syntax.Perl)
	if err != nil {
		return nil, fail(fs.ErrInvalid, "%v; the syntax is RE2, with a backslash before a literal ( [ { . * + ? or |", err)
	}
	if !doublestar.ValidatePattern(q.Glob) {
		return nil, fail(fs.ErrInvalid, "%q is not a valid glob; one looks like *.go or src/**/*.{js,ts}", q.Glob)
	}
	if q.IgnoreCase {
		q.Pattern = "(?i)" + q.Pattern
	}
	re, err := regexp.Compile(q.Pattern)
	return &search{ctx: ctx, re: re, filter: newPrefilter(parsed), glob: q.Glob, buf: make([]byte, 64<<10)}, err
}

// folder searches name in parent. below is its path under the top of the search.
func (s *search) folder(parent *os.Root, name, below string, ignored ignore.Rules) error {
	dir, err := safefile.OpenRoot(parent, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	ignored = ignored.Enter(dir, path.Join(s.top, below))
	for _, entry := range entries {
		var err error
		switch child := path.Join(below, entry.Name()); {
		case s.More || s.ctx.Err() != nil:
			return nil
		case entry.Name() == ".git" || ignored.Ignore(path.Join(s.top, child), entry.IsDir()):
		case entry.IsDir():
			err = s.folder(dir, entry.Name(), child, ignored)
		case entry.Type().IsRegular() && s.picks(child):
			err = s.file(dir, entry.Name(), child)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.Unread++
		}
	}
	return err
}

func (s *search) picks(below string) bool {
	glob, negated := strings.CutPrefix(s.glob, "!")
	switch {
	case glob == "":
		return true
	case !strings.Contains(glob, "/"):
		return doublestar.MatchUnvalidated(glob, path.Base(below)) != negated
	}
	glob = strings.TrimPrefix(glob, "./")
	return (doublestar.MatchUnvalidated(glob, below) || doublestar.MatchUnvalidated(glob, path.Join(s.asked, below))) != negated
}

func (s *search) file(dir *os.Root, name, below string) error {
	f, _, err := safefile.Open(dir, name)
	if err != nil {
		return err
	}
	defer f.Close()
	in := bufio.NewScanner(interruptible{s.ctx, f})
	in.Buffer(s.buf, maxLine)
	begun := false
	in.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !begun && isBinary(data) {
			return 0, nil, bufio.ErrFinalToken
		}
		end := len(data)
		if !atEOF {
			end = bytes.LastIndexByte(data, '\n') + 1
		}
		if end == 0 {
			return 0, nil, nil
		}
		return end, data[:end], nil
	})
	for line := 1; !s.More && in.Scan(); line += bytes.Count(in.Bytes(), []byte("\n")) {
		lines := in.Bytes()
		if !begun {
			begun, lines = true, bytes.TrimPrefix(lines, []byte("\uFEFF"))
			s.Searched++
		}
		if s.filter.mayMatch(lines) {
			s.lines(lines, path.Join(s.asked, below), line)
		}
	}
	return in.Err()
}

func (s *search) lines(lines []byte, shown string, number int) {
	for line := range bytes.Lines(lines) {
		line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		if s.filter.mayMatch(line) && s.re.Match(line) {
			if s.More = len(s.Found) == maxMatches; s.More {
				return
			}
			s.Found = append(s.Found, Match{Path: shown, Line: number, Text: s.excerpt(line)})
		}
		number++
	}
}

func (s *search) excerpt(line []byte) string {
	if len(line) <= maxExcerpt {
		return string(line)
	}
	start := runeStart(line, max(0, s.re.FindIndex(line)[0]-maxExcerpt/3))
	end := runeStart(line, min(len(line), start+maxExcerpt))
	text := string(line[start:end])
	if start > 0 {
		text = "…" + text
	}
	if end < len(line) {
		text += "…"
	}
	return text
}

// rulesAbove gathers the rules that dir inherits. A folder that is itself ignored was asked for by
// name, so it inherits none.
func (h home) rulesAbove(dir string) (rs ignore.Rules) {
	if dir == "." {
		return nil
	}
	at := "."
	for step := range strings.SplitSeq(dir, "/") {
		folder, err := safefile.OpenRoot(h.root, at)
		if err != nil {
			return nil
		}
		rs = rs.Enter(folder, at)
		folder.Close()
		if at = path.Join(at, step); rs.Ignore(at, true) {
			rs = nil
		}
	}
	return rs
}
