package turn

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// wrapUp bounds the AfterWrites hooks, which run even for a turn that was stopped.
	wrapUp = 2 * time.Minute
	// maxAnswer keeps an answer joined from several replies within one gRPC message.
	maxAnswer = 3 << 20
)

// ending is how a turn ends. It travels as an error, so that any depth of the loop can end it.
type ending struct {
	outcome        squadv1.TurnOutcome
	answer, reason string
}

func (e *ending) Error() string { return e.reason }

func answered(answer string) *ending {
	return &ending{outcome: squadv1.TurnOutcome_TURN_OUTCOME_ANSWERED, answer: text.Head(answer, maxAnswer)}
}

func failed(format string, args ...any) *ending {
	return &ending{outcome: squadv1.TurnOutcome_TURN_OUTCOME_FAILED, reason: text.Valid(fmt.Sprintf(format, args...))}
}

func stopped(format string, args ...any) *ending {
	return &ending{outcome: squadv1.TurnOutcome_TURN_OUTCOME_STOPPED, reason: text.Valid(fmt.Sprintf(format, args...))}
}

// finish gives every open call its one result, and commits the end.
func (t *turn) finish(ctx context.Context, end *ending) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), wrapUp)
	defer cancel()
	for _, m := range t.step.Moves {
		switch {
		case m.Result != nil:
		case m.Started != nil:
			t.abandon(ctx, m, end)
		default:
			t.skip(m, "Not run: the turn ended first.")
		}
	}
	if id := t.rec.Card; id != "" {
		t.window = nil // the desk logs the denial, so the window would miss it
		t.write(func(tx *store.Tx) error {
			if card, _ := approval.Find(tx, id); card != nil {
				return t.Desk.Deny(tx, card, "the turn was stopped")
			}
			return nil
		})
	}
	for _, h := range t.hooks {
		if h.AfterWrites != nil && t.rec.Wrote {
			h.AfterWrites(ctx, t.Turn)
		}
		if h.RoundTrips != nil {
			for host, n := range h.RoundTrips(t.Turn) {
				t.rec.RoundTrips[host] += n
			}
		}
	}

	t.clock()
	entry := &squadv1.TurnEnd{
		Outcome: end.outcome, Answer: end.answer, Reason: end.reason, Origin: t.Origin,
		Usage: t.rec.Usage.proto(), Elapsed: durationpb.New(t.rec.Worked), RoundTrips: t.rec.RoundTrips,
	}
	for _, h := range t.hooks {
		if h.Ended != nil {
			t.write(func(tx *store.Tx) error { return h.Ended(tx, t.Turn, entry) })
		}
	}
	switch end.outcome {
	case squadv1.TurnOutcome_TURN_OUTCOME_ANSWERED:
		t.say("answer", end.answer, false)
	case squadv1.TurnOutcome_TURN_OUTCOME_STOPPED:
		t.say("stopped", end.reason, true)
	default:
		t.say("failed", end.reason, true)
	}
	t.write(func(tx *store.Tx) error { return t.Feed.Add(tx, spentLine(t.Agent, entry)) })
	t.log(&squadv1.Entry{Body: &squadv1.Entry_End{End: entry}})
	// Whoever stops a turn is looking at its conversation, and a /clear must hit that one.
	if t.rec.Return != 0 && end.reason != errStopped.Error() {
		t.last = func(tx *store.Tx) error { return t.stepBack(tx, entry) }
	}
	return t.commitAs(nil)
}

func spentLine(name string, end *squadv1.TurnEnd) feed.Line {
	u := end.GetUsage()
	tokens := u.GetInputTokens() + u.GetCachedInputTokens() + u.GetCacheWriteTokens() + u.GetOutputTokens()
	parts := []string{show.Duration(end.GetElapsed().AsDuration()), show.Count(tokens) + " tokens", show.Dollars(u.GetCostMicros())}
	for _, host := range slices.Sorted(maps.Keys(end.GetRoundTrips())) {
		parts = append(parts, fmt.Sprintf("%s ×%d", host, end.GetRoundTrips()[host]))
	}
	return feed.Line{Agent: name, Label: "spent", Text: strings.Join(parts, " · ")}
}
