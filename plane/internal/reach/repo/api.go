package repo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/reach/grant"
)

const (
	maxRequest = 1 << 20
	maxAnswer  = 16 << 20
)

// endpoint is an escaped path under the repository's API.
func (r *Repo) endpoint(path string) grant.Target {
	t := r.api
	t.Path += "/repos/" + r.Path + path
	return t
}

func (r *Repos) apiSender(repo *Repo) grant.Sender {
	return r.Grants.Keyed(repo.Key, grant.Bearer, true)
}

// APIError is an answer of the API that is not a success.
type APIError struct {
	Status  int
	Message string `json:"message"`
	Errors  []struct {
		Message string `json:"message"`
	} `json:"errors"`
}

func (e *APIError) Error() string {
	said := e.Message
	for _, detail := range e.Errors {
		said = strings.TrimSuffix(said+": "+detail.Message, ": ")
	}
	return fmt.Sprintf("the repository's API answered %d %s", e.Status, text.Line(said, 500))
}

// Call makes the plane's own request to a repository's API, with its token and none of the agent's
// rules. path follows /repos/OWNER/NAME, is escaped, and may have a query. in and out are JSON, and
// may be nil. A refusal by the host is an *APIError.
func (r *Repos) Call(ctx context.Context, repo *Repo, method, path string, in, out any) error {
	path, query, _ := strings.Cut(path, "?")
	req, err := http.NewRequestWithContext(ctx, method, repo.endpoint(path).URL(query).String(), nil)
	if err == nil && in != nil {
		err = setJSON(req, in)
	}
	if err != nil {
		return err
	}
	req.Header.Set("Accept", "application/vnd.github+json")
	req.Header.Set("User-Agent", "squad")
	resp, err := r.apiSender(repo)(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer := json.NewDecoder(io.LimitReader(resp.Body, maxAnswer))
	if resp.StatusCode >= http.StatusMultipleChoices {
		failure := &APIError{}
		_ = answer.Decode(failure) // the status alone will do
		failure.Status = resp.StatusCode
		return failure
	}
	if out == nil {
		return nil
	}
	return answer.Decode(out)
}

func setJSON(req *http.Request, value any) error {
	body, err := json.Marshal(value)
	req.Body, req.ContentLength, req.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	req.Header.Set("Content-Type", "application/json")
	return err
}

// serveAPI judges an agent's request. rest is the decoded path below the repository.
func (r *Repos) serveAPI(agent string, repo *Repo, t grant.Target, rest string, req *http.Request) (*http.Response, error) {
	// What goes out is spelt in one way only, so the host reads the path as it was judged.
	root := repo.endpoint("").Path
	if len(t.Path) < len(root) || !strings.EqualFold(t.Path[:len(root)], root) || strings.Contains(t.Path, "//") {
		return nil, grant.Refuse(repoRule, "write the address as %s", repo.endpoint("").URL(""))
	}
	to := repo.endpoint(t.Path[len(root):])
	if reads(req) {
		if first, _, _ := strings.Cut(strings.ToLower(strings.TrimPrefix(rest, "/")), "/"); first == "hooks" || first == "keys" {
			return nil, grant.Refuse(repoRule, "a repository's webhooks and deploy keys are not open to agents")
		}
		req.URL = to.URL(req.URL.RawQuery)
		return r.apiSender(repo)(req)
	}
	// GitHub takes parameters from the query too, so a write goes without one.
	req.URL = to.URL("")
	if err := r.judgeWrite(agent, repo, strings.Split(strings.TrimPrefix(t.Path[len(root):], "/"), "/"), req); err != nil {
		return nil, err
	}
	return r.apiSender(repo)(req)
}

func (r *Repos) judgeWrite(agent string, repo *Repo, parts []string, req *http.Request) error {
	shape := slices.Clone(parts)
	for i, part := range shape {
		if part != "" && strings.Trim(part, "0123456789") == "" {
			shape[i] = "#"
		}
	}
	if len(shape) == 4 && shape[2] == "labels" {
		shape[3] = "NAME"
	}
	switch strings.Join(grant.Methods(req), "+") + " " + strings.Join(shape, "/") {
	case "POST pulls":
		return r.judgeNewPull(agent, repo, req)
	case "POST issues/#/comments":
		if repo.Issues {
			return nil
		}
		return r.judgeOwnPull(req.Context(), agent, repo, parts[1])
	case "PATCH pulls/#", "POST pulls/#/comments/#/replies", "POST pulls/#/requested_reviewers":
		return r.judgeOwnPull(req.Context(), agent, repo, parts[1])
	case "POST issues/#/labels", "PUT issues/#/labels", "DELETE issues/#/labels", "DELETE issues/#/labels/NAME":
		if repo.Issues {
			return nil
		}
		return grant.Refuse(repoRule, "issues are read-only; the operator can add the word issues to /repo %s", repo.Name)
	}
	return grant.Refuse(repoRule, "the API of %s is open for reading and for pull requests from %s's branches; change files with git push", repo.Name, agent)
}

// judgeNewPull sends on what it read and not what came, so that the host cannot find another head
// in a repeated or oddly spelt field.
func (r *Repos) judgeNewPull(agent string, repo *Repo, req *http.Request) error {
	var pull struct {
		Title     string `json:"title"`
		Head      string `json:"head"`
		Base      string `json:"base"`
		Body      string `json:"body,omitempty"`
		Draft     *bool  `json:"draft,omitempty"`
		CanModify *bool  `json:"maintainer_can_modify,omitempty"`
	}
	if req.Body == nil {
		req.Body = http.NoBody
	}
	defer req.Body.Close()
	in := json.NewDecoder(io.LimitReader(req.Body, maxRequest))
	in.DisallowUnknownFields()
	if err := in.Decode(&pull); err != nil {
		return grant.Refuse(repoRule, "a pull request is at most 1 MiB of JSON with title, head, base, body and draft (%v)", err)
	}
	owner, _, _ := strings.Cut(repo.Path, "/")
	if user, branch, ok := strings.Cut(pull.Head, ":"); ok && strings.EqualFold(user, owner) {
		pull.Head = branch
	}
	if why := r.branchObjection(agent, repo, pull.Head); why != "" {
		return grant.Refuse(branchRule, "no pull request from %.100q: %s", pull.Head, why)
	}
	req.Header.Del("Content-Encoding")
	return setJSON(req, pull)
}

// judgeOwnPull asks the host which branch a pull request comes from.
func (r *Repos) judgeOwnPull(ctx context.Context, agent string, repo *Repo, number string) error {
	var pull struct {
		Head struct {
			Ref  string `json:"ref"`
			Repo struct {
				FullName string `json:"full_name"`
			} `json:"repo"`
		} `json:"head"`
	}
	err := r.Call(ctx, repo, http.MethodGet, "/pulls/"+number, nil, &pull)
	if failure, ok := errors.AsType[*APIError](err); ok && failure.Status == http.StatusNotFound {
		return grant.Refuse(repoRule, "#%s is not a pull request; to comment on issues, the operator adds the word issues to /repo %s", number, repo.Name)
	}
	if err != nil {
		return err
	}
	why := r.branchObjection(agent, repo, pull.Head.Ref)
	if !strings.EqualFold(pull.Head.Repo.FullName, repo.Path) {
		why = "it comes from a fork"
	}
	if why != "" {
		return grant.Refuse(branchRule, "#%s is not %s's to change: %s", number, agent, why)
	}
	return nil
}
