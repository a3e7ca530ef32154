package grant

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"golang.org/x/time/rate"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/policy"
)

const (
	// An agent in a retry loop must not push everything else off the feed.
	linesAtOnce, linesPerSecond = 100, 1
	maxCountedHosts             = 32
)

// tally puts failed requests on the feed, and counts the others by host.
type tally struct {
	say func(feed.Line)

	mu     sync.Mutex
	agents map[string]*account
}

type account struct {
	conversation, turn uint64
	trips              map[string]uint32
	lines              *rate.Limiter
	suppressed         int
}

func newTally(say func(feed.Line)) *tally { return &tally{say: say, agents: map[string]*account{}} }

func (t *tally) with(agent string, fn func(*account)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.agents[agent] == nil {
		t.agents[agent] = &account{lines: rate.NewLimiter(linesPerSecond, linesAtOnce)}
	}
	fn(t.agents[agent])
}

func (t *tally) forget(agent string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.agents, agent)
}

// begin keeps what was sent between turns, from the operator's shell say, out of the next turn's count.
func (t *tally) begin(turn policy.Turn) {
	t.with(turn.Agent, func(a *account) {
		if a.conversation != turn.Conversation || a.turn != turn.Seq {
			a.conversation, a.turn, a.trips = turn.Conversation, turn.Seq, nil
		}
	})
}

func (t *tally) roundTrips(turn policy.Turn) (trips map[string]uint32) {
	t.with(turn.Agent, func(a *account) { trips, a.trips = a.trips, nil })
	return trips
}

// request leaves the query off the feed: that is where signed URLs keep their secret.
func (t *tally) request(agent, method string, to Target, resp *http.Response, err error) {
	what := func() string {
		return fmt.Sprintf("%s %s%s", text.Line(method, 20), text.Line(to.Authority(), 100), text.Line(to.Path, 160))
	}
	refusal, refused := errors.AsType[*Refusal](err)
	switch {
	case refused:
		t.report(agent, fmt.Sprintf("denied %s — %s", what(), refusal.Reason))
	case errors.Is(err, context.Canceled):
	case err != nil:
		t.report(agent, fmt.Sprintf("failed %s — %v", what(), err))
	case resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusTooManyRequests:
		t.report(agent, fmt.Sprintf("%d %s — %s", resp.StatusCode, what(), http.StatusText(resp.StatusCode)))
	case resp.StatusCode < http.StatusBadRequest && resp.Header.Get(ReasonHeader) == "":
		t.count(agent, to.Authority())
	}
}

// ReasonHeader carries the Reason on an answer that is the plane's refusal and not the host's own.
const ReasonHeader = "Squad-Denied"

func (t *tally) count(agent, host string) {
	t.with(agent, func(a *account) {
		if a.trips == nil {
			a.trips = map[string]uint32{}
		}
		if a.trips[host] == 0 && len(a.trips) >= maxCountedHosts {
			host = "other hosts"
		}
		a.trips[host]++
	})
}

func (t *tally) report(agent, line string) {
	allowed := false
	t.with(agent, func(a *account) {
		if allowed = a.lines.Allow(); !allowed {
			a.suppressed++
		} else if a.suppressed > 0 {
			line, a.suppressed = fmt.Sprintf("%s (and %d more not shown)", line, a.suppressed), 0
		}
	})
	if allowed {
		t.say(feed.Line{Agent: agent, Label: "egress", Text: line, Failed: true})
	}
}
