package cli

import (
	"context"
	"errors"
	"io"
	"strings"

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
	id     string
	cancel context.CancelFunc
	done   chan struct{}
}

func ask(s *session, card *pb.Approval) *question {
	ctx, cancel := context.WithCancel(s.ctx)
	q := &question{id: card.GetId(), cancel: cancel, done: make(chan struct{})}
	// A copy, so that nothing is shared with the stream's goroutine.
	d := &decider{s: s, out: *s.err, card: card, arguments: render.Arguments(card.GetCall())}
	go func() {
		defer close(q.done)
		d.run(ctx)
	}()
	return q
}

// withdraw returns once the terminal is free again.
func (q *question) withdraw() {
	q.cancel()
	<-q.done
}

// decider asks until a card is decided.
type decider struct {
	s    *session
	out  output
	card *pb.Approval
	// arguments are as last edited, so that a typo does not lose the whole edit.
	arguments string
}

func (d *decider) run(ctx context.Context) {
	for {
		answer, err := tty.Ask(ctx, d.out.Paint(render.Amber, cardQuestion(d.card)+" "))
		if err != nil {
			if ctx.Err() == nil {
				d.out.print(howToAnswer(d.out.Printer, d.card))
			}
			return
		}
		decided, err := d.act(ctx, answer)
		if decided || ctx.Err() != nil {
			return
		}
		if err != nil && !errors.Is(err, io.EOF) {
			d.out.print(d.out.Failure(d.s.plane.Explain(err)))
		}
		if status.Code(err) == codes.FailedPrecondition || status.Code(err) == codes.NotFound {
			return
		}
	}
}

func (d *decider) act(ctx context.Context, answer string) (decided bool, err error) {
	switch readVerdict(d.card, answer) {
	case approve:
		return d.approve(ctx, "")
	case deny:
		reason, err := tty.Ask(ctx, reasonQuestion+" ")
		if err == nil {
			_, err = d.s.plane.Deny(ctx, &pb.DenyRequest{Id: d.card.GetId(), Reason: reason}, grpc.WaitForReady(true))
		}
		return err == nil, err
	case amend:
		return d.edit(ctx)
	}
	return false, nil
}

func (d *decider) edit(ctx context.Context) (decided bool, err error) {
	edited, err := editArguments(tty.Edit, d.arguments)
	if err != nil || ctx.Err() != nil {
		return false, err
	}
	d.arguments = edited
	// Leaving an editor without saving must not be a yes.
	d.out.print(d.out.Lines(render.Exact(edited, d.out.Width)...))
	if yes, err := tty.Confirm(ctx, editedQuestion); !yes {
		d.out.print(d.out.Card(d.card))
		return false, err
	}
	decided, err = d.approve(ctx, edited)
	if status.Code(err) == codes.InvalidArgument {
		// The next yes would approve the original arguments, so they are shown again.
		d.out.print(d.out.Card(d.card))
	}
	return decided, err
}

func (d *decider) approve(ctx context.Context, arguments string) (decided bool, err error) {
	_, err = d.s.plane.Approve(ctx, &pb.ApproveRequest{Id: d.card.GetId(), Arguments: arguments}, grpc.WaitForReady(true))
	return err == nil, err
}
