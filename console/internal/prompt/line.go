package prompt

import (
	"slices"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
)

// Line is text being edited, with a cursor that moves by whole graphemes. It may contain newlines.
type Line struct {
	// Masked draws every character as a dot.
	Masked bool
	// before and after are the text on each side of the cursor.
	before, after string
}

// Text returns the whole text.
func (l *Line) Text() string { return l.before + l.after }

// Empty reports whether there is no text.
func (l *Line) Empty() bool { return l.before == "" && l.after == "" }

// Set replaces the text, and puts the cursor at its end.
func (l *Line) Set(text string) { l.before, l.after = sanitize.Clean(text), "" }

// Insert puts typed or pasted text at the cursor, without its terminal controls.
func (l *Line) Insert(text string) {
	// Terminals paste a line break as a carriage return.
	l.before += sanitize.Clean(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
}

// Press applies a key that edits, and reports whether it was one.
func (l *Line) Press(key Key) bool {
	switch key {
	case Newline:
		l.before += "\n"
	case Backspace:
		l.before = l.before[:lastGrapheme(l.before)]
	case Delete:
		l.after = l.after[firstGrapheme(l.after):]
	case Left:
		l.move(lastGrapheme(l.before))
	case Right:
		l.move(len(l.before) + firstGrapheme(l.after))
	case Home:
		l.move(l.lineStart())
	case End:
		l.move(len(l.before) + l.restOfLine())
	case WordLeft:
		l.move(l.wordStart())
	case WordRight:
		l.move(len(l.before) + len(l.after) - len(strings.TrimLeftFunc(strings.TrimLeftFunc(l.after, unicode.IsSpace), inWord)))
	case DeleteWord:
		l.before = l.before[:l.wordStart()]
	case DeleteToStart:
		l.before = l.before[:l.lineStart()]
	case DeleteToEnd:
		l.after = l.after[l.restOfLine():]
	default:
		return false
	}
	return true
}

func (l *Line) move(to int) {
	text := l.Text()
	l.before, l.after = text[:to], text[to:]
}

func (l *Line) lineStart() int { return strings.LastIndexByte(l.before, '\n') + 1 }

func (l *Line) restOfLine() int {
	rest, _, _ := strings.Cut(l.after, "\n")
	return len(rest)
}

func (l *Line) wordStart() int {
	return len(strings.TrimRightFunc(strings.TrimRightFunc(l.before, unicode.IsSpace), inWord))
}

func inWord(r rune) bool { return !unicode.IsSpace(r) }

func firstGrapheme(text string) int {
	cluster, _, _, _ := uniseg.FirstGraphemeClusterInString(text, -1)
	return len(cluster)
}

// lastGrapheme returns where the last one starts.
func lastGrapheme(text string) (at int) {
	// Graphemes are only found forwards, but none reaches back over a space or a newline.
	at = max(strings.LastIndexAny(text, " \n"), 0)
	for n := firstGrapheme(text[at:]); at+n < len(text); n = firstGrapheme(text[at:]) {
		at += n
	}
	return at
}

// Layout is a line laid out, and where its cursor is.
type Layout struct {
	Rows        []render.Row
	Row, Column int
}

// Layout lays the text out after lead, showing at most height rows around the cursor.
func (l *Line) Layout(lead render.Row, width, height int) Layout {
	const leastWidth, hang = 8, "  "
	width, height = max(width, leastWidth), max(height, 1)
	lead = lead.Cut(width * 2 / 3)
	// Only lines near the cursor can be seen, so a long paste costs no more than a short one.
	before, after := l.before, l.after
	if start := len(before) - len(lastLines(before, height)); start > 0 {
		before, lead = before[start:], render.Row{{Text: hang}}
	}
	var out Layout
	var text strings.Builder
	column := lead.Width()
	wrap := func() {
		out.Rows = append(out.Rows, append(slices.Clip(lead), render.Span{Text: text.String()}))
		text.Reset()
		lead, column = render.Row{{Text: hang}}, len(hang)
	}
	write := func(rest string, rows int) {
		for state := -1; rest != "" && len(out.Rows) < rows; {
			var cluster string
			var w int
			switch cluster, rest, w, state = uniseg.FirstGraphemeClusterInString(rest, state); {
			case l.Masked:
				cluster, w = "•", 1
			case cluster == "\n":
				wrap()
				continue
			case cluster == "\t":
				cluster, w = hang, len(hang)
			}
			// The last cell is kept for the cursor.
			if column+w >= width {
				wrap()
			}
			if column += w; w > 0 {
				text.WriteString(cluster)
			}
		}
	}
	write(before, len(before)+1)
	out.Row, out.Column = len(out.Rows), column
	write(after, out.Row+height)
	wrap()
	top := max(out.Row+1-height, 0)
	out.Rows, out.Row = out.Rows[top:min(top+height, len(out.Rows))], out.Row-top
	return out
}

func lastLines(text string, n int) string {
	start := len(text)
	for ; n > 0 && start >= 0; n-- {
		start = strings.LastIndexByte(text[:start], '\n')
	}
	return text[start+1:]
}
