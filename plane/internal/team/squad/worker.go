package squad

import (
	"cmp"
	"context"
	"fmt"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
)

const requestName, askName = "request_review", "ask_operator"

type requestArgs struct {
	Summary string `json:"summary" jsonschema:"What you changed, what you ran and what it showed, and what is left"`
}

func (m *manager) requestTool() *tool.Tool {
	return tool.New(tool.Spec[requestArgs]{
		Name: requestName, Effects: policy.Effects{Reads: policy.Workspace}, Run: m.request, Resume: m.request,
		Description: "Hand your last commit to your orchestrator, and end your turn. Everything must be committed first.",
		Summary:     func(a requestArgs) string { return a.Summary },
	})
}

// request records the commit. The orchestrator hears of it in the commit that ends the turn.
func (m *manager) request(ctx context.Context, call tool.Call, a requestArgs) (tool.Result, error) {
	s, w, err := m.readWorker(m.leadOf(call.Agent), call.Agent)
	if err = cmp.Or(err, checkWords("summary", a.Summary)); err != nil {
		return tool.Result{}, err
	}
	v, err := m.survey(ctx, w)
	switch {
	case err != nil:
		return tool.Result{}, err
	case v.loose != "":
		return tool.Result{}, fault.Precondition.New("these files are not committed; commit them, or delete what does not belong, and ask again:\n%s", v.loose)
	case v.commits == 0:
		return tool.Result{}, fault.Precondition.New("you have no commit that %s lacks; if there was nothing to change, say so in your final reply", s.Lead)
	}
	err = m.updateWorker(s.Lead, w.Agent, func(w *worker) { w.Commit, w.size = v.head, v.size })
	return tool.Result{Text: a.Summary, Ends: true}, err
}

type askArgs struct {
	Question string `json:"question" jsonschema:"Complete in itself, with the choices that you see"`
}

func askTool() *tool.Tool {
	answer := func(_ context.Context, call tool.Call, _ askArgs) (tool.Result, error) {
		return tool.Result{Text: "The operator answers: " + cmp.Or(call.Answer, "yes")}, nil
	}
	return tool.New(tool.Spec[askArgs]{
		Name: askName, Level: policy.Confirm, Effects: policy.Effects{Least: policy.Confirm}, Asks: true, Run: answer, Resume: answer,
		Description: "Ask the operator, a person, what only they can know or decide, and wait for the answer. A question about your brief is for your orchestrator: put it in your final reply.",
		Summary:     func(a askArgs) string { return a.Question },
		Question:    func(_ policy.Turn, a askArgs) string { return text.Head(a.Question, 8<<10) },
	})
}

// setUp runs the squad's setup command before a worker's first request. That is in its own turn, so
// workers set up side by side.
func (m *manager) setUp(ctx context.Context, t policy.Turn, lead string) error {
	_, w, err := m.readWorker(lead, t.Agent)
	command := m.settings(lead).GetSetup()
	if err != nil || w.SetUp || command == "" {
		return err
	}
	m.Turns.Progress(t.Agent, "setting up: "+command)
	failure, err := m.cloneOf(w).shell(ctx, fmt.Sprintf("setup-%d-%d", t.Conversation, t.Seq), command, nil)
	if err != nil {
		return err
	}
	if failure != "" {
		said := "The squad's setup command failed, so the project may not build yet: " + command + "\n"
		failure = text.Valid(text.Tail(failure, maxComplaint))
		err = m.notice(t.Agent, t.Seq, said+failure, said+text.Fence("setup", failure))
	}
	return cmp.Or(err, m.updateWorker(lead, t.Agent, func(w *worker) { w.SetUp = true }))
}

// measure updates the size of a worker's change on the board, for a turn that ends with no request
// for review.
func (m *manager) measure(ctx context.Context, t policy.Turn) {
	lead := m.orchestrator(t.Agent)
	if lead == "" {
		return
	}
	_, w, err := m.readWorker(lead, t.Agent)
	if err != nil || w.Commit != "" {
		return
	}
	if v, err := m.survey(ctx, w); err == nil {
		_ = m.updateWorker(lead, t.Agent, func(w *worker) { w.size = v.size }) // review_agent looks again
	}
}
