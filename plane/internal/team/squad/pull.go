package squad

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/reach/repo"
)

const (
	pullName = "open_pull_request"
	// GitHub takes 256 characters in a title, and 65,536 in a body. The check is named after ours.
	maxTitle, maxBody = 256, 50_000
)

type pullArgs struct {
	Title string `json:"title"`
	Body  string `json:"body" jsonschema:"Markdown, for the whole round: it replaces the last"`
	Check string `json:"check,omitempty" jsonschema:"The bash command that builds and tests the project, run at its root. Needed once, and only if the operator has set none"`
}

func (m *manager) pullTool() *tool.Tool {
	return tool.New(tool.Spec[pullArgs]{
		Name: pullName, Effects: policy.Effects{Writes: true, Reads: policy.Keys, Acts: true, Sends: true}, Run: m.deliver, Resume: m.deliver,
		Description: "Run the squad's check on your head and, only if it passes, push the round's branch and open its pull request. Calling it again updates the same one.",
		Summary:     func(a pullArgs) string { return strings.TrimSuffix(a.Title+" · check: "+a.Check, " · check: ") },
	})
}

// deliver can run again after a restart: a check that outlived the plane is waited for, the push
// names its commit, and an open pull request is looked for before one is made.
func (m *manager) deliver(ctx context.Context, call tool.Call, a pullArgs) (tool.Result, error) {
	s, err := m.read(call.Agent)
	if err != nil {
		return tool.Result{}, err
	}
	set := m.settings(s.Lead).GetCheck()
	command := cmp.Or(set, script(a.Check), s.Proposed)
	switch a.Title = strings.TrimSpace(a.Title); {
	case a.Title == "" || utf8.RuneCountInString(a.Title) > maxTitle || utf8.RuneCountInString(a.Body) > maxBody || len(command) > maxCommand:
		return tool.Result{}, fault.Invalid.New("give a title of up to %d characters, a body of up to %d, and a check of up to 8 KiB", maxTitle, maxBody)
	case command == "":
		return tool.Result{}, fault.Invalid.New("the operator has set no check, so give one in check: the command that builds and tests the project")
	}
	if over, err := m.roundOver(ctx, s); err != nil {
		return tool.Result{}, err
	} else if over != "" {
		return tool.Result{Text: over + "\nNothing was pushed. Bring over what is still wanted, and call this again.", Failed: true}, nil
	}
	head, failure, err := m.verify(ctx, call, s, command, set == "")
	if failure != "" || err != nil {
		return tool.Result{Text: failure, Failed: true}, err
	}

	said := fmt.Sprintf("The branch is ready: the operator gets it with `squad pull %[2]s --branch %[1]s`.", s.Round.Branch, s.Lead)
	var opened pull
	if s.Repo != "" {
		a.Body += checkNote(command, head, set == "")
		if opened, said, err = m.publish(ctx, s, head, a); err != nil {
			return tool.Result{}, err
		}
	}
	err = m.update(s.Lead, func(now *squad) {
		now.Round.Delivered, now.Round.Owed, s = head, false, now
		if opened.Number != 0 {
			now.Round.Pull, now.Round.PullURL = opened.Number, text.Line(opened.URL, 500)
		}
		now.moved()
	})
	if left := s.names(func(w *worker) bool { return w.State != merged }); len(left) > 0 {
		said += "\nNot merged, and so not in it: the work of " + strings.Join(left, ", ") + "."
	}
	return tool.Result{Text: fmt.Sprintf("The check passed on %s: %s\n%s", short(head), command, said)}, err
}

// verify returns the head if it passes, and otherwise what to tell the orchestrator.
func (m *manager) verify(ctx context.Context, call tool.Call, s *squad, command string, proposed bool) (head, failure string, err error) {
	k := m.checkoutOf(s)
	// The head is read under an id. Read again after a restart, it would fail on files that the check
	// has written.
	if head, err = k.once(ctx, call.ID+"-head", "tip", s.Round.Branch); err == nil {
		err = checkCommit(head)
	}
	if err == nil && s.Repo != "" {
		var ahead string
		if ahead, err = k.git(ctx, "ahead", s.Base); ahead == "0" {
			err = fault.Precondition.New("%s has no commit that %s lacks; merge or commit some work first", s.Round.Branch, s.Base)
		}
	}
	if err == nil && proposed {
		err = m.update(s.Lead, func(s *squad) { s.Proposed = command })
	}
	if err != nil {
		return "", "", err
	}
	for _, step := range [][2]string{{"setup", m.settings(s.Lead).GetSetup()}, {"check", command}} {
		if step[1] == "" {
			continue
		}
		if failure, err = k.shell(ctx, call.ID+"-"+step[0], step[1], call.Stream); err != nil {
			return "", "", err
		} else if failure != "" {
			return "", fmt.Sprintf("The %s failed on %s, so nothing was pushed: %s\n%s", step[0], short(head), step[1], failure), nil
		}
	}
	// If the check changed files, what passed is not the commit.
	after, err := k.commit(ctx, "tip", s.Round.Branch, "no")
	if err == nil && after != head {
		err = errors.New("the head moved")
	}
	if err != nil {
		return "", "", fmt.Errorf("the checkout changed while it was checked, so nothing was pushed: %w", err)
	}
	return head, "", nil
}

func checkNote(command, head string, proposed bool) string {
	whose := "The operator's check"
	if proposed {
		whose = "The check, which the orchestrator chose,"
	}
	return fmt.Sprintf("\n\n---\n%s passed on %s:\n\n    %s\n", whose, head, strings.ReplaceAll(command, "\n", "\n    "))
}

// pull is a pull request, as GitHub's API has it.
type pull struct {
	Number   int    `json:"number"`
	URL      string `json:"html_url"`
	State    string `json:"state"`
	MergedAt string `json:"merged_at"`
	Head     struct {
		Ref string `json:"ref"`
		SHA string `json:"sha"`
	} `json:"head"`
}

// publish pushes the head, and opens or updates the round's pull request where the host has them.
func (m *manager) publish(ctx context.Context, s *squad, head string, a pullArgs) (p pull, said string, _ error) {
	r, err := m.repoOf(s.Lead, s.Repo)
	if err != nil {
		return p, "", err
	}
	branch := s.Round.Branch
	if !r.Owns(branch) {
		return p, "", fault.Refused.New("you may no longer push %s; the operator can allow it with /repo, or start another round", branch)
	}
	done := m.Repos.Permit(s.Lead, r, branch, head)
	// The push has no id: if a restart cuts it off it has failed, and must be made again.
	_, err = m.checkoutOf(s).git(ctx, "push", r.URL, branch, head, s.Round.Delivered)
	if done(); err != nil {
		return p, "", fmt.Errorf("the check passed, but the push failed: %w", err)
	}
	err = m.update(s.Lead, func(s *squad) { s.Round.Delivered = head })
	if err != nil {
		return p, "", err
	}

	p, verb, err := m.upsert(ctx, r, s, a)
	switch {
	case s.Round.Pull == 0 && lacksAPI(r, err):
		return pull{}, fmt.Sprintf("Pushed %s to %s. That host has no pull-request API that squad knows, so tell the operator to merge the branch into %s.", branch, r.URL, s.Base), nil
	case err != nil:
		return p, "", fmt.Errorf("%s is pushed, but its pull request could not be %s: %w", branch, verb, err)
	}
	return p, fmt.Sprintf("Pull request #%d is %s: %s", p.Number, verb, text.Line(p.URL, 500)), nil
}

func (m *manager) upsert(ctx context.Context, r *repo.Repo, s *squad, a pullArgs) (p pull, verb string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, apiWithin)
	defer cancel()
	if p.Number = s.Round.Pull; p.Number == 0 {
		owner, _, _ := strings.Cut(r.Path, "/")
		var open []pull
		if err := m.Repos.Call(ctx, r, http.MethodGet, "/pulls?state=open&head="+url.QueryEscape(owner+":"+s.Round.Branch), nil, &open); err != nil {
			return p, "opened", err
		}
		for _, found := range open {
			if found.Head.Ref == s.Round.Branch {
				p = found
			}
		}
	}
	fields := map[string]string{"title": a.Title, "body": a.Body}
	if p.Number != 0 {
		err := m.Repos.Call(ctx, r, http.MethodPatch, fmt.Sprint("/pulls/", p.Number), fields, &p)
		return p, "updated", err
	}
	fields["head"], fields["base"] = s.Round.Branch, s.Base
	err := m.Repos.Call(ctx, r, http.MethodPost, "/pulls", fields, &p)
	return p, "opened", err
}

// lacksAPI tells a host that is not GitHub from one that is having trouble, or refuses the token.
func lacksAPI(r *repo.Repo, err error) bool {
	if r.Name == r.Path { // github.com
		return false
	}
	if refusal, ok := errors.AsType[*repo.APIError](err); ok {
		passing := refusal.Status >= http.StatusInternalServerError || refusal.Status == http.StatusTooManyRequests
		return !passing && (refusal.Message == "" || refusal.Status == http.StatusNotFound || refusal.Status == http.StatusGone)
	}
	_, page := errors.AsType[*json.SyntaxError](err)
	return page
}
