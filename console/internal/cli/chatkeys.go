package cli

import (
	"context"
	"errors"
	"io"
	"unicode"
	"unicode/utf8"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/tty"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// Keys that the chat handles itself, and not the prompt.
const (
	ctrlC, ctrlD, ctrlG, ctrlL, ctrlO = "\x03", "\x04", "\x07", "\x0c", "\x0f"
)

// meaning returns what a terminal's key means to the prompt, or 0.
func meaning(key string) prompt.Key {
	return map[string]prompt.Key{
		"\r": prompt.Enter, "\n": prompt.Newline, "\x1b\r": prompt.Newline, "\t": prompt.Tab, "\x1b": prompt.Escape,
		"\x7f": prompt.Backspace, "\b": prompt.Backspace, "\x1b[3~": prompt.Delete, ctrlD: prompt.Delete,
		"\x02": prompt.Left, "\x1b[D": prompt.Left, "\x1bOD": prompt.Left,
		"\x06": prompt.Right, "\x1b[C": prompt.Right, "\x1bOC": prompt.Right,
		"\x01": prompt.Home, "\x1b[H": prompt.Home, "\x1bOH": prompt.Home, "\x1b[1~": prompt.Home,
		"\x05": prompt.End, "\x1b[F": prompt.End, "\x1bOF": prompt.End, "\x1b[4~": prompt.End,
		"\x1bb": prompt.WordLeft, "\x1b[1;5D": prompt.WordLeft, "\x1b[1;3D": prompt.WordLeft,
		"\x1bf": prompt.WordRight, "\x1b[1;5C": prompt.WordRight, "\x1b[1;3C": prompt.WordRight,
		"\x17": prompt.DeleteWord, "\x1b\x7f": prompt.DeleteWord, "\x15": prompt.DeleteToStart, "\x0b": prompt.DeleteToEnd,
		"\x10": prompt.Up, "\x1b[A": prompt.Up, "\x1bOA": prompt.Up,
		"\x0e": prompt.Down, "\x1b[B": prompt.Down, "\x1bOB": prompt.Down,
	}[key]
}

// character returns what a key types, if it types anything.
func character(key tty.Key) (rune, bool) {
	r, _ := utf8.DecodeRuneInString(key.Text)
	return r, !key.Pasted && key.Text != "" && !unicode.IsControl(r)
}

func (c *chatScreen) key(key tty.Key) {
	switch r, typed := character(key); {
	case errors.Is(key.Err, io.EOF):
		c.leave(nil)
	case key.Err != nil && !key.Pasted:
		c.leave(key.Err)
	case key.Err != nil:
		c.fail(key.Err)
	case c.asking != nil:
		c.answerKey(key)
	case c.running.defers(key, c.prompt):
	case typed:
		c.prompt.Type(r)
	case key.Pasted:
		c.prompt.Paste(key.Text)
	default:
		c.control(key.Text)
	}
}

func (c *chatScreen) control(key string) {
	switch {
	case key == ctrlC:
		c.interrupt()
	case key == ctrlD && c.prompt.Empty():
		c.leave(nil)
	case key == ctrlL:
		c.screen.Wipe()
	case key == ctrlO && c.folded != nil:
		c.screen.Add(render.All(render.Entry(c.folded, render.View{Width: c.screen.Width, Unfold: true}))...)
		c.folded = nil
	case key == ctrlG:
		text, err := c.screen.Edit("squad-*.md", c.prompt.Text())
		if c.fail(err); err == nil {
			c.prompt.Set(text)
		}
	default:
		c.press(meaning(key))
	}
}

// interrupt handles ^C. It ends the first of these that there is: a shell command, the turn, the typed line, the chat.
func (c *chatScreen) interrupt() {
	switch {
	case c.running != nil:
		c.running.kill()
	case !c.turn.began.IsZero() && !c.turn.stopping:
		c.stop()
	case !c.prompt.Empty():
		c.prompt.Set("")
	default:
		c.done = true
	}
}

func (c *chatScreen) press(key prompt.Key) {
	switch action := c.prompt.Press(key); action.Kind {
	case prompt.Say:
		c.say(action.Text)
	case prompt.Command:
		c.screen.Add(nil)
		c.screen.Add(render.Typed(action.Shown(), c.screen.Width)...)
		c.command(&pb.RunCommandRequest{Agent: c.agent, Line: action.Text})
	case prompt.Shell:
		c.shell(action.ShellLine)
	case prompt.Quit:
		c.leave(nil)
	case prompt.Unhandled:
		c.unhandled(key)
	}
}

func (c *chatScreen) unhandled(key prompt.Key) {
	switch {
	case key == prompt.Up:
		c.prompt.Press(prompt.Older)
	case key == prompt.Down:
		c.prompt.Press(prompt.Newer)
	case key == prompt.Escape && c.running != nil:
		c.running.kill()
	case key == prompt.Escape && !c.turn.began.IsZero():
		c.stop()
	case key == prompt.Tab && len(c.cards) > 0:
		c.askAgain(c.cards[len(c.cards)-1], "")
	}
}

func (c *chatScreen) say(text string) {
	c.send(func() func() {
		_, err := c.plane.SendMessage(c.ctx, &pb.SendMessageRequest{Agent: c.agent, Text: text})
		return func() {
			if c.fail(err); err != nil {
				c.prompt.Restore(text)
			}
		}
	})
}

// runningLine is the shell command that is running.
type runningLine struct {
	cancel context.CancelFunc
	output *render.Stream
	// ahead are the keys typed from the first Return on. They wait, because the next line starts in the
	// folder where this one ends.
	ahead []tty.Key
}

func (r *runningLine) stream() *render.Stream {
	if r == nil {
		return nil
	}
	return r.output
}

func (r *runningLine) kill() {
	r.cancel()
	r.ahead = nil
}

func (r *runningLine) defers(key tty.Key, p *prompt.Prompt) bool {
	if r == nil || !key.Pasted && (key.Text == ctrlC || meaning(key.Text) == prompt.Escape) {
		return false
	}
	if len(r.ahead) > 0 || !key.Pasted && meaning(key.Text) == prompt.Enter && p.InShell() {
		r.ahead = append(r.ahead, key)
	}
	return len(r.ahead) > 0
}

func (c *chatScreen) shell(line *prompt.ShellLine) {
	ctx, cancel := context.WithCancel(c.ctx)
	running := &runningLine{cancel: cancel, output: render.NewOutput(render.None, c.screen.Width)}
	c.running = running
	c.screen.Add(line.Echo(c.screen.Width)...)
	go func() {
		defer cancel()
		err := line.Run(ctx, c.plane, func(text string) {
			c.post(func() {
				running.output.Add(text)
				c.screen.Add(running.output.Take()...)
			})
		})
		c.post(func() {
			running.output.End()
			c.screen.Add(append(running.output.Take(), line.Outcome(c.screen.Width)...)...)
			c.fail(err)
			c.prompt.Finish(line)
			c.running = nil
			for _, key := range running.ahead {
				c.key(key)
			}
		})
	}()
}
