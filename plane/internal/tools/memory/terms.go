package memory

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// unspaced reports whether r's script does not mark where a word's stem ends.
func unspaced(r rune) bool {
	return r >= 0xe00 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
		unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

// fold takes out case, width, accents and the optional vowel signs of Hebrew and Arabic.
func fold(s string) string {
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if (r < 0x700 || unicode.Is(unicode.Variation_Selector, r)) && unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}, cases.Fold().String(norm.NFKD.String(s))))
}

// terms splits text into words and symbols. Unspaced scripts give each character and each pair.
func terms(s string) (list []string) {
	var word []rune
	var previous rune
	flush := func() {
		if len(word) > 0 {
			list, word = append(list, string(word)), word[:0]
		}
	}
	for _, r := range fold(s) {
		before := previous
		previous = 0
		switch {
		case unicode.Is(unicode.So, r):
			flush()
			list = append(list, string(r))
		case !unicode.In(r, unicode.L, unicode.N, unicode.M):
			flush()
		case unspaced(r):
			flush()
			if list, previous = append(list, string(r)), r; before != 0 {
				list = append(list, string([]rune{before, r}))
			}
		default:
			word = append(word, r)
		}
	}
	flush()
	return list
}

// headRunes is how many first letters two words must share to count as forms of one word.
const headRunes = 3

func head(word string) string {
	n := 0
	for i := range word {
		if n++; n > headRunes {
			return word[:i]
		}
	}
	return word
}

// sameStem reports whether two words with the same head differ only by an ending, as deploy and
// deployments do. A stemmer would need to know each note's language.
func sameStem(a, b string) bool {
	shared := 0
	for a != "" && b != "" {
		r, size := utf8.DecodeRuneInString(a)
		if !strings.HasPrefix(b, string(r)) {
			break
		}
		a, b, shared = a[size:], b[size:], shared+1
	}
	rest := max(utf8.RuneCountInString(a), utf8.RuneCountInString(b))
	switch {
	case strings.ContainsFunc(a, unicode.IsDigit) || strings.ContainsFunc(b, unicode.IsDigit):
		return false
	case a == "" || b == "":
		return rest <= shared
	}
	return shared > headRunes && rest <= headRunes
}
