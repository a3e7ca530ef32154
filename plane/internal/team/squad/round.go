package squad

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/reach/repo"
	"github.com/squadplane/squad/plane/internal/workspace/localdir"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func (s *squad) path() string { return path.Join("~/workspace", s.Dir) }

// start makes an agent an orchestrator. typed names a repository; it and base may be empty.
func (m *manager) start(ctx context.Context, lead, typed, base string) error {
	return m.Turns.Between(ctx, lead, func(ctx context.Context) error {
		switch m.leadOf(lead) {
		case "":
		case lead:
			return fault.Exists.New("%s already leads a squad; /squad round starts afresh, and /squad end ends it", lead)
		default:
			return fault.Refused.New("%s is a worker, and a worker cannot lead a squad", lead)
		}
		r, err := m.choose(lead, typed)
		if err != nil {
			return err
		}
		s := &squad{Lead: lead, Base: base, Dir: "."}
		if r != nil {
			s.Repo, s.Dir = r.Name, path.Base(r.Path)
		} else if base != "" {
			return fault.Invalid.New("a local folder has no base to choose: a round starts from its files as they stand")
		}
		if s.Round, s.Base, err = m.branchOff(ctx, s); err != nil {
			return err
		}
		return m.DB.Update(func(tx *store.Tx) error { return cmp.Or(m.Agents.Check(tx, lead), m.save(tx, s)) })
	})
}

// choose returns the repository that is meant, or nil for the folder that the agent was made from.
func (m *manager) choose(lead, typed string) (*repo.Repo, error) {
	if typed != "" {
		return m.repoOf(lead, typed)
	}
	source, err := m.DB.Read(func(tx *store.Tx) (*squadv1.FolderSource, error) { return localdir.Source(tx, lead) })
	switch repos := m.Repos.Of(lead); {
	case err != nil || source != nil:
		return nil, err
	case len(repos) == 0:
		return nil, fault.Precondition.New("%s holds no repository; give it one with /repo OWNER/NAME, or make an agent of a local one with `squad new NAME --from DIR`", lead)
	case len(repos) > 1:
		return nil, fault.Invalid.New("%s holds %d repositories; name one, as in /squad start %s", lead, len(repos), repos[0].Name)
	default:
		return repos[0], nil
	}
}

func (m *manager) repoOf(lead, name string) (*repo.Repo, error) {
	if r := m.Repos.Find(lead, name); r != nil {
		return r, nil
	}
	return nil, fault.Precondition.New("%s does not hold that repository; /repo lists what it holds, and /repo OWNER/NAME gives it one", lead)
}

// branchOff checks out a new round's branch, and returns the round and its base.
func (m *manager) branchOff(ctx context.Context, s *squad) (next round, base string, err error) {
	k, pattern, function := m.checkoutOf(s), "*", "local_round"
	var remote []string
	if s.Repo != "" {
		r, err := m.repoOf(s.Lead, s.Repo)
		if err != nil {
			return next, "", err
		}
		i := slices.IndexFunc(r.Branches, func(pattern string) bool { return strings.Count(pattern, "*") == 1 })
		if i < 0 {
			return next, "", fault.Precondition.New("each round needs a new branch, and %[1]s may push only %[2]s; allow it more with /repo %[3]s %[1]s/*", s.Lead, strings.Join(r.Branches, " "), r.URL)
		}
		if _, err := k.git(ctx, "clone", r.URL); err != nil {
			return next, "", err
		}
		pattern, function, remote = r.Branches[i], "remote_round", []string{r.URL, s.Base}
	}
	before, after, _ := strings.Cut(strings.Replace(pattern, "*", "round-*", 1), "*")
	out, err := k.git(ctx, function, append([]string{before, after, fmt.Sprint(s.Round.Number + 1)}, remote...)...)
	if err != nil {
		return next, "", err
	}
	number, base, _ := strings.Cut(out, "\n")
	n, err := strconv.ParseUint(number, 10, 32)
	next, base = round{Number: uint32(n), Branch: fmt.Sprint(before, n, after)}, cmp.Or(s.Base, base)
	if err != nil || next.Branch == base || s.Repo != "" && !repo.ValidBranch(base) {
		return next, "", fault.Precondition.New("git gave %.80q where a round's number and its base belong", out)
	}
	return next, base, nil
}

// endRound ends a round because the operator asked.
func (m *manager) endRound(ctx context.Context, lead string) (said string, _ error) {
	err := m.between(ctx, lead, func(ctx context.Context) (err error) {
		if said, err = m.advance(ctx, lead); err != nil {
			return err
		}
		return m.notify(lead, 0, "The operator ended the round. "+said)
	})
	return said, err
}

// advance starts the next round, and says what became of the last. It runs on the orchestrator's
// own goroutine. The old branch stays in the checkout, so nothing that was merged is lost.
func (m *manager) advance(ctx context.Context, lead string) (string, error) {
	s, err := m.read(lead)
	if err != nil {
		return "", err
	}
	old := s.Round
	tip, _ := m.checkoutOf(s).commit(ctx, "branch_tip", old.Branch) // the checkout may be gone
	next, _, err := m.branchOff(ctx, s)
	if err != nil {
		return "", err
	}
	err = m.update(lead, func(s *squad) {
		s.Round = next
		s.moved()
	})
	if err != nil {
		return "", err
	}
	said := fmt.Sprintf("Round %d has begun on %s, from %s.", next.Number, next.Branch, cmp.Or(s.Base, "the files as they stand"))
	if s.Repo != "" && tip != "" && tip != old.Delivered && (old.Delivered != "" || old.Owed) {
		said += fmt.Sprintf(" The commits that were never delivered are still in the checkout: git log %s..%s", cmp.Or(short(old.Delivered), "origin/"+s.Base), old.Branch)
	}
	if kept := m.retire(ctx, s); len(kept) > 0 {
		said += fmt.Sprintf("\nKept, with work that is not merged: %s. A merge of it also brings the last round's commits.", strings.Join(kept, ", "))
	}
	return said, nil
}

// retire removes the workers whose every commit is safe in the orchestrator's checkout, and names the rest.
func (m *manager) retire(ctx context.Context, s *squad) (kept []string) {
	for _, w := range s.Workers {
		if !m.safe(ctx, s, w) || m.remove(ctx, w.Agent) != nil {
			kept = append(kept, w.Agent)
		}
	}
	return kept
}

// safe reports whether all of a worker's work is in the orchestrator's checkout. It asks git and
// not the board, because an orchestrator can undo a merge.
func (m *manager) safe(ctx context.Context, s *squad, w *worker) bool {
	if w.busy() {
		return false
	}
	v, err := m.survey(ctx, w)
	if err != nil || v.loose != "" {
		return false
	}
	if stray, err := m.cloneOf(w).git(ctx, "strays"); err != nil || stray != "" {
		return false
	}
	merged, _ := m.checkoutOf(s).git(ctx, "contains", v.head)
	return merged == "yes"
}

// end makes an orchestrator an ordinary agent again.
func (m *manager) end(ctx context.Context, lead string) error {
	return m.between(ctx, lead, func(ctx context.Context) error {
		s, err := m.read(lead)
		if err != nil {
			return err
		}
		if kept := m.retire(ctx, s); len(kept) > 0 {
			return fault.Precondition.New("the work of %s is not safe in %s's checkout; have it merged, or give it up with /squad dismiss %s", strings.Join(kept, ", "), lead, kept[0])
		}
		return m.DB.Update(func(tx *store.Tx) error {
			tx.OnCommit(func() { m.publishBoard(lead, nil) })
			return cmp.Or(m.Inbox.Withdraw(tx, lead, reminderChannel), squads.Delete(tx, store.Name(lead)))
		})
	})
}
