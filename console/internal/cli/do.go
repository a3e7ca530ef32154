package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/console/internal/tty"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func doCommand() *command {
	return &command{
		name: "do", args: "[NAME] /COMMAND ARGS…", summary: "Run a slash command, such as /limit or /help", least: 1, most: unlimited,
		detail: "The plane answers it without waking the model. squad do /help lists the commands.",
		flags:  []cli.Flag{toggle("yes", "say yes to the command's question")},
		run: func(s *session) error {
			agent, line := splitCommand(s.args)
			if !strings.HasPrefix(line, "/") {
				return s.command.misuse("a command starts with a slash, as in squad do /help")
			}
			return runCommand(s, &pb.RunCommandRequest{Agent: agent, Line: line, Confirmed: s.flag.Bool("yes")})
		},
		complete: completeDo,
	}
}

func splitCommand(args []string) (agent, line string) {
	if len(args) > 0 && !strings.HasPrefix(args[0], "/") {
		agent, args = args[0], args[1:]
	}
	return agent, strings.Join(args, " ")
}

// runCommand runs a slash command, after asking for any confirmation or secrets that it needs.
func runCommand(s *session, req *pb.RunCommandRequest) error {
	r, err := s.plane.RunCommand(s.ctx, req)
	for err == nil && (r.GetQuestion() != "" || r.GetNeedSecret() != "") {
		// The answer is for the agent that the question named.
		req.Agent = r.GetAgent()
		if r.GetQuestion() != "" {
			req.Confirmed, err = true, askYes(s, r.GetQuestion())
		} else {
			err = askSecret(s, r.GetNeedSecret(), r.GetOutput())
		}
		if err == nil {
			r, err = s.plane.RunCommand(s.ctx, req)
		}
	}
	return s.answer(err, r, r.GetOutput())
}

func askYes(s *session, question string) error {
	if !canAsk() {
		return fmt.Errorf("%s There is no terminal to ask at; say yes with squad do --yes", question)
	}
	yes, err := tty.Confirm(s.ctx, sanitize.Line(question))
	if err == nil && !yes {
		return errNothingDone
	}
	return err
}

func askSecret(s *session, name, why string) error {
	if !canAsk() {
		return fmt.Errorf("%s There is no terminal to ask at; store it with squad key set %s, and run this again", why, name)
	}
	s.err.print(sanitize.Line(why) + "\n")
	value, err := tty.Secret(s.ctx, "Value of "+sanitize.Line(name)+" (not shown): ")
	if errors.Is(err, io.EOF) || err == nil && strings.TrimSpace(value) == "" {
		return errNothingDone
	}
	if err == nil {
		_, err = s.plane.SetSecret(s.ctx, &pb.SetSecretRequest{Name: name, Value: []byte(value)})
	}
	return err
}

func completeDo(s *session) (words []string) {
	if len(s.args) == 0 {
		words = agentNames(s)
	}
	agent, line := splitCommand(s.args)
	if line == "" {
		table, _ := s.plane.ListCommands(s.ctx, &pb.ListCommandsRequest{})
		return append(words, each(table.GetCommands(), func(c *pb.Command) string { return "/" + c.GetName() })...)
	}
	r, _ := s.plane.CompleteCommand(s.ctx, &pb.CompleteCommandRequest{Agent: agent, Line: line + " "})
	return each(r.GetCompletions(), (*pb.Completion).GetWord)
}
