package turn

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/plane/internal/model/prompt"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// maxOverflows is how often one request may be condensed for because the provider refused it.
	maxOverflows = 3
	// summaryTokens caps a summary, for a model with a large context.
	summaryTokens = 4096
	// maxRequest is under what providers take in bytes, which images reach before the context fills.
	maxRequest = 16 << 20
)

//go:embed condense.md
var condensePrompt string

// crowded says whether a prompt leaves too little of the context for a reply and its result.
func (t *turn) crowded(prompt prompt.Prompt) bool {
	context := t.model.Context
	return prompt.Estimate > context-max(context/5, min(t.model.MaxOutput, context/3)) || prompt.Thread.Bytes() > maxRequest
}

// condense replaces the middle of the conversation with a summary, and reports whether that made
// room. It pays for nothing that could not.
func (t *turn) condense(ctx context.Context) (gained bool, _ error) {
	if err := t.commit(); err != nil {
		return false, err
	}
	plan, err := t.DB.Read(func(tx *store.Tx) (*prompt.Plan, error) {
		head, err := conversation.Head(tx, t.Agent)
		if err != nil {
			return nil, err
		}
		return prompt.PlanSummary(tx, head, conversation.ViewOf(t.Turn), t.model.Context)
	})
	if err != nil || plan == nil || plan.Tokens < leastOutput {
		return false, err
	}
	before := t.window.Prompt().Thread.Size()
	t.Log.Stream(t.Agent, squadv1.DeltaKind_DELTA_KIND_PROGRESS, "condensing the conversation\n")
	notes, err := t.summarise(ctx, plan.Earlier, plan.Middle)
	if err != nil {
		return false, err
	}
	plan.Summary.Text = notes
	t.window = nil
	t.log(&squadv1.Entry{Body: &squadv1.Entry_Summary{Summary: plan.Summary}})
	t.say("condensed", fmt.Sprintf("about %s tokens from the middle of the conversation", show.Count(plan.Tokens)), false)
	if err := errors.Join(t.commit(), t.openWindow(nil)); err != nil {
		return false, err
	}
	if t.window.Prompt().Thread.Size() >= before && t.Seq != 0 {
		return false, failed("the conversation nearly fills %s, and condensing it makes no room; start afresh with /new, or pick a larger /model", t.model.Name)
	}
	return true, nil
}

// summarise folds each piece of a transcript into the notes, halving one that does not fit.
func (t *turn) summarise(ctx context.Context, notes string, pieces []string) (string, error) {
	const smallest = 2 << 10
	room := min(summaryTokens, t.model.MaxOutput, max(leastOutput, t.model.Context/10))
	// After notes that ran into their cap, it asks for fewer words and leaves room for reasoning.
	terse := false
	for len(pieces) > 0 {
		piece := pieces[0]
		pieces = pieces[1:]
		question := text.Fence("transcript", piece)
		if notes != "" {
			question = text.Fence("notes so far", notes) + "\n\n" + question
		}
		words, limit := room/2, room
		if terse {
			words, limit = room/4, t.model.MaxOutput
		}
		system := strings.Replace(condensePrompt, "{words}", strconv.FormatInt(words, 10), 1)
		reply, err := t.ask(ctx, prompt.Single(t.model.Target, system, question), limit, false)
		switch refusal, ok := errors.AsType[*llm.Error](err); {
		case ok && refusal.Class == llm.Overflow && len(piece) > smallest:
			half := text.Head(piece, len(piece)/2)
			pieces = append([]string{half, piece[len(half):]}, pieces...)
		case err != nil:
			return "", err
		case reply.Cut && reply.trimmed:
			// Half a summary would lose the rest for good; the next reserve pauses the turn.
			pieces = append([]string{piece}, pieces...)
		case reply.Cut && !terse:
			pieces, terse = append([]string{piece}, pieces...), true
		case strings.TrimSpace(reply.Text) == "":
			return "", failed("the model wrote nothing when asked to condense the conversation; try again, or pick another /model")
		default:
			notes = reply.Text
		}
	}
	return notes, nil
}

// Compact condenses an agent's conversation now, and returns its size in tokens before and after.
func (r *Runner) Compact(ctx context.Context, name string) (before, after int64, _ error) {
	type sizes struct{ before, after int64 }
	done := make(chan sizes, 1)
	err := r.Between(ctx, name, func(ctx context.Context) error {
		t := r.newTurn(policy.Turn{Agent: name}, newRecord(0))
		if err := t.prepare(); err != nil {
			return err
		}
		before, size := t.window.Prompt().Estimate, t.window.Prompt().Thread.Size()
		gained, err := t.condense(ctx)
		// The notice also ends the progress line, which nothing else would outside a turn.
		if err != nil {
			t.notice(squadv1.NoticeKind_NOTICE_KIND_INFO, "The conversation was left as it was.", "")
		} else if !gained {
			return fault.Precondition.New("the conversation is too short to condense")
		}
		if err := errors.Join(err, t.commit()); err != nil {
			return err
		}
		// A fresh estimate errs high, and would not compare with what the provider counted.
		done <- sizes{before, before * t.window.Prompt().Thread.Size() / size}
		return nil
	})
	if err != nil {
		return 0, 0, err
	}
	s := <-done
	return s.before, s.after, nil
}
