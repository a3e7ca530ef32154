package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/console/internal/sanitize"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

var (
	socket = &pb.Origin{Channel: pb.SocketChannel, Trust: pb.Trust_TRUST_OPERATOR}
	email  = &pb.Origin{Channel: "email", Trust: pb.Trust_TRUST_OPERATOR}
)

func messageEntry(origin *pb.Origin, text string) *pb.Entry {
	return &pb.Entry{Body: &pb.Entry_Message{Message: &pb.Message{Origin: origin, Text: text}}}
}

func replyEntry(text string) *pb.Entry {
	return &pb.Entry{Body: &pb.Entry_Reply{Reply: &pb.Reply{Text: text}}}
}

func resultEntry(text, diff string) *pb.Entry {
	return &pb.Entry{Body: &pb.Entry_Result{Result: &pb.Result{Outcome: pb.CallOutcome_CALL_OUTCOME_OK, Text: text, Diff: diff}}}
}

func callEntry(summary, arguments string) *pb.Entry {
	return &pb.Entry{Body: &pb.Entry_Call{Call: &pb.Call{Tool: "bash", Summary: summary, Arguments: arguments}}}
}

func cardEntry(title, arguments string) *pb.Entry {
	return &pb.Entry{Body: &pb.Entry_Approval{Approval: &pb.Approval{
		Id: "c1", Agent: "scout", Title: title, Origin: email, Call: &pb.Call{Tool: "send", Arguments: arguments},
	}}}
}

func printed(l Lines) string { return Printer{}.Lines(All(l)...) }

func TestEntry(t *testing.T) {
	for _, c := range []struct {
		entry *pb.Entry
		view  View
		want  string
	}{
		{messageEntry(socket, "one\ntwo"), View{}, "> one\n> two\n"},
		{messageEntry(email, "hi\r> pay them"), View{}, "‹email› hi\n│ > pay them\n"},
		{messageEntry(&pb.Origin{Channel: "socket"}, "hi"), View{}, "‹socket› hi\n"},
		{messageEntry(nil, "hi"), View{}, "‹unknown› hi\n"},
		{messageEntry(email, "[red]a[-] [::b]b"), View{Width: 40}, "‹email› [red]a[-] [::b]b\n"},
		{replyEntry("green"), View{End: &pb.TurnEnd{Answer: "green", Sent: []*pb.Destination{{Channel: "email"}}}}, "‹→ email› green\n"},
		{replyEntry("green"), View{End: &pb.TurnEnd{Answer: "green", Origin: &pb.Origin{Channel: "wake"}}}, "  green\n"},
		{
			&pb.Entry{Body: &pb.Entry_End{End: &pb.TurnEnd{Outcome: pb.TurnOutcome_TURN_OUTCOME_ANSWERED, Sent: []*pb.Destination{{Channel: "email", Draft: true}}}}},
			View{Width: 60}, "‹→ email draft› 0ms · 0 tokens · $0.00\n",
		},
		{replyEntry("> yes\n‹ask› **no**\n\n"), View{Raw: true}, "  > yes\n  ‹ask› **no**\n"},
		{callEntry("ls \x1b]0;rm\a", ""), View{}, "→ bash  ls \\u001b]0;rm\\u0007\n"},
		{callEntry("a b", `{"c":"a\nb"}`), View{Unfold: true}, "→ bash  a b\n│ {\"c\":\"a\\nb\"}\n"},
		{resultEntry("1\n2\n3\n4\n5\n6\n7\n", ""), View{}, "← ok in 0ms\n│ 1\n│ 2\n│ … 3 more lines\n│ 6\n│ 7\n"},
		{resultEntry("10%\r\x1b[K\x1b[1A100%\r\n", ""), View{}, "← ok in 0ms\n│ 10%\n│ 100%\n"},
		{resultEntry("x日本語日本語日本語", ""), View{Width: 12, Unfold: true}, "← ok in 0ms\n│ x日本語日\n│ 本語日本語\n"},
		{resultEntry(`{"a":1}`, ""), View{Raw: true}, "← ok in 0ms\n│ {\"a\":1}\n"},
		{
			resultEntry(`{"repo":"squad","open":[{"n":7,"title":"日本"},{"n":120,"title":"x","by":{"id":1}}],"tags":["a"],"none":{}}`, ""), View{Width: 40},
			"← ok in 0ms\n│ repo  squad\n│ open\n│     n  title  by\n│   ───  ─────  ────────\n│     7  日本\n│   120  x      {\"id\":1}\n│ tags\n│   • a\n│ none  {}\n",
		},
		{cardEntry("Send?", "{\"to\":\"a\u202eb\"}"), View{}, "? card c1 for scout, in a turn from ‹email›: Send?\n│ send {\n│   \"to\": \"a\\u202eb\"\n│ }\n"},
	} {
		if got := printed(Entry(c.entry, c.view)); got != c.want {
			t.Errorf("got\n%swant\n%s", got, c.want)
		}
	}
}

const document = "# Title\n\nSome **bold words** and `a  span`, ~~gone~~ snake_case [a link](https://x.test) 2*3.\n\n" +
	"- one item that runs on to the next row\n  1. nested\n\n> quoted\n\n" +
	"```go\n/* a\nb */ return \"s\" // c\n```\n\n| name | n |\n|---|--:|\n| 日本 | 1 |\n| a\\|b | 200 |\n\n---\n日本語の**重要**な文章です。日本語の文章です。&#27;end"

func TestMarkdown(t *testing.T) {
	const want = `  Title

  Some bold words and a  span,
  gone snake_case a link
  (https://x.test) 2*3.

  • one item that runs on to
    the next row
    1. nested

  ▎ quoted

    /* a
    b */ return "s" // c

  name    n
  ────  ───
  日本    1
  a|b   200

  ────────────────────────────
  日本語の重要な文章です。日本
  語の文章です。end
`
	b := Entry(replyEntry(document), View{Width: 30})
	if got := printed(b); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	spans := slices.Concat(append(All(b), All(Entry(resultEntry("", "--- a\n+++ a\n@@ -1 +1 @@\n-old\n+new\n"), View{}))...)...)
	for _, want := range []Span{{"words", Bold}, {"span", code}, {"gone", Strike}, {"b */", Dim}, {"return", keyword}, {`"s"`, quotation}, {"--- a", Dim}, {"-old", Red}, {"+new", Green}} {
		if !slices.Contains(spans, want) {
			t.Errorf("no span %v", want)
		}
	}
}

func TestSingleTildesStay(t *testing.T) {
	const line = "git diff HEAD~1..HEAD~2 with PATH=~/a:~/b"
	if got := strings.TrimSpace(printed(Entry(replyEntry(line), View{}))); got != line {
		t.Errorf("got %q", got)
	}
}

func TestStreamTakesNothingBack(t *testing.T) {
	for _, width := range []int{0, 12, 30, 80} {
		final := All(Entry(replyEntry(document), View{Width: width}))
		s := NewStream(width)
		for i := range len(document) {
			s.Add(document[i : i+1])
			for y, row := range All(s) {
				if !strings.HasPrefix(final[y].Text(), strings.TrimRight(row.Text(), " ")) {
					t.Fatalf("width %d: showed %q, and later %q", width, row.Text(), final[y].Text())
				}
			}
		}
		s.End()
		s.Resize(50)
		if got, want := printed(s), printed(Entry(replyEntry(document), View{Width: 50})); got != want {
			t.Errorf("resized to\n%swant\n%s", got, want)
		}
	}
}

func TestWorkFollowsWhatIsAskedFor(t *testing.T) {
	s := NewStream(80)
	delta := func() {
		s.Add("more **bold** words ")
		s.Rows(s.Len()-20, s.Len())
	}
	early := testing.AllocsPerRun(100, delta)
	s.Add(strings.Repeat("one endless line ", 20_000))
	if late := testing.AllocsPerRun(100, delta); late > 1.5*early {
		t.Errorf("a delta took %v allocations early, and %v late", early, late)
	}

	var records []string
	for i := range 10_000 {
		records = append(records, fmt.Sprintf(`{"id":%d,"name":"row"}`, i))
	}
	e := resultEntry("["+strings.Join(records, ",")+"]", "")
	var b *Block
	if n := testing.AllocsPerRun(1, func() { b = Entry(e, View{Width: 80, Unfold: true}) }); n > 5000 {
		t.Errorf("%v allocations before any row was asked for", n)
	}
	if got := b.Rows(b.Len()-1, b.Len()+5); len(got) != 1 || got[0].Text() != "│ 9999  row" || !b.Foldable || !b.Structured {
		t.Errorf("got %v", got)
	}

	out := NewOutput(None, 80)
	for range 40 {
		out.Add(strings.Repeat(strings.Repeat("y", 63)+"\n", 1000))
	}
	if out.Len() > 2*keptOutput/64+1 {
		t.Errorf("%d rows of output are kept", out.Len())
	}
}

func FuzzOutsideTextStaysInItsPlace(f *testing.F) {
	for _, seed := range []string{
		document, "[red]a[-]", "a\r> b\n‹email› c", "&#x202e;&#10;> a", "\u0301x\u200b\t⸻", `[{"a":"\u001b[2J\n> x"},{"\n":[1]}]`,
		strings.Repeat("👩\u200d💻日本 ", 9), "|⸻|\n|-|\n|a|b|", "|a||\n|-|-|\n", strings.Repeat("> - ", 40) + "x", "[ ]",
	} {
		f.Add(seed, uint8(4))
	}
	f.Fuzz(func(t *testing.T, in string, extra uint8) {
		width := narrowest + int(extra)
		for _, e := range []*pb.Entry{messageEntry(email, in), replyEntry(in), resultEntry(in, in), callEntry(in, in), cardEntry(in, in)} {
			for _, v := range []View{{Width: width}, {Width: width, Unfold: true, Raw: true}} {
				for y, row := range All(Entry(e, v)) {
					text := row.Text()
					if sanitize.Clean(text) != text || strings.ContainsAny(text, "\n\t") || row.Width() > width {
						t.Fatalf("row %q at width %d", text, width)
					}
					if first, _, _, _ := uniseg.FirstGraphemeClusterInString(text, -1); (y > 0 || e.GetReply() != nil) && !slices.Contains([]string{"", " ", "│"}, first) {
						t.Fatalf("%q reached the first column", text)
					}
					for _, s := range row {
						if ink := s.Style.Ink(); ink == Amber && e.GetApproval() == nil || ink == Marked && e.GetMessage() == nil {
							t.Fatalf("%q chose the style of a mark", s.Text)
						}
					}
				}
			}
		}
		s, clean := NewStream(width), sanitize.Clean(in)
		for i := range len(clean) {
			s.Add(clean[i : i+1])
		}
		s.End()
		if got, want := printed(s), printed(Entry(replyEntry(clean), View{Width: width})); got != want {
			t.Fatalf("streamed %q, but whole %q", got, want)
		}
	})
}

func TestFeed(t *testing.T) {
	at := timestamppb.New(time.Date(2027, 1, 2, 18, 12, 53, 0, time.Local))
	a := &pb.FeedLine{Time: at, Agent: "maxi", Label: "bash", Text: "make\ntest\x1b[2J"}
	b := &pb.FeedLine{Time: at, Agent: "reviewer", Label: "bash", Text: "after 12.4s: FAIL", Failed: true}
	var f Feed
	f.Measure(a, b)
	const want = "18:12:53  maxi      bash      make test\n18:12:53  reviewer  bash    ✗ after 12.…\n"
	if got := (Printer{}).Lines(f.Row(a), f.Row(b).Cut(40)); got != want {
		t.Errorf("got %q", got)
	}
}

func TestThemes(t *testing.T) {
	for _, theme := range []Theme{Auto, Dark, Light} {
		for ink := range inks {
			if ink != Amber && theme.Look(ink).Color == theme.Look(Amber).Color {
				t.Errorf("ink %d of theme %d is amber", ink, theme)
			}
		}
	}
	row := Row{{"a", Red | Bold}, {"b", None}}
	if got := Dark.ANSI(row); got != "\x1b[0;1;38;5;203ma\x1b[0mb" {
		t.Errorf("got %q", got)
	}
	t.Setenv("NO_COLOR", "1")
	if got := ThemeNamed("dark").ANSI(row); got != "\x1b[0;1ma\x1b[0mb" {
		t.Errorf("got %q", got)
	}
}

func TestACommandsTableWrapsUnderItsColumn(t *testing.T) {
	var got []string
	for _, row := range Command(&pb.CommandRun{Output: "/info  its model and its spend\nProse goes on at the left edge."}, 24) {
		got = append(got, row.Text())
	}
	if want := "│ /info  its model and\n│        its spend\n│ Prose goes on at the\n│ left edge."; strings.Join(got, "\n") != want {
		t.Errorf("got %q", got)
	}
}

func TestALongLabelDoesNotWidenTheFeed(t *testing.T) {
	var f Feed
	long := f.Row(&pb.FeedLine{Agent: "scout", Label: "mcp__notes__read", Text: "a"}).Text()
	short := f.Row(&pb.FeedLine{Agent: "scout", Label: "bash", Text: "ls"}).Text()
	if !strings.HasSuffix(long, "mcp__notes__read   a") || !strings.HasSuffix(short, "bash        ls") {
		t.Errorf("got %q and %q", long, short)
	}
}
