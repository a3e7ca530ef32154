package render

import (
	"strings"

	pb "github.com/squadplane/squad/proto/squad/v1"
)

// Printer turns rows into text for a terminal. The zero value suits a pipe.
type Printer struct {
	Theme Theme
	// Width is where rows wrap, so that a terminal's own wrapping cannot carry outside text into
	// the first column.
	Width int
}

// Lines returns rows as whole lines.
func (p Printer) Lines(rows ...Row) string {
	var b strings.Builder
	for _, row := range rows {
		b.WriteString(p.Theme.ANSI(row))
		b.WriteByte('\n')
	}
	return b.String()
}

// Paint returns clean text in a style.
func (p Printer) Paint(style Style, text string) string { return p.Theme.ANSI(Row{{text, style}}) }

// Note returns the lines of a remark by squad itself.
func (p Printer) Note(text string) string { return p.Lines(Note(text, p.Width)...) }

// Failure returns the lines of something that went wrong.
func (p Printer) Failure(text string) string { return p.Lines(Failure(text, p.Width)...) }

// Card returns the lines of a card.
func (p Printer) Card(a *pb.Approval) string { return p.Lines(Card(a, p.Width)...) }
