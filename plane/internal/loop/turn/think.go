package turn

import (
	"context"
	"errors"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// maxCuts is how many replies in a row may run into the output cap.
const maxCuts = 3

// think asks the model for its next move, and ends the turn if that is an answer.
func (t *turn) think(ctx context.Context) error {
	if t.rec.Steps >= t.limits.steps {
		return stopped("it has taken %d steps, the limit of one turn (llm.max_steps); send a message to go on", t.rec.Steps)
	}
	reply, err := t.reply(ctx)
	if err != nil {
		// What the operator watched arrive stays, but a half-written call never does.
		if errors.Is(err, errStopped) && strings.TrimSpace(reply.Text) != "" {
			reply.Cut, reply.Counted, reply.State = true, false, nil
			t.logReply(reply)
		}
		return err
	}
	t.rec.Steps++
	t.rec.Crashes = 0
	empty := len(reply.Calls) == 0 && strings.TrimSpace(reply.Text) == ""
	if !empty {
		t.logReply(reply)
	}
	if len(reply.Calls) > 0 {
		t.rec.Repaired, t.rec.Cuts, t.rec.Carry = false, 0, ""
		return nil
	}

	const repair = squadv1.NoticeKind_NOTICE_KIND_REPAIR
	switch flaw := flawOf(reply.Text, t.prefix.Tools); {
	case reply.Cut:
		if !reply.trimmed {
			t.rec.Cuts++
		}
		if t.rec.Cuts == maxCuts {
			return failed("%d replies in a row ran into the output cap; ask for less at once, or raise the model's max_output_tokens", maxCuts)
		}
		t.rec.Carry += reply.Text
		t.notice(repair, "The reply ran into the output cap; asking it to go on.",
			"your reply was cut off at the output limit. Go on from exactly where it stopped. A call that was cut did not run: make it again, in smaller pieces.")
	case empty && t.rec.Repaired:
		return failed("the model answered with nothing, twice")
	case empty:
		t.rec.Repaired = true
		t.notice(repair, "The model answered with nothing; asking again.", "your reply was empty. Call a tool, or give your answer.")
	case flaw != nil && !t.rec.Repaired && (flaw != announced || !t.later):
		t.rec.Repaired, t.rec.Carry = true, ""
		t.notice(repair, flaw.notice, flaw.prompt)
	default:
		return answered(t.rec.Carry + reply.Text)
	}
	return nil
}

// reply gets the next reply, condensing the conversation first if it is near the model's limit,
// and again if the provider says that it is over.
func (t *turn) reply(ctx context.Context) (metered, error) {
	if t.crowded(t.window.Prompt()) {
		if _, err := t.condense(ctx); err != nil {
			return metered{}, err
		}
	}
	// Pausing for a request that fits neither the model nor any day's money would block every
	// message behind it for good.
	if p, limit := t.window.Prompt(), t.Meter.Limit(t.Agent); p.Estimate > t.model.Context && limit > 0 && t.model.Price.Reserve(p.Bound, leastOutput) > limit {
		return metered{}, t.tooLong("about " + show.Count(p.Estimate) + " tokens")
	}
	for overflows := 0; ; overflows++ {
		reply, err := t.ask(ctx, t.window.Prompt(), t.model.MaxOutput, true)
		refusal, ok := errors.AsType[*llm.Error](err)
		if !ok || refusal.Class != llm.Overflow {
			return reply, err
		}
		gained := false
		if overflows < maxOverflows {
			if gained, err = t.condense(ctx); err != nil {
				return metered{}, err
			}
		}
		if !gained {
			return metered{}, t.tooLong(text.Line(refusal.Message, 300))
		}
	}
}

func (t *turn) tooLong(detail string) error {
	return failed("the conversation does not fit %s, and condensing it makes no room (%s); send less at once, start afresh with /new, or pick a larger /model", t.model.Name, detail)
}

func (t *turn) logReply(reply metered) {
	entry := &squadv1.Reply{Text: reply.Text, Model: t.model.Name, Usage: reply.paid.proto(), Cut: reply.Cut, State: reply.State}
	if reply.Counted {
		entry.Prefix = t.window.Prefix()
	}
	for _, call := range reply.Calls {
		entry.Calls = append(entry.Calls, &squadv1.Call{Id: call.ID, Tool: call.Name, Arguments: call.Arguments})
	}
	t.log(&squadv1.Entry{Body: &squadv1.Entry_Reply{Reply: entry}})
}
