package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/tty"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

const (
	reasonQuestion = "Reason, if you want the agent to know:"
	editedQuestion = "Approve with these arguments?"
)

func cardQuestion(card *pb.Approval) string {
	if card.GetEditable() {
		return "Approve? [y]es, [n]o, [e]dit:"
	}
	return "Approve? [y]es, [n]o:"
}

// verdict is an answer to cardQuestion.
type verdict uint8

const (
	undecided verdict = iota
	approve
	deny
	amend
)

func readVerdict(card *pb.Approval, answer string) verdict {
	switch answer = strings.ToLower(answer); {
	case tty.Yes(answer):
		return approve
	case answer == "n" || answer == "no":
		return deny
	case (answer == "e" || answer == "edit") && card.GetEditable():
		return amend
	}
	return undecided
}

func editArguments(edit func(pattern, text string) (string, error), arguments string) (string, error) {
	edited, err := edit("squad-*.json", arguments+"\n")
	if edited = strings.TrimSpace(edited); err == nil && edited == "" {
		err = errors.New("the file was left empty; nothing is approved")
	}
	return edited, err
}

// question is a card that is being asked about at the terminal. The turn's stream is still read meanwhile,
// so a decision made in another client is noticed.
type question struct {
	s *session
	// out is a copy of standard error's, so that nothing is shared with the stream's goroutine.
	out  output
	card *pb.Approval
	// arguments are as last edited, so that a typo does not lose the whole edit.
	arguments string
	cancel    context.CancelFunc
	running   sync.WaitGroup
}

func ask(s *session, card *pb.Approval) *question {
	ctx, cancel := context.WithCancel(s.ctx)
	q := &question{s: s, out: *s.err, card: card, arguments: render.Arguments(card.GetCall()), cancel: cancel}
	q.running.Go(func() { q.run(ctx) })
	return q
}

// withdraw returns once the terminal is free again.
func (q *question) withdraw() {
	q.cancel()
	q.running.Wait()
}

// run asks until the card is decided.
func (q *question) run(ctx context.Context) {
	for {
		answer, err := tty.Ask(ctx, q.out.Paint(render.Amber, cardQuestion(q.card)+" "))
		if err != nil {
			if ctx.Err() == nil {
				q.out.print(howToAnswer(q.out.Printer, q.card))
			}
			return
		}
		decided, err := q.act(ctx, answer)
		if decided || ctx.Err() != nil {
			return
		}
		if err != nil && !errors.Is(err, io.EOF) {
			q.out.print(q.out.Failure(q.s.plane.Explain(err)))
		}
		if status.Code(err) == codes.FailedPrecondition || status.Code(err) == codes.NotFound {
			return
		}
	}
}

func (q *question) act(ctx context.Context, answer string) (decided bool, err error) {
	switch readVerdict(q.card, answer) {
	case approve:
		return q.approve(ctx, "")
	case deny:
		reason, err := tty.Ask(ctx, reasonQuestion+" ")
		if err == nil {
			_, err = q.s.plane.Deny(ctx, &pb.DenyRequest{Id: q.card.GetId(), Reason: reason}, grpc.WaitForReady(true))
		}
		return err == nil, err
	case amend:
		return q.edit(ctx)
	}
	return false, nil
}

func (q *question) edit(ctx context.Context) (decided bool, err error) {
	edited, err := editArguments(tty.Edit, q.arguments)
	if err != nil || ctx.Err() != nil {
		return false, err
	}
	q.arguments = edited
	// Leaving an editor without saving must not be a yes.
	q.out.print(q.out.Lines(render.Exact(edited, q.out.Width)...))
	if yes, err := tty.Confirm(ctx, editedQuestion); !yes {
		q.out.print(q.out.Card(q.card))
		return false, err
	}
	decided, err = q.approve(ctx, edited)
	if status.Code(err) == codes.InvalidArgument {
		// The next yes would approve the original arguments, so they are shown again.
		q.out.print(q.out.Card(q.card))
	}
	return decided, err
}

func (q *question) approve(ctx context.Context, arguments string) (decided bool, err error) {
	_, err = q.s.plane.Approve(ctx, &pb.ApproveRequest{Id: q.card.GetId(), Arguments: arguments}, grpc.WaitForReady(true))
	return err == nil, err
}
