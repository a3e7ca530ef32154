package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func logsCommand() *command {
	return &command{
		name: "logs", args: "[NAME]", summary: "Follow what every agent runs, answers and spends", most: 1, run: runLogs, complete: first(agentNames),
		flags: []cli.Flag{
			toggle("no-follow", "print the lines that are kept, and exit"),
			&cli.UintFlag{Name: "tail", Value: 100, Usage: "start with the last `N` lines", DefaultText: "100, or all with --no-follow"},
		},
	}
}

func runLogs(s *session) error {
	req := &pb.WatchFeedRequest{Agent: s.arg(0), Follow: !s.flag.Bool("no-follow"), Tail: uint32(min(s.flag.Uint("tail"), 1<<31))}
	if !req.Follow && !s.flag.IsSet("tail") {
		req.After = new(uint64(0))
	}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	var feed render.Feed
	err := s.plane.FollowFeed(ctx, req, func(lines []*pb.FeedLine) {
		if s.json {
			messages(s.out, lines)
		} else {
			feed.Measure(lines...)
			s.out.print(s.out.Lines(each(lines, feed.Row)...))
		}
		if s.out.failed != nil {
			cancel()
		}
	}, s.lost)
	if ctx.Err() != nil {
		return s.out.failed
	}
	return err
}

func transcriptCommand() *command {
	return &command{
		name: "transcript", args: "[NAME]", summary: "Print a conversation: every ask, move and result", most: 1, run: runTranscript, complete: first(agentNames),
		detail: "The number before an entry is its seq, which /drop takes.",
		flags:  []cli.Flag{&cli.Uint64Flag{Name: "conversation", Usage: "the `ID` of one from /history", DefaultText: "the current one"}},
	}
}

func runTranscript(s *session) error {
	for req := (&pb.ListEntriesRequest{Agent: s.arg(0), Conversation: s.flag.Uint64("conversation"), PageSize: 1000}); ; {
		page, err := s.plane.ListEntries(s.ctx, req)
		if err != nil {
			return err
		}
		for _, e := range page.GetEntries() {
			if s.json {
				s.out.message(e)
			} else {
				s.out.print(numbered(s.out.Printer, e))
			}
			req.After = e.GetSeq()
		}
		if !page.GetMore() {
			return nil
		}
		req.Conversation = page.GetConversation()
	}
}

// numbered lays out an entry with its seq in the margin.
func numbered(p render.Printer, e *pb.Entry) string {
	seq := fmt.Sprintf("%4d ", e.GetSeq())
	width := p.Width - len(seq)
	rows := render.All(render.Entry(e, render.View{Width: max(width, 0), Unfold: true, Raw: true}))
	if calls := e.GetReply().GetCalls(); len(rows) == 0 && len(calls) > 0 {
		rows = render.Note("asks for "+calls[0].GetTool(), width)
	}
	for i, row := range rows {
		rows[i] = append(render.Row{{Text: seq, Style: render.Dim}}, row...)
		seq = strings.Repeat(" ", len(seq))
	}
	return p.Lines(rows...)
}
