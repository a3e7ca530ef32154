package cli

import (
	"fmt"
	"strings"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/console/internal/install/release"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func doctorCommand() *command {
	return &command{
		name: "doctor", summary: "Try everything that the plane depends on, and say how to fix what fails", run: runDoctor,
		detail: `It spends no money and sends no message. It pulls or builds an image that Docker lacks.
The exit status is 1 if anything failed.`,
	}
}

func runDoctor(s *session) error {
	failures := 0
	tell := func(finding *pb.ExamineResponse) {
		if finding.GetFailed() {
			failures++
		}
		printFinding(s, finding)
	}
	if status, err := s.plane.GetStatus(s.ctx, &pb.GetStatusRequest{}); err != nil {
		tell(&pb.ExamineResponse{Check: "socket", Failed: true, Text: s.plane.Explain(err)})
	} else {
		found := fmt.Sprintf("squadd %s answers in %s", status.GetVersion(), status.GetStateDir())
		if skew := release.Skew(show.Version(), status.GetVersion()); skew != "" {
			found += "; " + skew
		}
		tell(&pb.ExamineResponse{Check: "socket", Text: found})
		if err := client.Stream(s.ctx, s.plane.Examine, &pb.ExamineRequest{}, tell); err != nil {
			return err
		}
	}
	if failures > 0 {
		return &exit{status: 1, text: fmt.Sprintf("%d to fix", failures)}
	}
	return nil
}

func printFinding(s *session, finding *pb.ExamineResponse) {
	switch {
	case finding.GetProgress():
		s.err.print(s.err.Note(finding.GetText()))
	case s.json:
		s.out.message(finding)
	default:
		mark := s.out.Paint(render.Green, "✓")
		if finding.GetFailed() {
			mark = s.out.Paint(render.Red, "✗")
		}
		const column = 10
		check := sanitize.Line(finding.GetCheck())
		s.out.print(mark + " " + check + strings.Repeat(" ", max(1, column-len(check))) + sanitize.Line(finding.GetText()) + "\n")
	}
}
