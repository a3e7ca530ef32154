package squad

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
)

func (w *worker) ref() string { return "refs/squad/" + w.Name }

func stillWorking(w *worker) error {
	return fault.Precondition.New("%s is still working; end your turn, and you will be woken when its ends", w.Agent)
}

func (m *manager) reviewTool() *tool.Tool {
	return m.workerTool("review_agent", "Read a stopped worker's summary, commits and diff. Its commit is then in your repository, though on no branch, so `git show COMMIT:PATH` gives a whole file.",
		policy.Effects{Reads: policy.Workspace}, m.review)
}

func (m *manager) review(ctx context.Context, s *squad, w *worker) (tool.Result, error) {
	if w.busy() {
		return tool.Result{}, stillWorking(w)
	}
	report, err := m.DB.Read(func(tx *store.Tx) (*string, error) { return reports.Get(tx, store.Name(w.Agent)) })
	if err != nil {
		return tool.Result{}, err
	}
	said := "It has said nothing."
	if report != nil {
		said = "It says: " + *report
	}
	// One that never asked for review may still have committed something worth having.
	if w.State == ended {
		v, err := m.survey(ctx, w)
		if err != nil {
			return tool.Result{}, err
		}
		if w.Commit, w.size = v.head, v.size; v.loose != "" {
			said += "\n\nNot committed, and so not part of a merge:\n" + v.loose
		}
	}
	if err := m.fetch(ctx, s, w, w.Commit, w.ref()); err != nil {
		return tool.Result{}, err
	}
	diff, err := m.checkoutOf(s).git(ctx, "review", s.Round.Branch, w.Commit)
	if err != nil {
		return tool.Result{}, err
	}
	err = m.changeWorker(s.Lead, w.Agent, func(tx *store.Tx, s *squad, now *worker) error {
		now.Commit, now.Reviewed, now.size = w.Commit, w.Commit, w.size
		return m.withdraw(tx, s, now)
	})
	return tool.Result{
		Text:   fmt.Sprintf("Commit %s\n\n%s\n\n%s", w.Commit, said, cmp.Or(diff, "It has no commit that you lack.")),
		Source: "the worker " + w.Agent,
	}, err
}

func (m *manager) mergeTool() *tool.Tool {
	return tool.New(tool.Spec[nameArgs]{
		Name: "merge_agent", Effects: policy.Effects{Writes: true}, Run: m.merge, Resume: m.merge,
		Description: "Merge into your checkout the very commit that review_agent last showed you. A conflict changes nothing, and names the files.",
		Summary:     func(a nameArgs) string { return a.Name },
	})
}

func (m *manager) merge(ctx context.Context, call tool.Call, a nameArgs) (tool.Result, error) {
	s, w, err := m.readWorker(call.Agent, a.Name)
	switch {
	case err != nil:
		return tool.Result{}, err
	case w.busy():
		return tool.Result{}, stillWorking(w)
	case w.Commit == "" || w.Commit != w.Reviewed:
		return tool.Result{}, fault.Precondition.New("you have not seen %s's latest work; call review_agent first", w.Agent)
	}
	out, err := m.checkoutOf(s).once(ctx, call.ID, "merge", s.Round.Branch, w.Commit, "Merge "+w.branch())
	if err != nil {
		return tool.Result{}, err
	}
	files, conflicts := strings.CutPrefix(out, "conflict\n")
	err = m.changeWorker(s.Lead, w.Agent, func(tx *store.Tx, s *squad, w *worker) error {
		if w.State = conflict; !conflicts {
			w.State, s.Round.Owed = merged, s.Round.Owed || w.Files > 0 && out != s.Round.Delivered
			s.moved()
		}
		return m.withdraw(tx, s, w)
	})
	if conflicts {
		return tool.Result{Failed: true, Text: fmt.Sprintf("Not merged, and your checkout is as it was. %[1]s conflicts with your head in:\n%[2]s\n"+
			"With message_agent, ask %[1]s to merge squad/head, and tell it what the other side must keep.", w.Agent, files)}, err
	}
	return tool.Result{Text: fmt.Sprintf("Merged %s of %s. Your head is %s.", short(w.Commit), w.Agent, short(out))}, err
}
