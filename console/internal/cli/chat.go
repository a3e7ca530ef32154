package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/tty"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func chatCommand() *command {
	return &command{
		name: "chat", args: "[NAME]", summary: "Talk to an agent, turn after turn", most: 1, run: runChat, complete: first(agentNames),
		detail: `/ opens the commands, ! the sandbox's shell, and esc stops the turn. /quit or ^D leaves.
From a pipe, each line is one turn or one command.`,
	}
}

// chat is a conversation line by line, for when there is no terminal to draw on.
type chat struct {
	*session
	agent  string
	lines  *bufio.Scanner
	failed bool
}

func runChat(s *session) error {
	r, err := s.plane.GetAgent(s.ctx, &pb.GetAgentRequest{Agent: s.arg(0)})
	if err != nil {
		return err
	}
	if !s.json && s.out.terminal && canAsk() && os.Getenv("TERM") != "dumb" {
		return runChatScreen(s, r.GetAgent())
	}
	c := &chat{session: s, agent: r.GetAgent().GetName(), lines: bufio.NewScanner(tty.Decode(os.Stdin))}
	c.lines.Buffer(nil, tty.MaxInput)
	for {
		line, err := c.read()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err != nil || strings.EqualFold(line, "/quit") {
			break
		}
		if err := c.say(line); err != nil {
			if _, leaving := errors.AsType[*exit](err); leaving {
				return err
			}
			c.failed = true
			s.err.print(s.err.Failure(s.plane.Explain(err)))
		}
	}
	if c.failed && !canAsk() {
		return &exit{status: 1}
	}
	return nil
}

func (c *chat) read() (string, error) {
	if canAsk() {
		c.err.print("> ")
	}
	if c.lines.Scan() {
		return strings.TrimSpace(c.lines.Text()), nil
	}
	if errors.Is(c.lines.Err(), bufio.ErrTooLong) {
		return "", tty.ErrTooLarge
	}
	return "", cmp.Or(c.lines.Err(), io.EOF)
}

func (c *chat) say(line string) error {
	if line == "" {
		return nil
	}
	isCommand := strings.HasPrefix(line, "/")
	if !c.json && (!canAsk() || !c.out.terminal) {
		typed := prompt.Action{Text: line, Secret: isCommand && c.hasSecret(line)}
		c.out.print(c.out.Lines(render.Typed(typed.Shown(), c.out.Width)...))
	}
	if isCommand {
		return runCommand(c.session, &pb.RunCommandRequest{Agent: c.agent, Line: line})
	}
	return c.turn(line)
}

// hasSecret reports whether a command's line must be kept out of the output.
func (c *chat) hasSecret(line string) bool {
	table, err := c.plane.ListCommands(c.ctx, &pb.ListCommandsRequest{})
	return err != nil || prompt.HasSecret(table.GetCommands(), line)
}

// turn runs one turn. The first ^C asks the plane to stop it, and a second exits without waiting.
func (c *chat) turn(text string) error {
	ctx, leave := context.WithCancel(c.ctx)
	defer leave()
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	stopping := make(chan struct{})
	go func() {
		select {
		case <-ctx.Done():
			return
		case <-interrupts:
			close(stopping)
		}
		// The stream shows the outcome.
		go func() { _, _ = c.plane.StopTurn(ctx, &pb.StopTurnRequest{Agent: c.agent}) }()
		select {
		case <-ctx.Done():
		case <-interrupts:
			leave()
		}
	}()

	view := &turnView{s: c.session, out: c.out, whole: true}
	end, err := view.take(ctx, &pb.WakeRequest{Agent: c.agent, Text: text})
	if err != nil && ctx.Err() != nil {
		return &exit{status: interrupted, text: "interrupted; " + view.goesOn()}
	}
	select {
	case <-stopping:
		if !canAsk() {
			return &exit{status: interrupted}
		}
	default:
	}
	c.failed = c.failed || end.GetOutcome() != pb.TurnOutcome_TURN_OUTCOME_ANSWERED
	return err
}
