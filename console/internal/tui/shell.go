package tui

import (
	"context"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
)

// shell runs the lines typed after !, one at a time. They stay in this console: the agent is not told.
type shell struct {
	// cancel kills the command that is running, if one is.
	cancel context.CancelFunc
	next   []*prompt.ShellLine
}

func (s *shell) running() bool { return s.cancel != nil }

// kill drops what was typed ahead too, as ^C does at any shell.
func (s *shell) kill() {
	if s.next = nil; s.running() {
		s.cancel()
	}
}

func (ch *chat) inShell() bool    { return ch.prompted() && ch.prompt.InShell() }
func (ch *chat) completing() bool { return ch.inShell() && !ch.prompt.Empty() }
func (ch *chat) leaving() bool    { return ch.inShell() && ch.prompt.Empty() }

func (ch *chat) run(line *prompt.ShellLine) {
	if ch.running() {
		ch.next = append(ch.next, line)
		return
	}
	c, t, out := ch.c, ch.log, render.NewOutput(render.None, ch.log.width)
	ch.prompt.Begin(line)
	ch.note(line.Echo).spaced = true
	t.insert(&block{layout: func(width int) render.Lines {
		out.Resize(width)
		return out
	}}, t.end())
	var ctx context.Context
	ctx, ch.cancel = context.WithCancel(c.ctx)
	c.do(func(context.Context) error {
		return line.Run(ctx, c.plane, func(text string) {
			c.post(ctx, func() { out.Add(text) })
		})
	}, func(err error) {
		ch.cancel()
		ch.cancel = nil
		out.End()
		ch.prompt.Finish(line)
		ch.note(line.Outcome)
		if ch.failed(err); len(ch.next) > 0 {
			first := ch.next[0]
			ch.next = ch.next[1:]
			ch.run(first)
		}
	})
}

func (s *shell) shellRows(width int) (rows []render.Row) {
	for _, line := range s.next {
		rows = append(rows, render.Label(render.Dim, "⋯ ! "+line.Text()).Cut(width))
	}
	return rows
}
