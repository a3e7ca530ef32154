package render

import (
	"cmp"
	"slices"
	"time"

	pb "github.com/squadplane/squad/proto/squad/v1"
)

// Feed lays out feed lines in columns, which widen when a longer name goes by.
type Feed struct{ agent, label int }

// Measure widens the columns to suit lines.
func (f *Feed) Measure(lines ...*pb.FeedLine) {
	// One tool with a long name must not take the room of every line's text.
	const leastAgent, leastLabel, mostLabel = 5, 7, 9
	for _, l := range lines {
		f.agent = max(f.agent, leastAgent, Label(None, l.GetAgent()).Width())
		f.label = max(f.label, leastLabel, min(Label(None, l.GetLabel()).Width(), mostLabel))
	}
}

// Row lays out a line as one row.
func (f *Feed) Row(l *pb.FeedLine) Row {
	f.Measure(l)
	text := slices.Concat(indent, Label(None, l.GetText()))
	if l.GetFailed() {
		text = Label(Red, "✗ "+l.GetText())
	}
	return slices.Concat(
		Row{{l.GetTime().AsTime().Local().Format(time.TimeOnly) + "  ", Dim}},
		Label(Bold, cmp.Or(l.GetAgent(), "-")).Pad(f.agent+2),
		append(Label(Accent, l.GetLabel()).Pad(f.label), spaces(1)),
		text)
}
