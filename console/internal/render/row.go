// Package render lays out what a person reads (entries, streaming replies, cards, feed lines) as
// rows of styled spans, for the console to draw cell by cell and for the CLI to print.
//
// A row contains no control character and is no wider than the width asked for; a width of 0 never
// wraps. Outside text chooses no style of squad's own and never starts a row: the first column
// belongs to the marks that say who is speaking.
package render

import (
	"strings"

	"github.com/rivo/uniseg"

	"github.com/squadplane/squad/console/internal/sanitize"
)

// Span is clean text in one style.
type Span struct {
	Text  string
	Style Style
}

// Row is one line of the screen.
type Row []Span

// Label makes a row of any text, cleaned and folded into one line.
func Label(style Style, text string) Row { return Row{{sanitize.Line(text), style}} }

// Text returns the row without its styles.
func (r Row) Text() string {
	var b strings.Builder
	for _, s := range r {
		b.WriteString(s.Text)
	}
	return b.String()
}

// Width returns how many cells the row takes.
func (r Row) Width() (cells int) {
	for _, s := range r {
		cells += Width(s.Text)
	}
	return cells
}

// Cut returns the row within width cells, ending in an ellipsis if anything was left out.
func (r Row) Cut(width int) Row {
	if width <= 0 {
		return nil
	}
	if _, whole := r.head(width); whole {
		return r
	}
	head, _ := r.head(width - 1)
	return append(head, Span{"…", Dim})
}

// Pad returns the row filled with spaces to width cells.
func (r Row) Pad(width int) Row {
	return append(r[:len(r):len(r)], spaces(width-r.Width()))
}

func (r Row) head(width int) (head Row, whole bool) {
	for i, s := range r {
		text, cells := fit(s.Text, width)
		if len(text) < len(s.Text) {
			return append(r[:i:i], Span{text, s.Style}), false
		}
		width -= cells
	}
	return r, true
}

// Width returns how many cells clean text takes.
func Width(text string) int {
	if ascii(text) {
		return len(text)
	}
	return uniseg.StringWidth(text)
}

// fit returns the most graphemes from the start of text that fit in room, and their width.
func fit(text string, room int) (head string, cells int) {
	// The byte after the last could be a combining mark.
	if room = max(room, 0); ascii(text[:min(len(text), room+1)]) {
		cells = min(len(text), room)
		return text[:cells], cells
	}
	for rest, state := text, -1; rest != ""; {
		_, after, w, next := uniseg.FirstGraphemeClusterInString(rest, state)
		if cells+w > room {
			return text[:len(text)-len(rest)], cells
		}
		rest, state, cells = after, next, cells+w
	}
	return text, cells
}

func ascii(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

func spaces(n int) Span { return Span{Text: strings.Repeat(" ", max(n, 0))} }
