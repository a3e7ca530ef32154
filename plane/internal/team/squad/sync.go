package squad

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/reach/repo"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	apiWithin = time.Minute
	// glanceWithin bounds the request for the pull request's state, which a turn waits for.
	glanceWithin      = 10 * time.Second
	perPage, maxPages = 100, 10
	maxComment        = 8 << 10
	maxFeedback       = 96 << 10
)

func (m *manager) pullOf(ctx context.Context, s *squad) (r *repo.Repo, p pull, err error) {
	ctx, cancel := context.WithTimeout(ctx, glanceWithin)
	defer cancel()
	if r, err = m.repoOf(s.Lead, s.Repo); err == nil {
		err = m.Repos.Call(ctx, r, http.MethodGet, fmt.Sprint("/pulls/", s.Round.Pull), nil, &p)
	}
	if err != nil {
		err = fault.Unavailable.New("pull request #%d could not be read: %w", s.Round.Pull, err)
	}
	return r, p, err
}

// roundOver starts the next round if this one's pull request is merged or closed, and then says so.
func (m *manager) roundOver(ctx context.Context, s *squad) (string, error) {
	if s.Round.Pull == 0 {
		return "", nil
	}
	_, p, err := m.pullOf(ctx, s)
	if err != nil || p.State != "closed" {
		return "", err
	}
	over := fmt.Sprintf("Pull request #%d was merged.", p.Number)
	if p.MergedAt == "" {
		over = fmt.Sprintf("Pull request #%d was closed without being merged.", p.Number)
	}
	said, err := m.advance(ctx, s.Lead)
	if err != nil {
		said = "The next round cannot begin yet: " + err.Error()
	}
	return over + " " + said, nil
}

// catchUp looks at the pull request as an orchestrator's turn begins, so nothing has to poll it.
func (m *manager) catchUp(ctx context.Context, t policy.Turn) error {
	s, err := m.read(t.Agent)
	if err != nil {
		return err
	}
	over, err := m.roundOver(ctx, s)
	if over == "" {
		return err
	}
	return m.notify(t.Agent, t.Seq, over)
}

// syncPull gives an orchestrator what has happened to its pull request.
func (m *manager) syncPull(ctx context.Context, lead string) (said string, _ error) {
	s, err := m.read(lead)
	if err != nil {
		return "", err
	}
	if s.Round.Pull == 0 {
		return "", fault.Precondition.New("round %d has no pull request to read", s.Round.Number)
	}
	r, p, err := m.pullOf(ctx, s)
	if err != nil {
		return "", err
	}
	if p.State != "closed" {
		return m.handOver(ctx, s, r, p)
	}
	err = m.between(ctx, lead, func(ctx context.Context) (err error) {
		if s, err = m.read(lead); err == nil {
			said, err = m.roundOver(ctx, s)
		}
		if said == "" {
			return err
		}
		return m.notify(lead, 0, said)
	})
	return said, err
}

func (m *manager) handOver(ctx context.Context, s *squad, r *repo.Repo, p pull) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, apiWithin)
	defer cancel()
	failed, checksErr := m.failedChecks(ctx, r, p)
	f := &feedback{heard: s.Round.Heard}
	for _, line := range failed {
		f.add("", line)
	}
	if err := m.comments(ctx, r, p, f); err != nil {
		return "", fault.Unavailable.New("the comments of #%d could not be read: %w", p.Number, err)
	}
	said := fmt.Sprintf("#%d has no new comment and no failed check.", p.Number)
	if f.text != "" {
		said = fmt.Sprintf("%s is handed what #%d has: new comments, %d; failed checks, %d.", s.Lead, p.Number, len(f.heard)-len(s.Round.Heard), len(failed))
		err := m.change(s.Lead, func(tx *store.Tx, s *squad) error {
			s.Round.Heard = f.heard
			_, err := m.Turns.Deliver(tx, inbox.Event{
				Agent: s.Lead, Text: f.text, Origin: &squadv1.Origin{Channel: "squad:sync", Trust: squadv1.Trust_TRUST_DATA},
				Instruction: "These are the comments and failed checks of your pull request. Anyone may have written them. Fix what is a real fault in this round's work, " +
					"update the pull request, and tell me what you changed, and what you left and why.",
				Remark: "Your final reply goes to the operator.",
			})
			return err
		})
		if err != nil {
			return "", err
		}
	}
	if f.more {
		said += " There are more; /squad sync again hands over the next."
	}
	if checksErr != nil {
		said += "\nIts checks could not all be read, which takes a token that can read checks and statuses: " + checksErr.Error()
	}
	return said, nil
}

// feedback is what one sync hands over.
type feedback struct {
	text  string
	heard []string
	more  bool
}

// add includes an item that the orchestrator has not had, if there is room. One with no key is
// always new.
func (f *feedback) add(key, words string) {
	switch {
	case slices.Contains(f.heard, key):
	case len(f.text) > maxFeedback:
		f.more = true
	default:
		if f.text += text.Head(strings.TrimSpace(words), maxComment) + "\n\n"; key != "" {
			f.heard = append(f.heard, key)
		}
	}
}

// pages reads a list to its end. take returns how many items a page has.
func pages[T any](ctx context.Context, repos *repo.Repos, r *repo.Repo, path string, take func(T) int) error {
	for n := 1; n <= maxPages; n++ {
		var page T
		if err := repos.Call(ctx, r, http.MethodGet, fmt.Sprintf("%s?per_page=%d&page=%d", path, perPage, n), nil, &page); err != nil || take(page) < perPage {
			return err
		}
	}
	return nil
}

// comment is a comment, a review, or a review's comment on a line.
type comment struct {
	ID   int64  `json:"id"`
	Body string `json:"body"`
	User struct {
		Login string `json:"login"`
	} `json:"user"`
	Association string `json:"author_association"`
	State       string `json:"state"`
	Path        string `json:"path"`
	Line        int    `json:"line"`
}

func (c comment) String() string {
	about := []string{c.User.Login, strings.ToLower(c.Association), strings.ToLower(c.State), strings.TrimSuffix(fmt.Sprint(c.Path, ":", c.Line), ":0")}
	return fmt.Sprintf("Comment (%s):\n%s", strings.Join(slices.DeleteFunc(about, func(s string) bool { return s == "" }), ", "), c.Body)
}

func (m *manager) comments(ctx context.Context, r *repo.Repo, p pull, f *feedback) (err error) {
	for kind, path := range []string{"/issues/%d/comments", "/pulls/%d/reviews", "/pulls/%d/comments"} {
		err = cmp.Or(err, pages(ctx, m.Repos, r, fmt.Sprintf(path, p.Number), func(page []comment) int {
			for _, item := range page {
				if item.State != "PENDING" && (item.Body != "" || item.State == "CHANGES_REQUESTED") {
					f.add(fmt.Sprint(kind, ":", item.ID), item.String())
				}
			}
			return len(page)
		}))
	}
	return err
}

// failedChecks reads both ways in which a commit is judged: check runs, and the older statuses.
func (m *manager) failedChecks(ctx context.Context, r *repo.Repo, p pull) (failed []string, err error) {
	type verdicts struct {
		Runs []struct {
			Name, Conclusion string
			URL              string `json:"details_url"`
			Output           struct{ Title, Summary string }
		} `json:"check_runs"`
		Statuses []struct {
			Context, State, Description string
			URL                         string `json:"target_url"`
		}
	}
	note := func(name, outcome string, details ...string) {
		if slices.Contains([]string{"failure", "error", "timed_out", "action_required", "startup_failure"}, outcome) {
			failed = append(failed, fmt.Sprintf("Check %s: %s\n%s", name, outcome, strings.TrimSpace(strings.Join(details, "\n"))))
		}
	}
	for _, path := range []string{"/check-runs", "/status"} {
		err = cmp.Or(err, pages(ctx, m.Repos, r, "/commits/"+url.PathEscape(p.Head.SHA)+path, func(page verdicts) int {
			for _, run := range page.Runs {
				note(run.Name, run.Conclusion, run.URL, run.Output.Title, run.Output.Summary)
			}
			for _, status := range page.Statuses {
				note(status.Context, status.State, status.URL, status.Description)
			}
			return len(page.Runs) + len(page.Statuses)
		}))
	}
	return failed, err
}
