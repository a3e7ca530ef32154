package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/squadplane/squad/console/serve"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func serveCommand() *command {
	return &command{
		name: "serve", args: "[NAME] [PORT…]", summary: "Open ports of a sandbox on this machine, until ^C", most: unlimited, run: runServe, complete: first(agentNames),
		detail: "It opens the ports on /serve's list, and PORT for as long as it runs. With no argument, it opens every agent's.",
	}
}

func runServe(s *session) error {
	name, words := "", s.args
	// Every agent's name starts with a letter.
	if strings.IndexFunc(strings.TrimSpace(s.arg(0)), unicode.IsLetter) == 0 {
		name, words = words[0], words[1:]
	}
	var ports []uint32
	for _, word := range words {
		port, err := show.ParsePort(word)
		if err != nil {
			return s.command.misuse("%v", err)
		}
		ports = append(ports, port)
	}
	ctx, stop := signal.NotifyContext(s.ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	for _, port := range ports {
		added, undo, err := borrowPort(s, &pb.SandboxPort{Agent: name, Port: port})
		if err != nil {
			return err
		}
		defer undo()
		name = added.GetWanted().GetTarget().GetAgent()
		if !added.GetListening() {
			s.err.print(s.err.Note(fmt.Sprintf("nothing listens on port %d inside yet", port)))
		}
	}
	if len(ports) == 0 {
		s.err.print(s.err.Note("opening the ports that /serve lists, now or later; ^C closes them"))
	}
	return serve.Run(ctx, s.plane, name, func(n serve.Notice) { s.report(n.Port, "%s", n.Text) })
}

// borrowPort puts a port on the list. undo takes it off again, unless it was there before.
func borrowPort(s *session, target *pb.SandboxPort) (_ *pb.ServedPort, undo func(), _ error) {
	before, err := s.plane.ListPorts(s.ctx, &pb.ListPortsRequest{Agent: target.GetAgent()})
	if err != nil {
		return nil, nil, err
	}
	listed := slices.ContainsFunc(before.GetPorts(), func(p *pb.ServedPort) bool { return p.GetWanted().GetTarget().GetPort() == target.GetPort() })
	resp, err := s.plane.ServePort(s.ctx, &pb.ServePortRequest{Target: target})
	return resp.GetPort(), func() {
		if !listed {
			ctx, cancel := context.WithTimeout(s.ctx, 5*time.Second)
			defer cancel()
			// It fails if the port was stopped meanwhile, or with no plane left to tell.
			_, _ = s.plane.StopPort(ctx, &pb.StopPortRequest{Target: resp.GetPort().GetWanted().GetTarget()})
		}
	}, err
}
