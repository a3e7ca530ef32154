package checkpoint

import (
	"context"
	"fmt"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/command"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// commands returns /diff and /undo.
func (k *Keeper) commands() []command.Command {
	return []command.Command{{
		Name: "diff", Summary: "what the last turn that changed files did to them",
		Run: func(ctx context.Context, c command.Call) (string, error) {
			resp, err := k.DiffTurn(ctx, &squadv1.DiffTurnRequest{Agent: c.Agent})
			return strings.TrimSuffix(report("Changed by", resp.GetTurn())+"\n\n"+resp.GetDiff(), "\n"), err
		},
	}, {
		Name: "undo", Usage: "[force]", Summary: "take back the last turn that changed files; again for the one before",
		Run: k.runUndo,
		Complete: func(c command.Call) []*squadv1.Completion {
			if len(c.Args) > 0 {
				return nil
			}
			return []*squadv1.Completion{{Word: "force", Note: "discard later edits to those files"}}
		},
	}}
}

func (k *Keeper) runUndo(ctx context.Context, c command.Call) (string, error) {
	force := strings.TrimPrefix(c.Arg(0), "--") == "force"
	if len(c.Args) > 1 || len(c.Args) == 1 && !force {
		return "", command.ErrUsage
	}
	resp, err := k.UndoTurn(ctx, &squadv1.UndoTurnRequest{Agent: c.Agent, Force: force})
	if len(resp.GetTurn().GetChanges()) == 0 {
		return "Passed over a turn that has no checkpoint. No file was touched.", err
	}
	out := report("Undid", resp.GetTurn())
	if len(resp.GetDiscarded()) > 0 {
		out += "\nLater edits discarded:\n" + indented(resp.GetDiscarded(), 0)
	}
	return out, err
}

func report(lead string, t *squadv1.TurnChanges) string {
	out := lead + " the turn of " + t.GetEnded().AsTime().Local().Format("Jan 2 15:04")
	if t.GetMessage() != "" {
		out += " (" + t.GetMessage() + ")"
	}
	out += ":\n" + listing(t)
	if len(t.GetOutsideEffects()) > 0 {
		out += "\nOutside the sandbox, which can't be taken back:\n" + indented(t.GetOutsideEffects(), 0)
	}
	return out
}

func listing(t *squadv1.TurnChanges) string {
	var lines []string
	for _, c := range t.GetChanges() {
		line := fmt.Sprintf("%-8s  %s", strings.ToLower(strings.TrimPrefix(c.GetKind().String(), "CHANGE_KIND_")), c.GetPath())
		if c.GetProblem() != "" {
			line += "  (can't be taken back: " + c.GetProblem() + ")"
		}
		lines = append(lines, line)
	}
	return indented(lines, int(t.GetMore()))
}
