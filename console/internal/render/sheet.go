package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/squadplane/squad/console/internal/sanitize"
)

const (
	// narrowest has room for a gutter and the widest grapheme.
	narrowest = 8
	tabStop   = 4
)

// sheet wraps lines into rows. It only ever adds, so it can be fed a word at a time.
type sheet struct {
	// width is 0 to never wrap.
	width int
	rows  []Row

	// row is being written, if open; hang starts each further row of its line.
	open      bool
	row, hang Row
	// The row's text runs from start to column.
	start, column int
	// gap is the space before the next word, which is dropped at the end of a row.
	gap Span
}

func newSheet(width int) *sheet {
	s := new(sheet)
	s.resize(width)
	return s
}

func (s *sheet) resize(width int) {
	if s.width = 0; width > 0 {
		s.width = max(width, narrowest)
	}
}

// begin starts a line after lead.
func (s *sheet) begin(lead, hang Row) {
	s.finish()
	if s.width > 0 {
		hang, _ = hang.head(s.width / 2)
	}
	s.open, s.hang = true, hang
	s.exact(lead...)
	s.start = s.column
}

// finish ends the line, if one is open.
func (s *sheet) finish() {
	if s.open {
		s.rows = append(s.rows, s.row)
	}
	s.open, s.row, s.start, s.column, s.gap = false, nil, 0, 0, Span{}
}

// add appends a whole row.
func (s *sheet) add(row Row) {
	s.finish()
	if s.width > 0 {
		row = row.Cut(s.width)
	}
	s.rows = append(s.rows, row)
}

func (s *sheet) wrap() {
	s.rows = append(s.rows, s.row)
	s.row, s.column = slices.Clip(s.hang), s.hang.Width()
	s.start = s.column
}

// exact writes every space, and wraps wherever the row is full.
func (s *sheet) exact(spans ...Span) {
	for _, span := range spans {
		if s.width == 0 {
			s.row = append(s.row, span)
			continue
		}
		for text, tab := span.Text, true; tab; {
			var cell string
			cell, text, tab = strings.Cut(text, "\t")
			s.put(visible(cell), span.Style)
			if tab {
				s.put(spaces(tabStop-(s.column-s.start)%tabStop).Text, span.Style)
			}
		}
	}
}

func (s *sheet) put(text string, style Style) {
	for text != "" {
		head, cells := fit(text, s.width-s.column)
		if head == "" && s.column <= s.width/2 {
			// This grapheme is wider than any row.
			head, cells = "?", 1
			_, text, _, _ = uniseg.FirstGraphemeClusterInString(text, -1)
		} else {
			text = text[len(head):]
		}
		s.row, s.column = append(s.row, Span{head, style}), s.column+cells
		if text != "" {
			s.wrap()
		}
	}
}

// visible drops graphemes that take no cell, which would otherwise alter the mark before them.
func visible(text string) string {
	if ascii(text) {
		return text
	}
	var b strings.Builder
	for state := -1; text != ""; {
		var cluster string
		var w int
		if cluster, text, w, state = uniseg.FirstGraphemeClusterInString(text, state); w > 0 {
			b.WriteString(cluster)
		}
	}
	return b.String()
}

// words wraps between words. A word may run over several spans, but not over two calls.
func (s *sheet) words(spans ...Span) {
	if s.width == 0 {
		s.exact(spans...)
		return
	}
	var word Row
	for _, span := range spans {
		for text := strings.ReplaceAll(span.Text, "\t", "    "); text != ""; {
			end := strings.IndexFunc(text, func(r rune) bool { return r == ' ' || ideograph(r) })
			if end < 0 {
				word = append(word, Span{text, span.Style})
				break
			}
			s.word(append(word, Span{text[:end], span.Style}))
			word, text = word[:0], text[end:]
			if rest := strings.TrimLeft(text, " "); rest != text {
				gap := s.gap.Text + text[:len(text)-len(rest)]
				s.gap, text = Span{gap[:min(len(gap), s.width)], span.Style}, rest
				continue
			}
			var cluster string
			cluster, text, _, _ = uniseg.FirstGraphemeClusterInString(text, -1)
			word = append(word, Span{cluster, span.Style})
		}
	}
	s.word(word)
}

func (s *sheet) word(word Row) {
	w := word.Width()
	if w == 0 {
		return
	}
	after := s.column + len(s.gap.Text)
	if s.column > s.start && (after >= s.width || after+w > s.width && w <= s.width-s.hang.Width()) {
		s.wrap()
	} else {
		s.exact(s.gap)
	}
	s.gap = Span{}
	s.exact(word...)
}

// ideograph reports the scripts that are written without spaces, and may wrap before any letter.
func ideograph(r rune) bool {
	return r >= 0x3041 && r <= 0x3096 || r >= 0x30a1 && r <= 0x30fa || r >= 0x3400 && r <= 0x9fff
}

// lines cleans text and writes it by write: its first line after lead, and the rest after hang.
func (s *sheet) lines(write func(...Span), lead, hang Row, style Style, text string) {
	for line := range strings.Lines(strings.Trim(sanitize.Clean(text), "\n")) {
		s.begin(lead, hang)
		write(Span{strings.TrimSuffix(line, "\n"), style})
		lead = hang
	}
	s.finish()
}

// prose writes sentences.
func (s *sheet) prose(lead, hang Row, style Style, text string) {
	s.lines(s.words, lead, hang, style, text)
}

// Wrap cleans text and wraps it between words: the first row after lead, the rest after hang.
func Wrap(lead, hang Row, style Style, text string, width int) []Row {
	s := newSheet(width)
	s.prose(lead, hang, style, text)
	return s.rows
}

// Verbatim is Wrap for text in which every space may matter.
func Verbatim(lead, hang Row, style Style, text string, width int) []Row {
	s := newSheet(width)
	s.lines(s.exact, lead, hang, style, text)
	return s.rows
}

// room returns the width, or one that nothing reaches if there is none.
func (s *sheet) room() int {
	const endless = 1 << 20
	return cmp.Or(s.width, endless)
}
