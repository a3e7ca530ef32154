// Package show formats the API's quantities, and suggestions for mistyped names, the same way in the plane
// and in its clients.
package show

import (
	"fmt"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
)

// Dollars formats micro-dollars: "$0.42". Below a cent it gives more digits, so that a small cost does not
// read as zero.
func Dollars(micros int64) string {
	switch usd := float64(micros) / 1e6; {
	case micros == 0 || micros >= 10_000:
		return fmt.Sprintf("$%.2f", usd)
	case micros >= 100:
		return fmt.Sprintf("$%.4f", usd)
	default:
		return fmt.Sprintf("$%.6f", usd)
	}
}

// Count words a large number: "91.2k".
func Count(n int64) string {
	switch {
	case n < 1000:
		return fmt.Sprint(n)
	case n < 999_950:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	default:
		return fmt.Sprintf("%.1fM", float64(n)/1e6)
	}
}

// Duration words a time taken: "40ms", "12.4s", "1m38s".
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}

// Nearest returns the name that word is most likely a typo of, or "" if none is close.
func Nearest(word string, names []string) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word)/2, 3)+1
	for _, name := range names {
		if gap := len(word) - len(name); gap >= least || -gap >= least {
			continue
		}
		if d := levenshtein.ComputeDistance(word, strings.ToLower(name)); d < least {
			best, least = name, d
		}
	}
	return best
}

// Hint suggests what could have been meant instead of word, for the end of an error message.
func Hint(word string, names []string) string {
	const most = 20
	if near := Nearest(word, names); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	switch {
	case len(names) == 0:
		return "there are none yet"
	case len(names) > most:
		return fmt.Sprintf("choose from %s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	default:
		return "choose from " + strings.Join(names, ", ")
	}
}
