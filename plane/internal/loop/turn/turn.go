package turn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/model/catalog"
	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/plane/internal/model/prompt"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// maxCrashes is how often a turn is taken up after a crash without having got any further.
const maxCrashes = 4

// errParked means that the turn waits, with everything committed, until something kicks it.
var errParked = errors.New("parked")

// turn is a turn while the agent's owner works on it: from its start or resumption until it ends or parks.
type turn struct {
	*Runner
	policy.Turn
	rec   *record
	step  *prompt.Step
	since time.Time

	limits limits
	model  *catalog.Model
	prefix llm.Prefix
	window *prompt.Window

	entries []*squadv1.Entry
	// writes run before the entries are appended, and last, if set, after them.
	writes []func(*store.Tx) error
	last   func(*store.Tx) error

	// cancelled ends a commit's wait for room on disk. Without it, a commit does not wait.
	cancelled <-chan struct{}

	// interrupted says that the last stretch was cut off, not parked.
	interrupted bool
	// prepared says that the BeforeWrite hooks have run.
	prepared bool
	// later says that the last call arranged a later turn, such as a wake-up.
	later bool
}

// work carries the agent's turn, or its next one, as far as it can go.
func (r *Runner) work(ctx context.Context, name string) error {
	t, err := r.resume(name)
	a := r.Agents.Get(name)
	if err == nil && t == nil && a.GetQueued() > 0 && !a.GetHeld() && ctx.Err() == nil {
		t, err = r.begin(name)
	}
	if err != nil || t == nil {
		return err
	}
	if t.Audience() == "" { // the cache is for the operator's view
		defer func() { r.windows.Put(name, t.window) }()
	}

	t.cancelled = ctx.Done()
	err = t.drive(ctx)
	switch _, broken := errors.AsType[storeError](err); {
	case broken:
		return err
	case errors.Is(err, errParked):
		return nil
	case errors.Is(err, tool.ErrSuspended):
		t.rec.Running = false
		return t.commit()
	}
	end, ok := errors.AsType[*ending](err)
	switch {
	case errors.Is(err, errStopped):
		end = stopped("%s", errStopped)
	case !ok:
		end = failed("%s", err)
	}
	if err := t.finish(ctx, end); err != nil {
		return err
	}
	if r.Agents.Get(name).GetQueued() > 0 {
		r.kick(name)
	}
	return nil
}

func (r *Runner) newTurn(info policy.Turn, rec *record) *turn {
	return &turn{Runner: r, Turn: info, rec: rec, step: &prompt.Step{}, since: time.Now()}
}

func newRecord(turn uint64) *record {
	return &record{Turn: turn, Started: time.Now(), Running: true, RoundTrips: map[string]uint32{}}
}

// begin moves the next messages from the inbox to the log, in one commit, so each is taken once.
func (r *Runner) begin(name string) (t *turn, err error) {
	err = r.DB.Update(func(tx *store.Tx) error {
		t = nil
		taken, err := r.Inbox.Take(tx, name)
		if err != nil || len(taken) == 0 {
			return err
		}
		left, err := r.stepAside(tx, name, taken[0].GetOrigin().GetTerms())
		if err != nil {
			return err
		}
		head, err := conversation.Head(tx, name)
		if err != nil {
			return err
		}
		info := policy.Turn{Agent: name, Conversation: head.GetConversation(), Seq: head.GetSeq() + 1, Origin: taken[0].GetOrigin()}
		info.Origin.Audience = r.Audience(tx, info.Origin)
		t = r.newTurn(info, newRecord(info.Seq))
		t.rec.Return = left
		entries := make([]*squadv1.Entry, len(taken))
		for i, m := range taken {
			m.Origin = info.Origin
			entries[i] = &squadv1.Entry{Turn: info.Seq, Body: &squadv1.Entry_Message{Message: m}}
		}
		return errors.Join(r.save(tx, name, t.rec), r.Log.Append(tx, name, entries...))
	})
	return t, err
}

// resume returns the agent's turn as the store has it, or nil.
func (r *Runner) resume(name string) (*turn, error) {
	return r.DB.Read(func(tx *store.Tx) (*turn, error) {
		rec, err := records.Get(tx, store.Name(name))
		if rec == nil {
			return nil, err
		}
		head, err := conversation.Head(tx, name)
		if err != nil {
			return nil, err
		}
		first, err := conversation.Get(tx, head.GetConversation(), rec.Turn)
		if err != nil {
			return nil, err
		}
		t := r.newTurn(policy.Turn{Agent: name, Conversation: head.GetConversation(), Seq: rec.Turn, Origin: first.GetMessage().GetOrigin()}, rec)
		t.Origin.Audience = r.Audience(tx, t.Origin) // someone may have become a guest while it was parked
		if t.step, err = prompt.LastStep(tx, head, rec.Turn); err != nil {
			return nil, err
		}
		t.interrupted = rec.Card == "" && rec.Pause == ""
		return t, nil
	})
}

// drive is the loop. It returns why it stopped: an ending, errParked, or a failure.
func (t *turn) drive(ctx context.Context) error {
	switch next := t.step.Next(); {
	case t.Agents.Get(t.Agent).GetHeld():
		return errStopped
	case next != nil && next.Waiting():
		return errParked
	case t.rec.Crashes >= maxCrashes:
		return failed("squadd died %d times in a row while working on this, so it is set aside; send a message to go on, or /new to leave it behind", t.rec.Crashes)
	}
	t.rec.Running, t.rec.Card = true, ""
	goesOn := !t.stillShort()
	for _, h := range t.hooks {
		if h.Ready != nil && goesOn {
			h.Ready(ctx, t.Turn)
		}
	}
	if err := t.prepare(); err != nil {
		return err
	}
	if t.interrupted {
		t.notice(squadv1.NoticeKind_NOTICE_KIND_RETRY, "The turn was interrupted, and goes on from where it was.", "")
	}
	for _, h := range t.hooks {
		if h.Begin != nil && goesOn {
			defer h.Begin(t.Turn)()
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, t.limits.turnTime-t.rec.Worked,
		stopped("it has worked for %s, the limit of one turn (llm.max_turn_time)", show.Duration(t.limits.turnTime)))
	defer cancel()

	for {
		err := context.Cause(ctx)
		if err != nil {
			return err
		}
		if next := t.step.Next(); next != nil {
			err = t.move(ctx, next)
		} else {
			err = t.think(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// prepare fixes the model, the system prompt and the tools for this stretch of work.
func (t *turn) prepare() (err error) {
	t.limits, _ = readLimits(t.Settings.Current()) // checked when they were set
	if t.model, err = t.Models.For(t.Agent); err != nil {
		return err
	}
	closed := t.Closed(t.Settings.Current())
	t.prefix = llm.Prefix{
		Tools: t.offered(closed), ParallelCalls: t.limits.parallel,
		CacheKey: fmt.Sprintf("%s-%d", t.DB.PlaneID(), t.Conversation),
	}
	err = t.DB.View(func(tx *store.Tx) (err error) {
		t.prefix.System, err = t.system(tx, closed)
		return err
	})
	if err != nil {
		return err
	}
	if t.Audience() != "" {
		return t.openWindow(nil)
	}
	return t.openWindow(t.windows.Take(t.Agent))
}

// openWindow reads the log, which must already have all that the turn has gathered.
func (t *turn) openWindow(old *prompt.Window) (err error) {
	t.window, err = t.DB.Read(func(tx *store.Tx) (*prompt.Window, error) {
		head, err := conversation.Head(tx, t.Agent)
		if err != nil {
			return nil, err
		}
		return prompt.Open(tx, old, head, conversation.ViewOf(t.Turn), t.model.Target, t.prefix)
	})
	if err != nil {
		t.window = nil
	}
	return err
}
