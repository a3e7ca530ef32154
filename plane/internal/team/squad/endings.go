package squad

import (
	"cmp"
	"context"
	"errors"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	label           = "squad"
	reminderChannel = "squad:reminder"
)

func orderChannel(s *squad) string { return "orchestrator:" + s.Lead }

// newsChannel is one for each worker, so that its report can be withdrawn once the orchestrator has
// acted on it.
func newsChannel(w *worker) string { return "worker:" + w.Agent }

// tolerate ignores a refusal, such as that of a full inbox. It must not keep a turn from ending,
// and the board still shows who is waiting.
func tolerate(err error) error {
	if fault.Of(err) != "" {
		return nil
	}
	return err
}

// tell wakes the orchestrator with a worker's words, as data, and the plane's remark on them.
func (m *manager) tell(tx *store.Tx, s *squad, w *worker, remark, words string) error {
	if _, silenced := m.silenced.Load(w.Agent); silenced {
		return nil
	}
	return m.wake(tx, s.Lead, &squadv1.Origin{Channel: newsChannel(w), Sender: w.Agent, Terms: w.Later.Proto}, remark, words)
}

func (m *manager) wake(tx *store.Tx, lead string, origin *squadv1.Origin, remark, words string) error {
	origin.Trust = squadv1.Trust_TRUST_DATA
	_, err := m.Turns.Deliver(tx, inbox.Event{Agent: lead, Origin: origin, Text: words, Remark: remark + " Your final reply does not go to a worker."})
	return tolerate(err)
}

func (m *manager) withdraw(tx *store.Tx, s *squad, w *worker) error {
	return m.Inbox.Withdraw(tx, s.Lead, newsChannel(w))
}

// notify tells an agent's model something without waking it. Call it only on the agent's own
// goroutine, between turns or at the start of one.
func (m *manager) notify(name string, turn uint64, said string) error {
	return m.notice(name, turn, said, said)
}

// notice is notify with other words for the model than for people.
func (m *manager) notice(name string, turn uint64, shown, prompt string) error {
	notice := &squadv1.Notice{Kind: squadv1.NoticeKind_NOTICE_KIND_INFO, Text: shown, Prompt: prompt}
	return m.DB.Update(func(tx *store.Tx) error {
		return m.Log.Append(tx, name, &squadv1.Entry{Turn: turn, Body: &squadv1.Entry_Notice{Notice: notice}})
	})
}

// ready prepares a member's turn, before its first request.
func (m *manager) ready(ctx context.Context, t policy.Turn) {
	lead := m.leadOf(t.Agent)
	if lead == "" {
		return
	}
	fresh, err := m.DB.Read(func(tx *store.Tx) (bool, error) {
		opening, err := conversation.Opening(tx, t)
		head, headErr := conversation.Head(tx, t.Agent)
		return head.GetSeq() < t.Seq+uint64(len(opening)), errors.Join(err, headErr)
	})
	switch {
	case err != nil || !fresh:
	case t.Agent == lead && t.Audience() != "": // the news is for the operator, and waits for their turn
	case t.Agent == lead:
		err = m.catchUp(ctx, t)
	default:
		err = m.setUp(ctx, t, lead)
	}
	if err != nil && ctx.Err() == nil {
		m.Feed.Say(feed.Line{Agent: t.Agent, Label: label, Text: err.Error(), Failed: true})
	}
}

func (m *manager) ended(tx *store.Tx, t policy.Turn, end *squadv1.TurnEnd) error {
	lead := m.leadOf(t.Agent)
	if lead == "" {
		return nil
	}
	queued, err := inbox.List(tx, t.Agent)
	if err != nil {
		return err
	}
	more := len(queued) > 0 && !m.Agents.Get(t.Agent).GetHeld()
	if t.Agent == lead {
		return tolerate(m.edit(tx, lead, func(s *squad) error {
			if s.Stalled = ""; more {
				return nil
			}
			return m.idled(tx, s, t, end)
		}))
	}
	return tolerate(m.editWorker(tx, lead, t.Agent, func(s *squad, w *worker) error { return m.reported(tx, s, w, end, more) }))
}

// reported tells the orchestrator how a worker's turn ended. If more messages wait for the worker,
// the report is kept and sent with the last one.
func (m *manager) reported(tx *store.Tx, s *squad, w *worker, end *squadv1.TurnEnd, more bool) error {
	const choices = " It waits for you: review_agent shows what it has, message_agent carries on, and dismiss_agent is for one that has nothing more to do."
	state, words, remark := ended, end.GetAnswer(), "This worker ended its turn without asking for review."+choices
	switch outcome := end.GetOutcome(); {
	case outcome == squadv1.TurnOutcome_TURN_OUTCOME_FAILED:
		words, remark = "Failed: "+end.GetReason(), "This worker's turn failed."+choices
	case outcome == squadv1.TurnOutcome_TURN_OUTCOME_STOPPED:
		words, remark = "Stopped: "+end.GetReason(), "This worker was stopped. If that was by the operator, ask them before you start it again."+choices
	case w.Commit != "":
		state, remark = inReview, "This worker asks you to review its commit "+short(w.Commit)+". Call review_agent, then merge it or send it back."
	}
	earlier, err := reports.Get(tx, store.Name(w.Agent))
	if earlier != nil {
		words = *earlier + "\n\nThen: " + words
	}
	words = text.Tail(words, maxWords)
	if err = cmp.Or(err, reports.Put(tx, store.Name(w.Agent), &words)); err != nil || more {
		w.Commit = ""
		return err
	}
	w.State = state
	s.moved()
	return cmp.Or(m.withdraw(tx, s, w), m.tell(tx, s, w, remark, words))
}

// idled reminds an idle orchestrator once of what waits for it. The next time, it tells the
// operator.
func (m *manager) idled(tx *store.Tx, s *squad, t policy.Turn, end *squadv1.TurnEnd) error {
	owed := s.owes()
	if owed == "" {
		return nil
	}
	// A reminder would undo a stop.
	if s.Reminded || end.GetOutcome() == squadv1.TurnOutcome_TURN_OUTCOME_STOPPED {
		s.Stalled = owed
		return m.Feed.Add(tx, feed.Line{Agent: s.Lead, Label: label, Text: "stalled: " + owed, Failed: true})
	}
	s.Reminded = true
	later := m.Outbox.Later(t)
	if t.Closed(m.Settings.Current()).Has(policy.Workspace) {
		later.Deliver = nil // the squad's business is not for this turn's readers
	}
	return m.wake(tx, s.Lead, &squadv1.Origin{Channel: reminderChannel, Terms: later},
		"It is the plane's one reminder: nothing else will wake you for this. Deal with it now, or say in your reply what you need from the operator.", owed)
}

// between runs an operator's command while the orchestrator is idle. The command wakes nobody, so
// the board then shows as stalled whatever still waits for the orchestrator.
func (m *manager) between(ctx context.Context, lead string, fn func(context.Context) error) error {
	return m.Turns.Between(ctx, lead, func(ctx context.Context) error {
		err := fn(ctx)
		return cmp.Or(err, tolerate(m.update(lead, func(s *squad) { s.Stalled = s.owes() })))
	})
}

func (m *manager) paused(tx *store.Tx, t policy.Turn, reason string) error {
	lead := m.leadOf(t.Agent)
	if lead == "" {
		return nil
	}
	// Another member may have freed money since this one looked.
	tx.OnCommit(m.Turns.Unpause)
	if t.Agent == lead {
		return nil
	}
	return tolerate(m.editWorker(tx, lead, t.Agent, func(s *squad, w *worker) error {
		return cmp.Or(m.withdraw(tx, s, w), m.tell(tx, s, w, "This worker has paused, and goes on by itself once there is money. Only the operator can give more.", reason))
	}))
}
