package sanitize

import (
	"strings"
	"unicode/utf8"
)

// longestSequence is how many bytes of an unfinished escape sequence are waited for.
const longestSequence = 512

// Cleaner is Clean for text that arrives in pieces, which may part a character, a CRLF or an
// escape sequence.
type Cleaner struct{ buffered string }

// Add returns as much of the text so far as is certain.
func (c *Cleaner) Add(piece string) string {
	text := c.buffered + piece
	end := len(text)
	for i := end - 1; i >= max(len(text)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRuneInString(text[i:]) {
				end = i
			}
			break
		}
	}
	if from := max(end-longestSequence, 0); strings.Contains(text[from:end], "\x1b") {
		if at := unfinished().FindStringIndex(text[from:end]); at != nil {
			end = from + at[0]
		}
	}
	// Carriage returns count for nothing if a newline or the end follows them.
	sure := strings.TrimRight(text[:end], "\r")
	if c.buffered = text[end:]; len(sure) < end {
		c.buffered = "\r" + c.buffered
	}
	return clean(sure)
}

// End returns what is still buffered.
func (c *Cleaner) End() string {
	rest := Clean(c.buffered)
	c.buffered = ""
	return rest
}
