package turn

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/plane/internal/model/prompt"
	"github.com/squadplane/squad/proto/backoff"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// leastOutput is the smallest output cap worth paying the input for.
	leastOutput = 256
	// fastestOutput, in tokens a second, bounds what a model may have written that never arrived.
	fastestOutput = 200

	attempts          = 7
	throttledAttempts = 12
	longestWait       = time.Hour
	billingRetry      = time.Hour
)

// metered is a reply and what it cost.
type metered struct {
	llm.Reply
	paid tally
	// trimmed says that the output cap was lowered to what the ceiling left.
	trimmed bool
}

// ask gets one reply, trying again after failures that pass. Each attempt is metered.
func (t *turn) ask(ctx context.Context, prompt prompt.Prompt, maxOutput int64, shown bool) (metered, error) {
	for attempt := 1; ; attempt++ {
		reply, err := t.attempt(ctx, prompt, maxOutput, shown)
		refusal, ok := errors.AsType[*llm.Error](err)
		if !ok || refusal.Class == llm.Overflow {
			return reply, err
		}
		said := fmt.Sprintf("%s: %s", t.model.Host(), refusal.Message)
		if refusal.Class == llm.Billing {
			t.retryUnpaid()
			return reply, t.pause(unpaid, fmt.Sprintf("The account is out of money (%s). The turn is tried again each hour, and on any message or change of /model or key.", said))
		}
		wait := retryWait(refusal, attempt)
		switch {
		case refusal.Class == llm.Auth && t.model.KeyName != "":
			t.say("model", said, true)
			return reply, failed("%s; check the key, and replace it with `squad key set %s`", said, t.model.KeyName)
		case refusal.Class != llm.Transient:
			t.say("model", said, true)
			return reply, failed("%s", said)
		case wait < 0:
			t.say("model", said, true)
			return reply, failed("%s (gave up after %d attempts)", said, attempt)
		}
		said = fmt.Sprintf("%s; trying again in %s", said, show.Duration(wait))
		t.say("model", said, true)
		t.notice(squadv1.NoticeKind_NOTICE_KIND_RETRY, said, "")
		if err := t.commit(); err != nil {
			return metered{}, err
		}
		if !backoff.Sleep(ctx, wait) {
			return metered{}, context.Cause(ctx)
		}
	}
}

// retryWait returns the wait after a failed attempt, or a negative time to give up.
func retryWait(refusal *llm.Error, attempt int) time.Duration {
	most := attempts
	if refusal.Status == http.StatusTooManyRequests {
		most = throttledAttempts
	}
	switch {
	case attempt >= most || refusal.RetryAfter > longestWait:
		return -1
	case refusal.RetryAfter > 0:
		return refusal.RetryAfter
	}
	return backoff.Jitter(backoff.Policy{First: 500 * time.Millisecond, Longest: time.Minute}.After(attempt))
}

// attempt reserves the worst that a request can cost, sends it, and settles.
func (t *turn) attempt(ctx context.Context, prompt prompt.Prompt, maxOutput int64, shown bool) (metered, error) {
	key, err := t.Models.Key(t.model)
	if err != nil {
		return metered{}, err
	}
	// Some providers refuse a cap that the context has no room for.
	maxOutput = min(maxOutput, max(leastOutput, t.model.Context-prompt.Estimate))
	price := t.model.Price
	least, most := price.Reserve(prompt.Bound, min(leastOutput, maxOutput)), price.Reserve(prompt.Bound, maxOutput)
	reserved, err := t.reserve(least, most)
	if err != nil {
		return metered{}, err
	}
	reply := metered{trimmed: reserved.Micros < most}
	if reply.trimmed {
		maxOutput = max(1, price.OutputFor(reserved.Micros-price.Reserve(prompt.Bound, 0)))
	}

	request := llm.Request{Key: key, MaxOutput: maxOutput, IdleTimeout: t.limits.idle}
	if shown {
		request.OnText = func(s string) { t.Log.Stream(t.Agent, squadv1.DeltaKind_DELTA_KIND_TEXT, s) }
		request.OnReasoning = func(s string) { t.Log.Stream(t.Agent, squadv1.DeltaKind_DELTA_KIND_REASONING, s) }
	}
	began := time.Now()
	reply.Reply, err = t.Sender.Send(ctx, prompt.Thread, request)

	if refusal, ok := errors.AsType[*llm.Error](err); !ok || !refusal.Free {
		usage := reply.Usage
		if !reply.Counted {
			// Unknown is never free: what was not counted is charged at the most it can have been.
			if usage.Prompt() == 0 {
				usage.Input = prompt.Bound
			}
			unseen := int64(time.Since(began).Seconds() * fastestOutput)
			usage.Output = min(maxOutput, max(usage.Output, reply.Generated, unseen))
		}
		reply.paid = tally{usage.Input, usage.CachedInput, usage.CacheWrite, usage.Output, max(price.Cost(usage), reply.CostMicros)}
	}
	t.rec.Usage.add(reply.paid)
	t.write(func(tx *store.Tx) error { return t.Meter.Settle(tx, reserved, reply.paid.Micros) })
	if err == nil {
		t.rec.RoundTrips[t.model.Host()]++
		t.rec.Pause = ""
	}
	return reply, err
}

// reserve commits the turn so far together with a reservation, or pauses the turn at the ceiling.
func (t *turn) reserve(least, most int64) (reserved *spend.Reservation, err error) {
	paused := t.rec.Pause
	t.write(func(tx *store.Tx) (err error) {
		reserved, err = t.Meter.Reserve(tx, t.Agent, t.model.Name, least, most)
		if t.rec.Pause = paused; reserved != nil && paused == atCeiling {
			t.rec.Pause = ""
		}
		return err
	})
	if err := t.commit(); err != nil || reserved != nil {
		return reserved, err
	}
	until := " or the UTC day turns"
	if least > t.Meter.Limit(t.Agent) {
		until = ", or with a cheaper /model; a new day will not be enough"
	}
	t.rec.Needs, t.rec.Model = least, t.model.Name
	return nil, t.pause(atCeiling, fmt.Sprintf(
		"At the spending ceiling: %s has spent %s, and the next request could cost %s. It goes on when the ceiling is raised (/limit)%s.",
		t.Agent, t.Meter.Describe(t.Agent), show.Dollars(least), until))
}

// stillShort reports whether a turn that paused at the ceiling still lacks the money. Every change of
// settings wakes such a turn, and starting its sandbox and servers each time would be wasted.
func (t *turn) stillShort() bool {
	return t.rec.Pause == atCeiling && t.rec.Model == t.Agents.Get(t.Agent).GetModel() && t.Meter.Left(t.Agent) < t.rec.Needs
}

// retryUnpaid has the paused turns tried again within the hour. They share one timer, since each
// firing wakes them all.
func (r *Runner) retryUnpaid() {
	if r.retrying.CompareAndSwap(false, true) {
		time.AfterFunc(billingRetry, func() {
			r.retrying.Store(false)
			r.Unpause()
		})
	}
}

// pause parks the turn, and says why unless it just has.
func (t *turn) pause(why pause, reason string) error {
	if t.Seq == 0 {
		return fault.Exhausted.New("%s", reason)
	}
	if t.rec.Pause != why {
		t.notice(squadv1.NoticeKind_NOTICE_KIND_PAUSED, reason, "")
		t.say("paused", reason, true)
		for _, h := range t.hooks {
			if h.Paused != nil {
				t.write(func(tx *store.Tx) error { return h.Paused(tx, t.Turn, reason) })
			}
		}
	}
	t.rec.Pause, t.rec.Reason = why, reason
	return t.park()
}

func (t *turn) park() error {
	t.rec.Running = false
	if err := t.commit(); err != nil {
		return err
	}
	return errParked
}
