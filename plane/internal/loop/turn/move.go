package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/core/tool/spill"
	"github.com/squadplane/squad/plane/internal/model/prompt"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const unknownOutcome = "This call was interrupted, and its outcome is unknown: it may or may not have taken effect. It was not run again. Check before you repeat it, then carry on with the task."

// move takes one call as far as it can go: refused, parked on a card, or run.
func (t *turn) move(ctx context.Context, m *prompt.Move) error {
	call := m.Asked
	approved := m.Card.GetState() == squadv1.ApprovalState_APPROVAL_STATE_APPROVED
	switch {
	case m.Started != nil:
		return t.collect(ctx, m)
	case m != t.step.Moves[0] && !t.limits.parallel:
		t.skip(m, "Not run: only the first call of a reply is run. Ask for this one again if you still need it.")
		return nil
	case approved:
		call = m.Card.GetCall()
	case m.Card != nil:
		t.refuse(m, strings.TrimSuffix("Denied by the operator: "+m.Card.GetReason(), ": "))
		return nil
	case t.rec.Recent.again(call):
		t.skip(m, "Not run: this would be the third time, and nothing has changed.")
		return stopped("it kept repeating itself: %s came back twice with the same result", text.Line(call.GetTool()+" "+call.GetArguments(), 200))
	}

	// An approved call is judged again, since the settings may have tightened while it waited.
	pass, err := t.Gate.Judge(ctx, t.Turn, call.GetTool(), call.GetArguments())
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil && approved && pass.Arguments != call.GetArguments():
		err = errors.New("what it would do has changed since its card was raised; ask again")
	}
	if err != nil {
		t.refuse(m, "Not run: "+err.Error())
		return nil
	}
	call = describe(call, pass)
	if pass.Card && !approved {
		asks := pass.Tool.Asks
		return t.raise(&squadv1.Approval{Kind: prompt.CallCard, Call: call, Editable: !asks, Answerable: asks, Title: cmp.Or(pass.Question, title("run", call)) + t.readers(pass.Unshared)})
	}

	t.rec.Wrote = t.rec.Wrote || pass.Effects.Writes
	t.log(&squadv1.Entry{Body: &squadv1.Entry_Call{Call: call}})
	t.say(call.GetTool(), call.GetSummary(), false)
	if err := t.commit(); err != nil {
		return err
	}
	return t.run(ctx, m, pass, func(ctx context.Context, c tool.Call) (tool.Result, error) {
		if pass.Effects.Touches().Has(policy.Workspace) {
			if err := t.hideSpills(ctx); err != nil {
				return tool.Result{}, err
			}
		}
		if err := t.beforeWrite(ctx, pass.Effects); err != nil {
			return tool.Result{}, err
		}
		return pass.Run(ctx, c)
	})
}

func describe(call *squadv1.Call, pass tool.Pass) *squadv1.Call {
	return &squadv1.Call{
		Id: call.GetId(), Tool: pass.Tool.Name, Arguments: pass.Arguments,
		// Line ends stay visible: two commands must not read as one.
		Summary: text.Line(strings.ReplaceAll(strings.TrimSpace(cmp.Or(pass.Summary, pass.Arguments)), "\n", " ⏎ "), 400),
	}
}

func (t *turn) beforeWrite(ctx context.Context, effects policy.Effects) error {
	if !effects.Writes || t.prepared {
		return nil
	}
	for _, h := range t.hooks {
		if h.BeforeWrite != nil {
			if err := h.BeforeWrite(ctx, t.Turn); err != nil {
				return err
			}
		}
	}
	t.prepared = true
	return nil
}

// collect fetches the result of a call that began before a restart. It is never run again.
func (t *turn) collect(ctx context.Context, m *prompt.Move) error {
	call := m.Started.GetCall()
	pass, err := t.Gate.Reopen(t.Turn, call.GetTool(), call.GetArguments())
	if err != nil {
		t.result(m, &squadv1.Result{Outcome: squadv1.CallOutcome_CALL_OUTCOME_INTERRUPTED, Text: unknownOutcome})
		return nil
	}
	return t.run(ctx, m, pass, pass.Resume)
}

// abandon kills a call that began before a restart, because its turn is ending.
func (t *turn) abandon(ctx context.Context, m *prompt.Move, why *ending) {
	ctx, cancel := context.WithCancelCause(ctx)
	cancel(why)
	_ = t.collect(ctx, m) // with its context ended, it only logs the result
}

// run invokes a call that has been logged, and logs its result.
func (t *turn) run(ctx context.Context, m *prompt.Move, pass tool.Pass, invoke func(context.Context, tool.Call) (tool.Result, error)) error {
	call := tool.Call{
		ID:   fmt.Sprintf("%d-%d", t.Conversation, m.Started.GetSeq()),
		Turn: t.Turn, Verdict: pass.Verdict,
		Approved: m.Card != nil, Answer: m.Card.GetReason(), Vision: t.model != nil && t.model.Target.Vision, Stream: t.streamer(),
	}
	out, err := invoke(ctx, call)
	t.rec.Usage.Micros += out.CostMicros
	t.later = out.Later && err == nil
	cause := context.Cause(ctx)
	if err != nil && errors.Is(cause, tool.ErrSuspended) {
		return cause
	}

	result := &squadv1.Result{
		Outcome: squadv1.CallOutcome_CALL_OUTCOME_OK, Text: text.Valid(out.Text), Images: out.Images,
		Source: text.Line(out.Source, 200), Diff: text.Valid(out.Diff),
		Elapsed: durationpb.New(time.Since(m.Started.GetTime().AsTime())),
	}
	switch {
	case errors.Is(err, tool.ErrOutcomeUnknown):
		result.Outcome, result.Text = squadv1.CallOutcome_CALL_OUTCOME_INTERRUPTED, lines(result.GetText(), unknownOutcome)
	case cause != nil && (err != nil || out.Failed):
		result.Outcome, result.Text = squadv1.CallOutcome_CALL_OUTCOME_INTERRUPTED, lines(result.GetText(), "Interrupted: "+cause.Error()+".")
	case err != nil:
		result.Outcome, result.Text = squadv1.CallOutcome_CALL_OUTCOME_FAILED, lines(result.GetText(), text.Valid(err.Error()))
	case out.Failed:
		result.Outcome = squadv1.CallOutcome_CALL_OUTCOME_FAILED
	}
	if m.Card.GetEdited() {
		result.Remark = prompt.EditRemark(m)
	}
	t.checkRepeat(m, result)
	t.shorten(ctx, call.ID, result, !pass.Review)
	if result.GetOutcome() != squadv1.CallOutcome_CALL_OUTCOME_OK {
		t.say(pass.Tool.Name, fmt.Sprintf("after %s: %s", show.Duration(result.GetElapsed().AsDuration()), text.Tail(result.GetText(), 300)), true)
	}
	t.result(m, result)
	t.rec.Crashes = 0

	if !pass.Review {
		if out.Ends && result.GetOutcome() == squadv1.CallOutcome_CALL_OUTCOME_OK {
			return answered(result.GetText())
		}
		return nil
	}
	review := &squadv1.Approval{Kind: prompt.ResultCard, Call: m.Started.GetCall(), Detail: result.GetText(), Title: title("see the result of", m.Started.GetCall()) + t.readers(0)}
	if cause != nil && !errors.Is(cause, tool.ErrSuspended) {
		t.withhold(review)
		return nil
	}
	return t.raise(review)
}

func lines(first, second string) string {
	if first == "" {
		return second
	}
	return strings.TrimSuffix(first, "\n") + "\n" + second
}

// streamer returns a function that shows a call's output. A character that is split between two
// chunks waits for the second.
func (t *turn) streamer() func([]byte) {
	log, name := t.Log, t.Agent
	var rest string
	return func(chunk []byte) {
		s := rest + string(chunk)
		whole := len(s)
		for i := len(s) - 1; i >= max(0, len(s)-utf8.UTFMax); i-- {
			if utf8.RuneStart(s[i]) {
				if !utf8.FullRuneInString(s[i:]) {
					whole = i
				}
				break
			}
		}
		if rest = s[whole:]; whole > 0 {
			log.Stream(name, squadv1.DeltaKind_DELTA_KIND_OUTPUT, text.Valid(text.Tail(s[:whole], 256<<10)))
		}
	}
}

func (t *turn) result(m *prompt.Move, result *squadv1.Result) {
	result.CallId, result.Tool = m.Asked.GetId(), m.Asked.GetTool()
	t.log(&squadv1.Entry{Body: &squadv1.Entry_Result{Result: result}})
}

// skip answers a call that was never considered.
func (t *turn) skip(m *prompt.Move, why string) {
	t.result(m, &squadv1.Result{Outcome: squadv1.CallOutcome_CALL_OUTCOME_NOT_RUN, Text: why})
}

// refuse answers a call that may not run. Asking for it over and over is a repeat like any other.
func (t *turn) refuse(m *prompt.Move, why string) {
	result := &squadv1.Result{Outcome: squadv1.CallOutcome_CALL_OUTCOME_NOT_RUN, Text: spill.Excerpt(text.Valid(why), 4<<10)}
	t.checkRepeat(m, result)
	if m.Card == nil {
		t.say(m.Asked.GetTool(), why, true)
	}
	t.result(m, result)
}

func (t *turn) checkRepeat(m *prompt.Move, result *squadv1.Result) {
	if t.rec.Recent.add(m.Asked, result) {
		result.Remark = lines(result.GetRemark(), "You have done this before, with the same result. Change course: if it comes back again, the turn is stopped.")
	}
}
