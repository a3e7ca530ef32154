package render

import (
	"slices"
	"strings"
)

// highlighter colours code a line at a time, carrying an open comment or string to the next. A
// general lexer would need the whole block to do that, and load its grammars at every start.
type highlighter struct {
	language *language
	// closer ends what an earlier line left open, which is drawn in style.
	closer string
	style  Style
}

func (h *highlighter) line(text string) (row Row) {
	if h.language == nil {
		return Row{{text, None}}
	}
	if h.language.diff {
		return Row{{text, diffStyle(text)}}
	}
	// Text from start is in one style.
	start, last := 0, None
	for at := 0; at < len(text); {
		n, style := h.token(text, at)
		if style != last && at > start {
			row, start = append(row, Span{text[start:at], last}), at
		}
		at, last = at+n, style
	}
	return append(row, Span{text[start:], last})
}

// token returns the length and style of what starts at a place in a line.
func (h *highlighter) token(line string, at int) (int, Style) {
	l, text := h.language, line[at:]
	if h.closer != "" {
		return h.inside(text), h.style
	}
	for _, p := range l.long {
		if strings.HasPrefix(text, p.open) {
			h.closer, h.style = p.close, p.style
			return len(p.open), p.style
		}
	}
	// A # within a word, as in $# or a URL, starts no comment.
	if l.comment != "" && strings.HasPrefix(text, l.comment) && (l.comment != "#" || at == 0 || line[at-1] <= ' ') {
		return len(text), Dim
	}
	if strings.Contains(l.quotes, text[:1]) {
		if n := closedAt(text[1:], text[:1], true); n >= 0 {
			return 1 + n, quotation
		}
	}
	n := 0
	for n < len(text) && inWord(text[n]) {
		n++
	}
	switch word := text[:n]; {
	case n == 0 && text[0] == '\\' && len(text) > 1 && text[1] < 0x80:
		return 2, None
	case n == 0:
		return 1, None
	case word[0] >= '0' && word[0] <= '9':
		return n, number
	case l.reserves(word) || l.assign != "" && strings.HasPrefix(strings.TrimLeft(text[n:], " "), l.assign) && strings.Trim(line[max(at-longestKey, 0):at], " -") == "":
		return n, keyword
	}
	return n, None
}

func (h *highlighter) inside(text string) int {
	n := closedAt(text, h.closer, h.style == quotation && !h.language.rawLong)
	if n < 0 {
		return len(text)
	}
	h.closer = ""
	return n
}

// closedAt returns the place just after closer, or -1.
func closedAt(text, closer string, escapes bool) int {
	for i := 0; i < len(text); i++ {
		if strings.HasPrefix(text[i:], closer) {
			return i + len(closer)
		}
		if escapes && text[i] == '\\' {
			i++
		}
	}
	return -1
}

func inWord(b byte) bool {
	return b == '_' || b >= 0x80 || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z'
}

func (l *language) reserves(word string) bool {
	if l.anyCase {
		word = strings.ToLower(word)
	}
	return slices.Contains(l.keywords, word)
}
