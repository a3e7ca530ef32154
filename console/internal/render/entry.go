package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// The gutters that keep outside text out of the first column.
var (
	indent = Row{{"  ", None}}
	quoted = Row{{"│ ", Dim}}
	typed  = Row{{"> ", Accent | Bold}}
)

// View says how an entry is laid out.
type View struct {
	Width int
	// Unfold shows the whole of a long result, diff or call.
	Unfold bool
	// Raw shows markdown and JSON as they were written.
	Raw bool
	// End is the end of the entry's turn, if known. The marks that say where the answer was sent then go on
	// the answer, and not on the turn's last row.
	End *pb.TurnEnd
}

// Entry lays out one entry. A reply that only asks for calls has no rows.
func Entry(e *pb.Entry, v View) *Block {
	switch body := e.GetBody().(type) {
	case *pb.Entry_Message:
		return NewBlock(Message(body.Message, v.Width)...)
	case *pb.Entry_Reply:
		return reply(body.Reply, v)
	case *pb.Entry_Call:
		return call(body.Call, v)
	case *pb.Entry_Result:
		return result(body.Result, v)
	case *pb.Entry_Notice:
		if body.Notice.GetKind() == pb.NoticeKind_NOTICE_KIND_PAUSED {
			return NewBlock(remark(Yellow, "· ", body.Notice.GetText(), v.Width)...)
		}
		return NewBlock(Note(body.Notice.GetText(), v.Width)...)
	case *pb.Entry_End:
		return NewBlock(end(body.End, v)...)
	case *pb.Entry_Command:
		return NewBlock(Command(body.Command, v.Width)...)
	case *pb.Entry_Approval:
		return NewBlock(Card(body.Approval, v.Width)...)
	case *pb.Entry_Summary:
		b := NewBlock(Note(fmt.Sprintf("entries %d to %d are condensed for the model", body.Summary.GetHeadEnd()+1, body.Summary.GetTailStart()-1), v.Width)...)
		b.output(body.Summary.GetText(), v)
		return b
	case *pb.Entry_Drop:
		return NewBlock(Note(fmt.Sprintf("entry %d is dropped from the model's context", body.Drop.GetSeq()), v.Width)...)
	}
	return NewBlock(Note("an entry that this version of squad cannot show", v.Width)...)
}

// Source returns an entry's text as it was written, cleaned, for the clipboard.
func Source(e *pb.Entry) string {
	return sanitize.Clean(cmp.Or(e.GetMessage().GetText(), e.GetReply().GetText(), e.GetCall().GetArguments(),
		e.GetResult().GetDiff(), e.GetResult().GetText(), e.GetCommand().GetOutput(), e.GetSummary().GetText(),
		e.GetNotice().GetText(), e.GetEnd().GetReason(), e.GetApproval().GetDetail(), e.GetApproval().GetCall().GetArguments()))
}

// Note lays out a remark by squad itself.
func Note(text string, width int) []Row { return remark(Dim, "· ", text, width) }

// Failure lays out something that went wrong.
func Failure(text string, width int) []Row { return remark(Red, "✗ ", text, width) }

// Question lays out something that waits for the operator's answer. Only the gutter is amber: on a
// light background, amber words are hard to read.
func Question(text string, width int) []Row {
	return Wrap(Row{{"? ", Amber | Bold}}, Row{{"│ ", Amber}}, Bold, text, width)
}

func remark(style Style, mark, text string, width int) []Row {
	return Wrap(Row{{mark, style}}, indent, style, text, width)
}

// Typed lays out a line of the operator's.
func Typed(text string, width int) []Row { return Wrap(typed, typed, Bold, text, width) }

// Message lays out something said to an agent. It looks like the operator's only if it came over the socket.
func Message(m *pb.Message, width int) []Row {
	if m.GetOrigin().AtSocket() {
		return Typed(m.GetText(), width)
	}
	rows := Wrap(mark("", m.GetOrigin().GetChannel()), quoted, None, cmp.Or(strings.TrimSpace(sanitize.Clean(m.GetText())), " "), width)
	if m.GetInstruction() != "" {
		rows = append(rows, Note("your standing instruction: "+m.GetInstruction(), width)...)
	}
	return rows
}

// Queued lays out a message that waits in the inbox.
func Queued(m *pb.Message, width int) Row {
	row := Row{{"⋯ ", Dim}}
	if !m.GetOrigin().AtSocket() {
		row = append(row, mark("", m.GetOrigin().GetChannel())...)
	}
	return append(row, Label(Dim, m.GetText())...).Cut(width)
}

// mark names a channel other than the socket, as in "‹email› " or, with an arrow, "‹→ email› ".
func mark(arrow, channel string) Row {
	channel = strings.Map(func(r rune) rune {
		if strings.ContainsRune("‹›→", r) {
			return -1
		}
		return r
	}, sanitize.Line(channel))
	return Row{{"‹" + arrow + cmp.Or(channel, "unknown") + "› ", Marked}}
}

// sentMarks names the places that a turn's last words were sent to.
func sentMarks(end *pb.TurnEnd) (row Row) {
	for _, to := range end.GetSent() {
		channel := to.GetChannel()
		if to.GetDraft() {
			channel += " draft"
		}
		row = append(row, mark("→ ", channel)...)
	}
	return row
}

func reply(r *pb.Reply, v View) *Block {
	s := NewStream(v.Width)
	if v.Raw {
		s = NewRawStream(v.Width)
	}
	if marks := sentMarks(v.End); marks != nil && len(r.GetCalls()) == 0 && r.GetText() == v.End.GetAnswer() {
		s.lead = marks
		s.again(v.Width)
	}
	s.Add(r.GetText())
	s.End()
	return NewBlock(append(s.Take(), ReplyEnd(r, v.Width)...)...)
}

// ReplyEnd lays out what follows the text of a reply that was streamed.
func ReplyEnd(r *pb.Reply, width int) []Row {
	if r.GetCut() {
		return Note("the reply was cut short", width)
	}
	return nil
}

func end(end *pb.TurnEnd, v View) []Row {
	u := end.GetUsage()
	tokens := u.GetInputTokens() + u.GetCachedInputTokens() + u.GetCacheWriteTokens() + u.GetOutputTokens()
	spent := fmt.Sprintf("%s · %s tokens · %s", show.Duration(end.GetElapsed().AsDuration()), show.Count(tokens), show.Dollars(u.GetCostMicros()))
	var rows []Row
	if end.GetOutcome() != pb.TurnOutcome_TURN_OUTCOME_ANSWERED {
		rows = Failure(Unanswered(end), v.Width)
	}
	if marks := sentMarks(end); marks != nil && (v.End == nil || rows != nil) {
		return append(rows, Wrap(marks, quoted, Dim, spent, v.Width)...)
	}
	return append(rows, Note(spent, v.Width)...)
}

// Unanswered says why a turn ended without an answer.
func Unanswered(end *pb.TurnEnd) string {
	if end.GetOutcome() == pb.TurnOutcome_TURN_OUTCOME_STOPPED {
		if strings.HasPrefix(end.GetReason(), "stopped ") {
			return "the turn was " + end.GetReason()
		}
		return "the turn was stopped: " + end.GetReason()
	}
	return "the turn failed: " + end.GetReason()
}

// Command lays out both halves of a slash command. Either may be empty.
func Command(c *pb.CommandRun, width int) []Row {
	rows := Typed(c.GetLine(), width)
	if c.GetAsked() {
		rows = Verbatim(Row{{"‹ask› ", Marked}}, quoted, None, show.Exact(c.GetLine()), width)
	}
	if c.GetFailed() {
		return append(rows, Failure(c.GetOutput(), width)...)
	}
	s := newSheet(width)
	for line := range strings.Lines(strings.Trim(sanitize.Clean(c.GetOutput()), "\n")) {
		s.begin(quoted, quoted.Pad(quoted.Width()+lastColumn(line, width/2-quoted.Width())))
		s.words(Span{strings.TrimSuffix(line, "\n"), None})
	}
	s.finish()
	return append(rows, s.rows...)
}

// lastColumn returns where a line of a table goes on when it wraps: at the last of its columns that
// starts within room, or else indented. A line of prose has no columns, and gives 0.
func lastColumn(line string, room int) int {
	if !strings.Contains(line, "  ") {
		return 0
	}
	head, _ := fit(line, room+1)
	head = strings.TrimRight(head, " ")
	if gap := strings.LastIndex(head, "  "); gap >= 0 {
		return Width(head[:gap+2])
	}
	return indent.Width()
}
