package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// How many rows stay when something is folded.
const (
	foldedCall   = 3
	foldedOutput = 4
	foldedData   = 12
	foldedDiff   = 24
	// foldedCells is where a folded line is cut when there is no width.
	foldedCells = 200
)

// SpinnerStep is how long each frame of Spinner lasts.
const SpinnerStep = 100 * time.Millisecond

// Spinner lays out a turn in progress: how long it has taken and, if not nil, its running call.
func Spinner(elapsed time.Duration, running *pb.Call, width int) Row {
	frames, elapsed := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"), max(elapsed, 0)
	row := Row{{string(frames[int(elapsed/SpinnerStep)%len(frames)]), Accent}, {" " + elapsed.Truncate(time.Second).String() + " ", Dim}}
	return append(row, Label(Dim, running.GetTool()+" "+running.GetSummary())...).Cut(width)
}

func call(c *pb.Call, v View) *Block {
	lead := Row{{"→ " + show.Exact(sanitize.Line(c.GetTool())) + "  ", Accent}}
	rows := Verbatim(lead, quoted, None, cmp.Or(show.Exact(strings.TrimSpace(cmp.Or(c.GetSummary(), c.GetArguments()))), " "), v.Width)
	// A summary is folded and cut to one line, and a full record must not hide what that lost.
	lossy := c.GetSummary() != "" && (strings.HasSuffix(c.GetSummary(), "…") || strings.Contains(c.GetArguments(), `\n`))
	if lossy && v.Unfold {
		rows = append(rows, Exact(c.GetArguments(), v.Width)...)
	}
	b := &Block{Foldable: lossy}
	b.addFolded(NewBlock(rows...), foldedCall, v)
	return b
}

func result(r *pb.Result, v View) *Block {
	took := show.Duration(r.GetElapsed().AsDuration())
	style, outcome := Red, "✗ failed after "+took
	switch r.GetOutcome() {
	case pb.CallOutcome_CALL_OUTCOME_OK:
		style, outcome = Dim, "ok in "+took
	case pb.CallOutcome_CALL_OUTCOME_NOT_RUN:
		outcome = "✗ " + sanitize.Line(r.GetTool()) + " was not run"
	case pb.CallOutcome_CALL_OUTCOME_INTERRUPTED:
		outcome = "✗ interrupted"
	}
	b := NewBlock(remark(style, "← ", outcome, v.Width)...)
	if b.Structured = structured(r.GetText()); b.Structured && !v.Raw {
		b.addFolded(data(r.GetText(), v.Width), foldedData, v)
	} else {
		b.output(r.GetText(), v)
	}
	b.addFolded(NewBlock(diff(sanitize.Clean(r.GetDiff()), v.Width)...), foldedDiff, v)
	for _, image := range r.GetImages() {
		b.add(Note("an image ("+image.GetMediaType()+")", v.Width)...)
	}
	if !strings.Contains(r.GetRemark(), r.GetSpillPath()) {
		b.add(Note("the whole output is in "+r.GetSpillPath(), v.Width)...)
	}
	b.add(Note(r.GetRemark(), v.Width)...)
	return b
}

// addFolded adds inner's first keep rows, or all of them if the view unfolds.
func (b *Block) addFolded(inner *Block, keep int, v View) {
	hidden := inner.Len() - keep
	b.Foldable = b.Foldable || hidden > 1
	if hidden <= 1 || v.Unfold {
		b.rows = append(b.rows, inner.rows...)
		return
	}
	b.add(append(inner.Rows(0, keep), quote(Row{{fmt.Sprintf("… %d more rows", hidden), Dim}}, v.Width))...)
}

// output adds what a tool printed. Folded, it keeps both ends, since errors come last.
func (b *Block) output(text string, v View) {
	if text = strings.Trim(sanitize.Clean(text), "\n"); text == "" {
		return
	}
	lines := strings.Split(text, "\n")
	if hidden := len(lines) - foldedOutput; hidden > 1 {
		b.Foldable = true
		lines = slices.Concat(lines[:foldedOutput/2], []string{fmt.Sprintf("… %d more lines", hidden)}, lines[len(lines)-foldedOutput/2:])
	}
	var rows []Row
	for _, line := range lines {
		line = strings.ReplaceAll(line, "\t", "    ")
		row := quote(Row{{visible(line), Dim}}, cmp.Or(v.Width, foldedCells))
		b.Foldable = b.Foldable || len(row) > len(quoted)+1
		rows = append(rows, row)
	}
	if v.Unfold {
		rows = Verbatim(quoted, quoted, Dim, text, v.Width)
	}
	b.add(rows...)
}

// quote puts a row behind the gutter, and cuts it to width.
func quote(row Row, width int) Row {
	if row = slices.Concat(quoted, row); width > 0 {
		return row.Cut(max(width, narrowest))
	}
	return row
}

// diff lays out a clean unified diff.
func diff(text string, width int) []Row {
	s, inHunk := newSheet(width), false
	for line := range strings.Lines(text) {
		style := Dim
		if inHunk = strings.HasPrefix(line, "@@") || inHunk && !strings.HasPrefix(line, "diff "); inHunk {
			style = diffStyle(line)
		}
		// A wrapped row is indented, so that it cannot pass for a line added or removed.
		s.begin(quoted, slices.Concat(quoted, indent))
		s.exact(Span{strings.TrimSuffix(line, "\n"), style})
	}
	s.finish()
	return s.rows
}

func diffStyle(line string) Style {
	switch {
	case strings.HasPrefix(line, "@@"):
		return Dim
	case strings.HasPrefix(line, "+"):
		return Green
	case strings.HasPrefix(line, "-"):
		return Red
	}
	return None
}
