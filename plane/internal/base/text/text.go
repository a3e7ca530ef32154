// Package text makes outside text fit to store, and safe to hand to a model.
package text

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Valid replaces what protobuf or a model API would refuse: broken UTF-8 and NUL.
func Valid(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// Decode reads a file that a person saved, honouring its byte order mark.
func Decode(file []byte) (string, error) {
	s, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(file))
	return strings.ReplaceAll(s, "\r\n", "\n"), err
}

// Head returns at most the first n bytes of s, cut between characters.
func Head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

// Tail returns at most the last n bytes of s, cut between characters.
func Tail(s string, n int) string {
	i := max(0, len(s)-n)
	for i < len(s) && !utf8.RuneStart(s[i]) {
		i++
	}
	return s[i:]
}

// TailWriter keeps the last Limit bytes that are written to it in Text.
type TailWriter struct {
	Limit int
	Text  string
}

func (w *TailWriter) Write(p []byte) (int, error) {
	w.Text = Tail(w.Text+string(p), w.Limit)
	return len(p), nil
}

// Line folds s into one line of about n bytes.
func Line(s string, n int) string {
	s = strings.TrimSpace(s)
	head := Head(s, 4*n)
	line := strings.Join(strings.Fields(Valid(head)), " ")
	if len(line) > n || len(head) < len(s) {
		return Head(line, n) + "…"
	}
	return line
}

// Fence marks content as data from source: the only form in which anything but an instruction
// reaches a model. The nonce is a hash of the content, which therefore cannot contain its own closing
// tag, and the same content always gives the same bytes, which keeps prompt caches valid.
func Fence(source, content string) string {
	sum := sha256.Sum256([]byte(source + "\x00" + content))
	return fmt.Sprintf("<data-%[1]x source=%[2]q>\n%[3]s\n</data-%[1]x>", sum[:12], source, content)
}

// Unfenced returns a message without its fenced parts, which leaves the sender's own words.
func Unfenced(message string) string {
	var own strings.Builder
	for {
		before, rest, fenced := strings.Cut(message, "<data-")
		if own.WriteString(before); !fenced {
			return own.String()
		}
		nonce, _, _ := strings.Cut(rest, " ")
		_, message, _ = strings.Cut(rest, "</data-"+nonce+">")
	}
}
