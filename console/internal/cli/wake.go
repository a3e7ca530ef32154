package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/tty"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// interrupted is the exit status that shells give to ^C.
const interrupted = 130

const quoteHint = "To send all the words as the message, put them in one pair of quotes"

func wakeCommand() *command {
	return &command{
		name: "wake", args: "[NAME] TEXT|-", summary: "Send a message and wait for the answer", least: 1, most: unlimited,
		detail: `The answer alone goes to standard output, and the moves to standard error.
With - the text is read from standard input. Leaving does not stop the turn.`,
		flags: []cli.Flag{
			toggle("detach", "return once the message is stored"),
			option("timeout", "stop waiting after this `DURATION`, such as 90s or 10m"),
		},
		run: runWake, complete: first(agentNames),
	}
}

func runWake(s *session) error {
	timeout, err := wakeTimeout(s)
	if err != nil {
		return err
	}
	agent, words, err := address(s)
	if err != nil {
		return err
	}
	text := strings.Join(words, " ")
	if text == "-" {
		if text, err = tty.ReadText(os.Stdin); err != nil {
			return err
		}
	}
	if s.flag.Bool("detach") {
		err = detach(s, agent, text)
	} else {
		err = await(s, &pb.WakeRequest{Agent: agent, Text: text}, timeout)
	}
	if status.Code(err) == codes.NotFound && len(s.args) == 2 && s.arg(1) != "-" {
		return fmt.Errorf("%s (%s)", s.plane.Explain(err), quoteHint)
	}
	return err
}

func wakeTimeout(s *session) (time.Duration, error) {
	if !s.flag.IsSet("timeout") {
		return 0, nil
	}
	text := s.flag.String("timeout")
	unit := ""
	if strings.Trim(text, "0123456789.") == "" {
		// A bare number is seconds, as for timeout(1).
		unit = "s"
	}
	timeout, err := time.ParseDuration(text + unit)
	if err != nil || timeout <= 0 {
		return 0, s.command.misuse("--timeout %q is not a length of time; write it like 90s or 10m", text)
	}
	return timeout, nil
}

// address splits the arguments into an agent's name and the words of the text. The usual forms, a quoted
// text with or without a name, need no call to the plane.
func address(s *session) (agent string, words []string, err error) {
	head := s.arg(0)
	switch {
	case len(s.args) == 2:
		return head, s.args[1:], nil
	case head == "" || head == "-" || hasSpace(head):
		return "", s.args, nil
	case len(s.args) == 1:
		if _, err := s.plane.GetAgent(s.ctx, &pb.GetAgentRequest{Agent: head}); err == nil {
			return "", nil, s.command.misuse("what should %s do? Add the text: squad wake %[1]s \"TEXT\"", head)
		}
		// The word is the text. If the plane is down, sending it will say so.
		return "", s.args, nil
	}
	agents, err := s.plane.Agents(s.ctx)
	if err != nil {
		return "", nil, err
	}
	names := each(agents, (*pb.Agent).GetName)
	if slices.Contains(names, strings.ToLower(head)) {
		return strings.ToLower(head), s.args[1:], nil
	}
	if near := show.Nearest(head, names); near != "" {
		return "", nil, fmt.Errorf("there is no agent %q; did you mean %q? (%s)", head, near, quoteHint)
	}
	return "", s.args, nil
}

func detach(s *session, agent, text string) error {
	r, err := s.plane.SendMessage(s.ctx, &pb.SendMessageRequest{Agent: agent, Text: text})
	switch {
	case err != nil:
		return err
	case s.json:
		s.out.message(r)
	default:
		s.err.print(s.err.Note(fmt.Sprintf("sent to %s; follow it with squad logs %[1]s", r.GetReceipt().GetAgent())))
	}
	return nil
}

func await(s *session, req *pb.WakeRequest, timeout time.Duration) error {
	signalled, stop := signal.NotifyContext(s.ctx, os.Interrupt)
	defer stop()
	// A gRPC deadline would be passed on to the plane, which would report it in its own words.
	ctx, cancel := context.WithCancel(signalled)
	defer cancel()
	if timeout > 0 {
		defer time.AfterFunc(timeout, cancel).Stop()
	}
	view := &turnView{s: s, out: s.err}
	end, err := view.take(ctx, req)
	switch {
	case err == nil && end.GetOutcome() != pb.TurnOutcome_TURN_OUTCOME_ANSWERED:
		return errors.New(render.Unanswered(end))
	case err == nil:
		if !s.json {
			s.out.document(end.GetAnswer())
		}
		return nil
	case signalled.Err() != nil:
		return &exit{status: interrupted, text: "interrupted; " + view.goesOn()}
	case ctx.Err() != nil:
		return fmt.Errorf("timed out after %s; %s", timeout, view.goesOn())
	}
	return err
}
