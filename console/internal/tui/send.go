package tui

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/tty"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// slowLine is how long a line may be on its way before it is shown as waiting.
	slowLine = 200 * time.Millisecond
	// commandTurn is the longest that a command delays the lines typed after it.
	commandTurn = 2 * time.Second
	// longestCommand is the most that the plane takes, and so logs, of a command.
	longestCommand = 64 << 10
)

// outbox sends an agent's lines in the order in which they were typed.
type outbox struct {
	sending []*parcel
	// ahead is closed once the next line may go.
	ahead chan struct{}
	// questions wait until the line that is being typed is sent.
	questions []*form
}

// parcel is a line that is being sent.
type parcel struct {
	shown string
	since time.Time
}

func (ch *chat) act(a prompt.Action) {
	switch a.Kind {
	case prompt.Quit:
		ch.c.quit()
	case prompt.Shell:
		ch.run(a.ShellLine)
	case prompt.Command:
		ch.command(a)
	case prompt.Say:
		ch.say(a.Text)
	default:
		return
	}
	ch.log.follow()
}

// enter sends the line, which frees the prompt for a question that was waiting.
func (ch *chat) enter() {
	ch.c.editKey(prompt.Enter)
	ch.askNext()
}

func (ch *chat) lookUp() {
	if l := ch.prompt.Lookup(); l != nil {
		ch.c.do(func(ctx context.Context) error { l.Run(ctx, ch.c.plane); return nil }, func(error) {
			if err := ch.prompt.Resolve(l); err != nil {
				ch.c.notify(render.Red, "✗ "+status.Convert(err).Message())
			}
			ch.lookUp()
		})
	}
}

// send makes a call after those before it. It may let the next go early by calling release.
func (ch *chat) send(shown string, call func(ctx context.Context, release func()) error, then func(error)) {
	p, ahead, mine := &parcel{shown, time.Now()}, ch.ahead, make(chan struct{})
	ch.sending, ch.ahead = append(ch.sending, p), mine
	ch.c.do(func(ctx context.Context) error {
		release := sync.OnceFunc(func() { close(mine) })
		defer release()
		if ahead != nil {
			<-ahead
		}
		return call(ctx, release)
	}, func(err error) {
		ch.sending = slices.DeleteFunc(ch.sending, func(other *parcel) bool { return other == p })
		then(err)
	})
}

func (ch *chat) say(text string) {
	ch.send(text, func(ctx context.Context, _ func()) error {
		if len(text) > tty.MaxInput {
			return tty.ErrTooLarge
		}
		return call(ch.c.plane.SendMessage, &pb.SendMessageRequest{Agent: ch.name, Text: text})(ctx)
	}, func(err error) {
		if ch.failed(err); err != nil {
			ch.prompt.Restore(text)
		}
	})
}

func (ch *chat) command(a prompt.Action) {
	words := strings.Fields(a.Text)
	if !strings.EqualFold(words[0], "/config") {
		ch.runCommand(&pb.RunCommandRequest{Agent: ch.name, Line: a.Text})
	} else if name := strings.Join(words[1:], " "); !ch.c.openConfig(name) {
		ch.failed(fmt.Errorf("config has no section %.40q; %s", name, show.Hint(name, show.ConfigSections())))
	}
}

// runCommand sends a slash command. It shows no answer, because the plane logs that in the conversation.
func (ch *chat) runCommand(req *pb.RunCommandRequest) {
	var resp *pb.RunCommandResponse
	// Only the name is shown: the rest may be a secret.
	ch.send(strings.Fields(req.GetLine())[0], func(ctx context.Context, release func()) (err error) {
		defer time.AfterFunc(commandTurn, release).Stop()
		if len(req.GetLine()) > longestCommand {
			return errors.New("a command can have 64 KiB")
		}
		resp, err = ch.c.plane.RunCommand(ctx, req)
		return err
	}, func(err error) {
		again := func(confirmed bool) func() {
			return func() {
				ch.runCommand(&pb.RunCommandRequest{Agent: ch.name, Line: req.GetLine(), Confirmed: confirmed})
			}
		}
		_, answered := status.FromError(err)
		switch {
		case !answered || status.Code(err) == codes.Unavailable && ch.c.lost:
			ch.failed(err)
		case resp.GetQuestion() != "":
			yes := false
			f := confirmation(resp.GetQuestion(), func(context.Context) error { yes = true; return nil })
			f.done = func() {
				if yes {
					again(true)()
				}
			}
			ch.questions = append(ch.questions, f)
		case resp.GetNeedSecret() != "":
			f := ch.c.keyForm(resp.GetNeedSecret(), "", again(req.GetConfirmed()))
			f.question = resp.GetOutput()
			ch.questions = append(ch.questions, f)
		}
		ch.askNext()
	})
}

// askNext puts the next question in the prompt, unless something is being typed there.
func (ch *chat) askNext() {
	if len(ch.questions) > 0 && ch.form == nil && ch.prompt.Empty() {
		ch.put(ch.questions[0])
		ch.questions = ch.questions[1:]
	}
}

// asking reports whether a command waits for the operator's answer.
func (ch *chat) asking() bool {
	return len(ch.questions) > 0 || ch.form != nil && ch.form.question != ""
}

func (ch *chat) outboxRows(width int) (rows []render.Row) {
	for _, p := range ch.sending {
		if left := slowLine - time.Since(p.since); left > 0 {
			ch.c.redrawIn(left)
		} else {
			rows = append(rows, render.Label(render.Dim, "⋯ "+p.shown).Cut(width))
		}
	}
	if len(ch.questions) > 0 {
		rows = append(rows, render.Question("A question waits until you press return: "+ch.questions[0].question, width)...)
	}
	return rows
}

// openEditor gives the terminal to the operator's editor, with the text that is being written.
func (c *console) openEditor() {
	pattern, text := "squad-*.md", ""
	if f := c.form(); f != nil {
		pattern, text = "squad-*.json", f.field().editor.Text()
	} else {
		text = c.chat().prompt.Text()
	}
	var err error
	if c.app.Suspend(func() { text, err = tty.Edit(pattern, text) }); err != nil {
		c.notify(render.Red, "✗ "+err.Error())
	} else {
		c.edit(func(l *prompt.Line) { l.Set(strings.TrimSpace(text)) }, func(p *prompt.Prompt) { p.Set(text) })
	}
	c.canvas.forget()
}
