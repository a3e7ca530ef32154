// Package sanitize makes outside text safe for a terminal: it takes out, or spells out, whatever a
// terminal would obey.
package sanitize

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// sequences matches whole escape sequences, so that their parameters are not left behind as litter.
// Safety does not rest on it: an escape character that it misses is dropped alone.
var sequences = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-~]|[78=>Mc])`)
})

// unfinished matches the start of an escape sequence at the end of the text.
var unfinished = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[()])?$`)
})

// Clean returns s as valid UTF-8 without escape sequences, bidirectional overrides or any control
// but newline and tab. A carriage return, which could overwrite text, breaks the line instead.
func Clean(s string) string { return clean(strings.TrimRight(s, "\r")) }

func clean(s string) string {
	if strings.Contains(s, "\x1b") {
		s = sequences().ReplaceAllString(s, "")
	}
	returned := false
	return strings.Map(func(r rune) rune {
		again := returned
		returned = r == '\r'
		switch {
		case again && (r == '\r' || r == '\n'):
			return -1
		case r >= ' ' && r <= '~' || r == '\n' || r == '\t':
			return r
		case r == '\r' || r == '\u2028' || r == '\u2029':
			return '\n'
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, s)
}

// Line returns s cleaned and folded into one line.
func Line(s string) string {
	return strings.Join(strings.Fields(Clean(s)), " ")
}
