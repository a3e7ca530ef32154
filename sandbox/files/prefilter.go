package files

import (
	"bytes"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// prefilter rules out text that a pattern cannot match by looking for plain strings, which is many
// times quicker than running the pattern.
type prefilter struct {
	// anyOf are in lower case. Every match contains one of them; with none, nothing is ruled out.
	anyOf   [][]byte
	lowered []byte
}

func newPrefilter(re *syntax.Regexp) *prefilter {
	p := &prefilter{}
	for _, s := range required(re) {
		p.anyOf = append(p.anyOf, []byte(s))
	}
	if len(p.anyOf) > 0 {
		// Ignoring case, the Kelvin sign matches k and the long s matches s.
		p.anyOf = append(p.anyOf, []byte("\u212a"), []byte("\u017f"))
	}
	return p
}

func required(re *syntax.Regexp) (anyOf []string) {
	switch re.Op {
	case syntax.OpLiteral:
		ascii := strings.FieldsFunc(string(re.Rune), func(r rune) bool { return r >= utf8.RuneSelf })
		if len(ascii) > 0 {
			return []string{strings.ToLower(slices.MaxFunc(ascii, byLength))}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return required(re.Sub[0])
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if next := required(sub); shortest(next) > shortest(anyOf) {
				anyOf = next
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			next := required(sub)
			if next == nil {
				return nil
			}
			anyOf = append(anyOf, next...)
		}
	}
	return anyOf
}

func byLength(a, b string) int { return len(a) - len(b) }

func shortest(all []string) int {
	if len(all) == 0 {
		return 0
	}
	return len(slices.MinFunc(all, byLength))
}

func (p *prefilter) mayMatch(text []byte) bool {
	if len(p.anyOf) == 0 {
		return true
	}
	lowered := slices.Grow(p.lowered[:0], len(text))[:len(text)]
	for i, b := range text {
		if b-'A' <= 'Z'-'A' {
			b += 'a' - 'A'
		}
		lowered[i] = b
	}
	p.lowered = lowered
	return slices.ContainsFunc(p.anyOf, func(s []byte) bool { return bytes.Contains(lowered, s) })
}
