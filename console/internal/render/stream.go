package render

import (
	"slices"
	"strings"

	"github.com/squadplane/squad/console/internal/sanitize"
)

// keptOutput is the least that a Stream keeps of a command's output, in bytes.
const keptOutput = 256 << 10

// Stream lays out text that arrives in pieces, at a cost that depends on the piece alone. However
// the text is split, the rows come out the same; and while it arrives, only the last row changes.
type Stream struct {
	sheet   *sheet
	cleaner sanitize.Cleaner
	// start makes the reader afresh, when everything is laid out again.
	start  func(s *Stream) reader
	reader reader
	// lead, if set, stands before the first line.
	lead Row
	// text is everything so far, unless rows were taken; with a limit, only the end of it.
	text         strings.Builder
	limit        int
	taken, ended bool
}

// reader writes clean text to a sheet.
type reader interface {
	add(text string)
	end()
	// pending returns the row being written, or nil.
	pending() Row
}

func newStream(width int, start func(*Stream) reader) *Stream {
	s := &Stream{start: start}
	s.again(width)
	return s
}

// NewStream starts a reply in markdown.
func NewStream(width int) *Stream {
	return newStream(width, func(s *Stream) reader { return &markdown{sheet: s.sheet, lead: s.lead} })
}

// NewRawStream starts a reply that is shown as it was written.
func NewRawStream(width int) *Stream {
	return newStream(width, func(s *Stream) reader { return &literal{sheet: s.sheet, lead: s.lead, gutter: indent} })
}

// NewOutput starts the output of a command, or a model's reasoning. Of a very long one, the oldest
// rows are dropped.
func NewOutput(style Style, width int) *Stream {
	s := newStream(width, func(s *Stream) reader { return &literal{sheet: s.sheet, gutter: quoted, style: style} })
	s.limit = keptOutput
	return s
}

// Add takes the next piece.
func (s *Stream) Add(piece string) { s.add(s.cleaner.Add(piece)) }

func (s *Stream) add(clean string) {
	if !s.taken {
		s.text.WriteString(clean)
	}
	if s.limit == 0 || s.text.Len() <= 2*s.limit {
		s.reader.add(clean)
		return
	}
	kept := strings.ToValidUTF8(s.text.String()[s.text.Len()-s.limit:], "")
	s.text.Reset()
	s.text.WriteString("…" + kept)
	s.again(s.sheet.width)
}

// End lays out whatever is still buffered.
func (s *Stream) End() {
	s.add(s.cleaner.End())
	s.reader.end()
	s.ended = true
}

// Resize lays everything out again; or, once rows were taken, only what is still to come.
func (s *Stream) Resize(width int) {
	if s.taken {
		s.sheet.resize(width)
	} else if width != s.sheet.width {
		s.again(width)
	}
}

func (s *Stream) again(width int) {
	s.sheet = newSheet(width)
	s.reader = s.start(s)
	s.reader.add(s.text.String())
	if s.ended {
		s.reader.end()
	}
}

// Take hands over the rows that are finished, and forgets them.
func (s *Stream) Take() []Row {
	rows := s.sheet.rows
	s.sheet.rows, s.taken = nil, true
	s.text.Reset()
	return rows
}

// Pending returns the row being written, or nil.
func (s *Stream) Pending() Row { return slices.Clip(s.reader.pending()) }

// Len returns the number of rows, with the one being written.
func (s *Stream) Len() int {
	if s.Pending() != nil {
		return len(s.sheet.rows) + 1
	}
	return len(s.sheet.rows)
}

// Rows implements Lines.
func (s *Stream) Rows(from, to int) []Row {
	done := len(s.sheet.rows)
	if from = max(from, 0); from >= to || from > done {
		return nil
	}
	rows := slices.Clip(s.sheet.rows[from:min(to, done)])
	if last := s.Pending(); to > done && last != nil {
		return append(rows, last)
	}
	return rows
}

// literal reads text in which nothing is markup.
type literal struct {
	sheet        *sheet
	lead, gutter Row
	style        Style
	started      bool
	// blanks are empty lines not yet written, so that the text neither starts nor ends with any.
	blanks int
}

func (l *literal) add(text string) {
	for line := range strings.Lines(text) {
		line, broken := strings.CutSuffix(line, "\n")
		if line != "" {
			l.begin()
			l.sheet.exact(Span{line, l.style})
		}
		if broken && l.started && !l.sheet.open {
			l.blanks++
		} else if broken {
			l.sheet.finish()
		}
	}
}

func (l *literal) begin() {
	for ; l.blanks > 0; l.blanks-- {
		l.sheet.add(l.gutter)
	}
	if !l.started && l.lead != nil {
		l.sheet.begin(l.lead, l.gutter)
	} else if !l.sheet.open {
		l.sheet.begin(l.gutter, l.gutter)
	}
	l.started = true
}

func (l *literal) end()         { l.sheet.finish() }
func (l *literal) pending() Row { return l.sheet.row }
