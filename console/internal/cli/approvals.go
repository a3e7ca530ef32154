package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func approvalsCommand() *command {
	return &command{
		name: "approvals", args: "[NAME]", summary: "List the cards that wait for your decision", most: 1, complete: first(agentNames),
		run: func(s *session) error {
			cards, err := s.plane.Approvals(s.ctx, s.arg(0))
			switch {
			case err != nil:
				return err
			case s.json:
				messages(s.out, cards)
			case len(cards) == 0:
				s.err.print("No cards are waiting.\n")
			default:
				for _, card := range cards {
					s.out.print(s.out.Card(card) + howToAnswer(s.out.Printer, card))
				}
			}
			return nil
		},
	}
}

func howToAnswer(style render.Printer, card *pb.Approval) string {
	text := fmt.Sprintf("answer with: squad approve %s, or: squad deny %[1]s [REASON]", card.GetId())
	if card.GetAnswerable() {
		text = strings.Replace(text, ",", " [ANSWER],", 1)
	}
	if card.GetExpires() != nil {
		text += "; denied if unanswered by " + card.GetExpires().AsTime().Local().Format("Mon 15:04")
	}
	return style.Note(text)
}

func approveCommand() *command {
	return &command{
		name: "approve", args: "ID [ANSWER]", summary: "Say yes to a card, or answer a worker's question", least: 1, most: unlimited, complete: first(cardIDs),
		flags: []cli.Flag{option("args", "run the call with this `JSON` object as its arguments instead")},
		run: func(s *session) error {
			arguments := s.flag.String("args")
			if s.flag.IsSet("args") && strings.TrimSpace(arguments) == "" {
				return s.command.misuse("--args is empty; give a JSON object, or leave it out to approve the call as it is")
			}
			r, err := s.plane.Approve(s.ctx, &pb.ApproveRequest{Id: s.arg(0), Arguments: arguments, Answer: strings.Join(s.args[1:], " ")})
			return s.conclude(err, r.GetApproval(), "Approved card %s for %s.", r.GetApproval().GetId(), r.GetApproval().GetAgent())
		},
	}
}

func denyCommand() *command {
	return &command{
		name: "deny", args: "ID [REASON]", summary: "Say no to a card; the agent is told the reason", least: 1, most: unlimited, complete: first(cardIDs),
		run: func(s *session) error {
			r, err := s.plane.Deny(s.ctx, &pb.DenyRequest{Id: s.arg(0), Reason: strings.Join(s.args[1:], " ")})
			return s.conclude(err, r.GetApproval(), "Denied card %s for %s.", r.GetApproval().GetId(), r.GetApproval().GetAgent())
		},
	}
}

func cardIDs(s *session) []string {
	cards, _ := s.plane.Approvals(s.ctx, "")
	return each(cards, (*pb.Approval).GetId)
}
