package cli

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/tty"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// chatQuestion replaces the prompt until it is answered. It has its own input line and needs Return, so
// that keys meant for a message cannot answer it.
type chatQuestion struct {
	text string
	line prompt.Line
	// card is the id of the card that it is about, if any.
	card   string
	answer func(text string)
}

func (c *chatScreen) answerKey(key tty.Key) {
	q := c.asking
	switch r, typed := character(key); {
	case typed && q.card != "" && q.line.Empty() && (r == '/' || r == '!'):
		c.asking = nil
		c.prompt.Type(r)
	case typed || key.Pasted:
		q.line.Insert(key.Text)
	case meaning(key.Text) == prompt.Enter:
		c.asking = nil
		q.answer(strings.TrimSpace(q.line.Text()))
	case key.Text == ctrlC && q.card != "" && !c.turn.began.IsZero():
		c.asking = nil
		c.stop()
	case key.Text == ctrlC || meaning(key.Text) == prompt.Escape:
		if c.asking = nil; q.card == "" {
			c.fail(errNothingDone)
		}
	default:
		q.line.Press(meaning(key.Text))
	}
}

var errNothingDone = errors.New("nothing was done")

func (c *chatScreen) command(req *pb.RunCommandRequest) {
	c.confirmed = req.GetConfirmed()
	c.send(func() func() {
		r, err := c.plane.RunCommand(c.ctx, req)
		return func() {
			c.fail(err)
			c.screen.Add(render.Command(&pb.CommandRun{Output: r.GetOutput()}, c.screen.Width)...)
			if r.GetQuestion() != "" {
				c.confirm(req, r.GetQuestion())
			} else if r.GetNeedSecret() != "" {
				c.askSecret(req, r.GetNeedSecret())
			}
		}
	})
}

func (c *chatScreen) confirm(req *pb.RunCommandRequest, question string) {
	c.asking = &chatQuestion{text: question + " [y/N]", answer: func(answer string) {
		c.note(question + " " + answer)
		if req.Confirmed = tty.Yes(answer); req.Confirmed {
			c.command(req)
		} else {
			c.fail(errNothingDone)
		}
	}}
}

func (c *chatScreen) askSecret(req *pb.RunCommandRequest, name string) {
	c.asking = &chatQuestion{text: "Value of " + name + " (not shown):", line: prompt.Line{Masked: true}, answer: func(value string) {
		if value == "" {
			c.fail(errNothingDone)
			return
		}
		c.send(func() func() {
			_, err := c.plane.SetSecret(c.ctx, &pb.SetSecretRequest{Name: name, Value: []byte(value)})
			return func() {
				if c.fail(err); err == nil {
					c.command(req)
				}
			}
		})
	}}
}

// card updates the question for a card that was just shown, whether pending or decided.
func (c *chatScreen) card(card *pb.Approval) {
	c.forget(card.GetId())
	if card.GetState() == pb.ApprovalState_APPROVAL_STATE_PENDING {
		c.cards = append(c.cards, card)
		c.offer(card)
	}
}

func (c *chatScreen) forget(id string) {
	c.cards = slices.DeleteFunc(c.cards, func(a *pb.Approval) bool { return a.GetId() == id })
	if c.asking != nil && c.asking.card == id {
		c.asking = nil
	}
}

func (c *chatScreen) pending(card *pb.Approval) bool {
	return slices.ContainsFunc(c.cards, func(a *pb.Approval) bool { return a.GetId() == card.GetId() })
}

// offer asks about a card that the turn waits for, unless the operator is in the middle of something.
func (c *chatScreen) offer(card *pb.Approval) {
	if card.GetBlocking() && c.asking == nil && c.prompt.Empty() && !c.prompt.InShell() {
		c.askCard(card, "")
	}
}

// askAgain shows the card before it asks, because a yes approves the arguments that were shown last.
func (c *chatScreen) askAgain(card *pb.Approval, draft string) {
	if c.pending(card) {
		c.screen.Add(render.Card(card, c.screen.Width)...)
		c.askCard(card, draft)
	}
}

// askCard is given the arguments as last edited, so that a typo does not lose the whole edit.
func (c *chatScreen) askCard(card *pb.Approval, draft string) {
	c.asking = &chatQuestion{text: cardQuestion(card), card: card.GetId(), answer: func(answer string) {
		switch readVerdict(card, answer) {
		case approve:
			c.approve(card, "")
		case deny:
			c.asking = &chatQuestion{text: reasonQuestion, card: card.GetId(), answer: func(reason string) {
				c.decide(card, "", func() error {
					_, err := c.plane.Deny(c.ctx, &pb.DenyRequest{Id: card.GetId(), Reason: reason})
					return err
				})
			}}
		case amend:
			c.amend(card, draft)
		default:
			if answer == "" {
				c.askCard(card, draft)
			} else {
				c.prompt.Paste(answer)
				c.note("that is no answer to the card, so it is in the prompt, unsent")
			}
		}
	}}
}

func (c *chatScreen) amend(card *pb.Approval, draft string) {
	edited, err := editArguments(c.screen.Edit, cmp.Or(draft, render.Arguments(card.GetCall())))
	if err != nil {
		c.fail(err)
		c.askAgain(card, draft)
		return
	}
	c.screen.Add(render.Exact(edited, c.screen.Width)...)
	c.asking = &chatQuestion{text: editedQuestion + " [y/N]", card: card.GetId(), answer: func(answer string) {
		if tty.Yes(answer) {
			c.approve(card, edited)
		} else {
			c.askAgain(card, edited)
		}
	}}
}

func (c *chatScreen) approve(card *pb.Approval, arguments string) {
	c.decide(card, arguments, func() error {
		_, err := c.plane.Approve(c.ctx, &pb.ApproveRequest{Id: card.GetId(), Arguments: arguments})
		return err
	})
}

func (c *chatScreen) decide(card *pb.Approval, draft string, call func() error) {
	c.send(func() func() {
		err := call()
		return func() {
			c.fail(err)
			if code := status.Code(err); code == codes.OK || code == codes.FailedPrecondition || code == codes.NotFound {
				c.forget(card.GetId())
			} else {
				c.askAgain(card, draft)
			}
		}
	})
}
