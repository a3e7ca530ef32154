package render

import (
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// markers are what a line's opening can consist of; longestOpening bounds the wait for its end.
	markers        = " \t>-*+_#=`~.)0123456789"
	longestOpening = 200
	// longWord is the room that a row needs to show a word before it is complete.
	longWord = 16
)

// markdown reads a reply a character at a time. It decides what a line is from the line's opening,
// and never from a later one, so nothing is drawn that would have to be redrawn. That is why the
// blocks are read here and only the markup within a line by goldmark, which needs a whole document.
type markdown struct {
	sheet *sheet
	// lead, if set, stands before the first line.
	lead Row

	state lineState
	// line is the opening so far, or all of a line that is read whole.
	line   []byte
	inline inline
	fence  *fence
	table  *table
	// started says that something is drawn, and blank that an empty row must come before the next thing.
	started, blank bool
}

type lineState uint8

const (
	inOpening lineState = iota
	inWords
	// inWhole waits for the end of a line of code or of a table.
	inWhole
)

func (m *markdown) add(text string) {
	for _, r := range text {
		switch {
		case r == '\n':
			m.endLine()
		case m.state == inWords:
			m.inline.add(r)
		default:
			m.line = utf8.AppendRune(m.line, r)
			if m.state == inOpening && m.fence == nil && (!strings.ContainsRune(markers, r) || len(m.line) > longestOpening) {
				m.decide()
			}
		}
	}
}

func (m *markdown) end() {
	if m.state != inOpening || len(m.line) > 0 {
		m.endLine()
	}
	m.endTable()
}

func (m *markdown) pending() Row {
	s, word := m.sheet, m.inline.partial()
	if word == "" || s.width > 0 && s.width-s.column-len(s.gap.Text) < max(longWord, Width(word)) {
		return s.row
	}
	return slices.Concat(s.row, Row{s.gap, {visible(word), m.inline.style}})
}

// decide starts a line of words, or finds that the line must be read whole.
func (m *markdown) decide() {
	o := readOpening(string(m.line))
	if strings.HasPrefix(o.rest, "|") || fenceMarker(o.rest) != "" {
		m.state = inWhole
		return
	}
	m.endTable()
	m.beginWords(o)
}

func (m *markdown) beginWords(o opening) {
	if m.lead != nil && len(o.lead) == len(indent) {
		o.lead, m.lead = m.lead, nil
	}
	m.space()
	m.sheet.begin(o.lead, o.hang)
	m.state, m.inline = inWords, inline{sheet: m.sheet, style: o.style}
	for _, r := range o.rest {
		m.inline.add(r)
	}
}

// space draws the blank row that is due before the next thing, if any.
func (m *markdown) space() {
	if m.lead != nil {
		m.sheet.add(m.lead)
	} else if m.blank && m.started {
		m.sheet.add(nil)
	}
	m.lead, m.blank, m.started = nil, false, true
}

func (m *markdown) endLine() {
	switch {
	case m.fence != nil:
		if closed := m.fence.add(m.sheet, string(m.line)); closed {
			m.fence = nil
		}
	case m.state != inWords:
		m.wholeLine(string(m.line))
	}
	if m.state == inWords {
		m.inline.end()
	}
	m.sheet.finish()
	m.state, m.line = inOpening, m.line[:0]
}

func (m *markdown) wholeLine(line string) {
	o := readOpening(line)
	if strings.HasPrefix(o.rest, "|") {
		if m.table == nil {
			m.space()
			m.table = &table{sheet: m.sheet, lead: o.hang}
		}
		m.table.add(o.rest)
		return
	}
	m.endTable()
	marker := fenceMarker(o.rest)
	switch bare := strings.Join(strings.Fields(line), ""); {
	case bare == "":
		m.blank = true
	case len(bare) >= 3 && strings.ContainsAny(bare[:1], "-*_=") && strings.Trim(bare, bare[:1]) == "":
		const longestRule = 40
		m.space()
		rule, _ := Row{indent[0], {strings.Repeat("─", longestRule), Dim}}.head(min(m.sheet.room(), longestRule))
		m.sheet.add(rule)
	case marker != "" && !strings.Contains(o.rest[len(marker):], "`"):
		m.space()
		m.fence = newFence(marker, o.rest[len(marker):], len(line)-len(o.rest), o)
	default:
		m.beginWords(o)
	}
}

func (m *markdown) endTable() {
	if m.table != nil {
		m.table.flush()
		m.table = nil
	}
}

// opening is what a line's indent, quotes, list markers and heading signs come to.
type opening struct {
	lead, hang Row
	style      Style
	quoted     bool
	rest       string
}

func readOpening(line string) opening {
	const deepest = 24
	o := opening{lead: slices.Clip(indent), hang: slices.Clip(indent)}
	put := func(lead, hang Span) { o.lead, o.hang = append(o.lead, lead), append(o.hang, hang) }
	for {
		o.rest = strings.TrimLeft(line, " \t")
		if gap := line[:len(line)-len(o.rest)]; gap != "" {
			pad := spaces(min(len(gap)+(tabStop-1)*strings.Count(gap, "\t"), deepest))
			put(pad, pad)
		}
		word, after, spaced := strings.Cut(o.rest, " ")
		switch digits := len(word) - len(strings.TrimLeft(word, "0123456789")); {
		case len(o.lead) > deepest:
			return o
		case strings.HasPrefix(word, ">"):
			put(Span{"▎ ", Dim}, Span{"▎ ", Dim})
			o.quoted, line = true, strings.TrimPrefix(o.rest[1:], " ")
		case spaced && (word == "-" || word == "*" || word == "+"):
			put(Span{"• ", Dim}, spaces(2))
			line = strings.TrimLeft(after, " ")
		case spaced && digits > 0 && digits < 10 && (word[digits:] == "." || word[digits:] == ")"):
			put(Span{word + " ", Dim}, spaces(len(word)+1))
			line = strings.TrimLeft(after, " ")
		case spaced && len(word) <= 6 && strings.Trim(word, "#") == "":
			if o.style, o.rest = Bold, strings.TrimLeft(after, " "); len(word) <= 2 {
				o.style |= Underline
			}
			return o
		default:
			return o
		}
	}
}

// fenceMarker returns the run of backticks or tildes that would open a block of code.
func fenceMarker(text string) string {
	if !strings.HasPrefix(text, "```") && !strings.HasPrefix(text, "~~~") {
		return ""
	}
	return text[:len(text)-len(strings.TrimLeft(text, text[:1]))]
}

// fence is an open block of code.
type fence struct {
	marker string
	// Each line sheds up to margin of the characters in shed, as the fence's own line had them.
	margin int
	shed   string
	lead   Row
	syntax highlighter
}

func newFence(marker, info string, margin int, o opening) *fence {
	f := &fence{marker: marker, margin: margin, shed: " \t", lead: slices.Concat(o.hang, indent)}
	if o.quoted {
		f.shed += ">"
	}
	name, _, _ := strings.Cut(strings.TrimSpace(info), " ")
	f.syntax.language = languageNamed(name)
	return f
}

func (f *fence) add(s *sheet, line string) (closed bool) {
	line = line[min(f.margin, len(line)-len(strings.TrimLeft(line, f.shed))):]
	if bare := strings.TrimSpace(line); strings.HasPrefix(bare, f.marker) && bare == fenceMarker(bare) && !strings.HasPrefix(line, "    ") {
		return true
	}
	s.begin(f.lead, f.lead)
	s.exact(f.syntax.line(line)...)
	return false
}
