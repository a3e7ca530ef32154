package text

import (
	"regexp"
	"sync"
	"unicode/utf8"
)

// Pattern returns a test for a name that matches expr and has at most so many characters. Counting
// them in the expression would compile a copy of it for each, which for letters costs megabytes.
func Pattern(expr string, most int) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
	return func(s string) bool { return utf8.RuneCountInString(s) <= most && compiled().MatchString(s) }
}
