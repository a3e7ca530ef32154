package tui

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// feedLines is how much of the feed the console keeps.
const feedLines = 10_000

// logs is the plane's feed, narrowed by what is typed.
type logs struct {
	pane
	scroll
	c      *console
	lines  []*pb.FeedLine
	filter prompt.Line
	words  []string
	feed   render.Feed
}

func (l *logs) reading() *scroll { return &l.scroll }

func (l *logs) open(ctx context.Context) {
	req := &pb.WatchFeedRequest{Tail: feedLines, Follow: true}
	if n := len(l.lines); n > 0 {
		req.After = new(l.lines[n-1].GetSeq())
	}
	l.c.spawn(func() {
		// The console waits for the feed to come back only if it has reached it before.
		_, _ = l.c.plane.ListAgents(ctx, &pb.ListAgentsRequest{PageSize: 1}, grpc.WaitForReady(true))
		err := l.c.explain(l.c.plane.FollowFeed(ctx, req, func(lines []*pb.FeedLine) { l.c.post(ctx, func() { l.take(lines) }) }, func() {}))
		if err != nil {
			l.c.post(ctx, func() { l.c.notify(render.Red, "✗ "+err.Error()) })
		}
	})
}

func (l *logs) take(lines []*pb.FeedLine) {
	l.lines = append(l.lines, lines...)
	l.lines = l.lines[max(len(l.lines)-feedLines, 0):]
	before := l.feed
	if l.feed.Measure(lines...); l.feed != before {
		l.restyle()
	}
	l.add(lines)
	for l.count > feedLines {
		l.remove(l.first)
	}
}

func (l *logs) add(lines []*pb.FeedLine) {
	for _, fl := range lines {
		if len(l.words) == 0 || containsAll(feedText(fl), l.words) {
			l.insert(&block{layout: func(width int) render.Lines { return l.layout(fl, width) }}, nil)
		}
	}
}

// layout wraps a long line over a few rows, and a failure over more: that is what the feed is opened for.
func (l *logs) layout(fl *pb.FeedLine, width int) render.Lines {
	if row := l.feed.Row(fl); row.Width() <= width {
		return render.NewBlock(row)
	}
	lead := l.feed.Row(&pb.FeedLine{Time: fl.GetTime(), Agent: fl.GetAgent(), Label: fl.GetLabel(), Failed: fl.GetFailed()})
	style, most := render.None, 3
	if fl.GetFailed() {
		lead, style, most = append(lead, span(render.None, " ")), render.Red, 6
	}
	hang := render.Row{}.Pad(lead.Width())
	if lead.Width() > width/2 {
		// Under the names, where the gutter keeps the text from being read as one.
		hang = append(render.Row{}.Pad(len(time.TimeOnly)+2), span(render.Dim, "│ "))
	}
	rows := render.Wrap(lead, hang, style, sanitize.Line(fl.GetText()), width)
	if len(rows) > most {
		rows = append(rows[:most-1], slices.Concat(rows[most-1], line(span(render.Dim, " …"))).Cut(width))
	}
	return render.NewBlock(rows...)
}

func feedText(fl *pb.FeedLine) string {
	text := fl.GetAgent() + " " + fl.GetLabel() + " " + fl.GetText()
	if fl.GetFailed() {
		text += " ✗ failed"
	}
	return text
}

// containsAll reports whether text has every one of the words, which are in lower case.
func containsAll(text string, words []string) bool {
	text = strings.ToLower(text)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func (l *logs) narrow() {
	if words := strings.Fields(strings.ToLower(l.filter.Text())); !slices.Equal(words, l.words) {
		l.words, l.scroll = words, scroll{}
		l.add(l.lines)
	}
}

func (l *logs) draw(a area) {
	state := "following"
	if scrolledBack(l.c) {
		state = "scrolled back"
	}
	a = a.header(line(span(render.Bold, "logs")), line(span(render.Dim, state)))
	a = a.filterBox(&l.filter, "filter ")
	switch l.scroll.draw(a); {
	case len(l.lines) == 0:
		a.paragraph(render.Dim, "What every agent runs, answers and spends appears here.")
	case l.count == 0:
		a.paragraph(render.Dim, "No line has all of these words.")
	}
}
