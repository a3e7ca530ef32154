// Package repo lets agents use git repositories with no token of their own. It stands in the proxy,
// ahead of the grants: it adds the token, reads every ref of a push, and opens only the part of
// GitHub's API that cannot write around the branch rule. Repositories are settings.
package repo

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxRepos     = 100
	probeTimeout = 5 * time.Second
)

// Deps are the parts of the plane that repositories use.
type Deps struct {
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Grants   *grant.Grants
}

// Repos keeps every agent's repositories. Call Restrain only before the plane starts.
type Repos struct {
	squadv1.UnimplementedRepoServiceServer
	Deps
	Feature    feature.Feature
	restraints []func(agent string) string
	byAgent    atomic.Pointer[map[string][]*Repo]

	mu      sync.Mutex
	permits map[*permit]struct{}
}

type permit struct{ agent, repo, branch, commit string }

// New loads the repositories, and puts their rules ahead of the grants.
func New(deps Deps) (*Repos, error) {
	r := &Repos{Deps: deps, permits: map[*permit]struct{}{}}
	r.Grants.AddRule(r)
	r.Secrets.InUse(r.keys)
	r.Feature = feature.Feature{
		Commands: []command.Command{r.command()}, Sections: []feature.Section{{Reveals: policy.Keys, Text: r.section}},
		Facts:   []feature.Fact{{Label: "repositories", Reveals: policy.Keys, Tell: r.describe}},
		Service: func(g *grpc.Server) { squadv1.RegisterRepoServiceServer(g, r) },
	}
	return r, r.Settings.Follow(&r.byAgent, compileAll)
}

func compileAll(s *squadv1.Settings) (map[string][]*Repo, error) {
	byAgent := map[string][]*Repo{}
	for name, own := range s.GetAgents() {
		if len(own.GetRepos()) > maxRepos {
			return nil, fmt.Errorf("agents.%s.repos: an agent can hold %d repositories; drop some", name, maxRepos)
		}
		for _, entry := range slices.Sorted(maps.Keys(own.GetRepos())) {
			repo, err := compile(name, entry, own.GetRepos()[entry])
			if err == nil && find(byAgent[name], repo.Name) != nil {
				err = fmt.Errorf("%s is listed twice; keep one", repo.Name)
			}
			if err != nil {
				return nil, fmt.Errorf("agents.%s.repos.%.80q: %w", name, entry, err)
			}
			byAgent[name] = append(byAgent[name], repo)
		}
	}
	return byAgent, nil
}

func find(list []*Repo, name string) *Repo {
	for _, repo := range list {
		if strings.EqualFold(repo.Name, name) {
			return repo
		}
	}
	return nil
}

func (r *Repos) keys() (names []string) {
	for _, list := range *r.byAgent.Load() {
		for _, repo := range list {
			names = append(names, repo.Key)
		}
	}
	return names
}

// Of returns an agent's repositories, then those that it borrows for reading. They are shared:
// do not change them.
func (r *Repos) Of(agent string) []*Repo {
	byAgent := *r.byAgent.Load()
	list := slices.Clip(byAgent[agent])
	for _, repo := range byAgent[r.Grants.Lender(agent)] {
		if find(list, repo.Name) == nil {
			borrowed := *repo
			borrowed.Branches, borrowed.Issues = nil, false
			list = append(list, &borrowed)
		}
	}
	return list
}

// Find returns the repository that an agent has under a name or an address, or nil.
func (r *Repos) Find(agent, typed string) *Repo {
	if at, err := locate(typed); err == nil {
		if repo := find(r.Of(agent), nameOf(at)); repo != nil {
			return repo
		}
	}
	for _, repo := range r.Of(agent) {
		if strings.EqualFold(repo.Path, typed) {
			return repo
		}
	}
	return nil
}

// Restrain lets a feature forbid an agent's own pushes and pull requests. why returns the reason to
// give it, or "". It must answer from memory.
func (r *Repos) Restrain(why func(agent string) string) { r.restraints = append(r.restraints, why) }

// restraint returns the first reason why an agent may not push, or "".
func (r *Repos) restraint(agent string) (reason string) {
	for _, why := range r.restraints {
		reason = cmp.Or(reason, why(agent))
	}
	return reason
}

// Permit lets a push of one branch through from an agent's sandbox until done is called, whatever
// its branches and restraint. With a commit id, only that commit can be pushed.
func (r *Repos) Permit(agent string, repo *Repo, branch, commit string) (done func()) {
	p := &permit{agent, repo.Name, branch, commit}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.permits[p] = struct{}{}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.permits, p)
	}
}

func (r *Repos) permitted(agent string, repo *Repo, branch, commit string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range r.permits {
		if p.agent == agent && p.repo == repo.Name && p.branch == branch && (p.commit == "" || p.commit == commit) {
			return true
		}
	}
	return false
}

// give adds a repository to an agent, or changes what it may do there. If there is no token yet, it
// does nothing and returns a *command.NeedSecret.
func (r *Repos) give(agent, typed string, branches []string, issues bool) (repo *Repo, err error) {
	at, err := locate(typed)
	if err != nil {
		return nil, fault.Invalid.New("%w", err)
	}
	err = r.Settings.UpdateAgent(agent, func(own *squadv1.AgentSettings) error {
		entry, s := nameOf(at), &squadv1.RepoSettings{}
		if old := find((*r.byAgent.Load())[agent], entry); old != nil {
			entry, s = old.entry, own.GetRepos()[old.entry]
		}
		s.Url, s.Branches, s.Issues = new(at.URL("").String()), branches, nil
		if issues {
			s.Issues = &issues
		}
		if repo, err = compile(agent, entry, s); err != nil {
			return fault.Invalid.New("%w", err)
		}
		if r.Secrets.Source(repo.Key) == squadv1.SecretSource_SECRET_SOURCE_UNSPECIFIED {
			why := fmt.Sprintf("%s needs a token that can read and write its contents and pull requests. The plane keeps it; %s never sees it.", repo.Name, agent)
			return &command.NeedSecret{Name: repo.Key, Why: why}
		}
		settings.Put(&own.Repos, entry, s)
		return nil
	})
	return repo, err
}

// drop takes a repository from an agent.
func (r *Repos) drop(agent, typed string) (name string, err error) {
	if at, err := locate(typed); err == nil {
		name = nameOf(at)
	}
	return name, r.Settings.UpdateAgent(agent, func(own *squadv1.AgentSettings) error {
		list := (*r.byAgent.Load())[agent]
		repo := find(list, name)
		if repo == nil {
			return fault.NotFound.New("%s does not hold that repository; %s", agent, show.Hint(name, names(list)))
		}
		delete(own.Repos, repo.entry)
		return nil
	})
}

func names(list []*Repo) (names []string) {
	for _, repo := range list {
		names = append(names, repo.Name)
	}
	return names
}

// probe says what would keep a push from working, so that a wrong name or token shows at once.
func (r *Repos) probe(ctx context.Context, repo *Repo) string {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, repo.URL+"/info/refs?service="+receivePack, nil)
	if err != nil {
		return err.Error()
	}
	resp, err := r.gitSender(repo)(req)
	if err != nil {
		return fmt.Sprintf("it could not be reached just now: %v", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return ""
	}
	return fmt.Sprintf("%s answered %d when asked about pushing; check the name, and replace a wrong token with `squad key set %s`", repo.git.Authority(), resp.StatusCode, repo.Key)
}

func (r *Repos) problem(repo *Repo) string {
	if _, err := r.Secrets.Get(repo.Key); err != nil {
		return err.Error()
	}
	return ""
}

// describe lists an agent's repositories, one a line.
func (r *Repos) describe(agent string) string {
	var lines []string
	for _, repo := range r.Of(agent) {
		lines = append(lines, fmt.Sprintf("%s (%s)", repo.Name, repo.summary()))
	}
	return strings.Join(lines, "\n")
}

func (r *Repos) section(_ *store.Tx, agent string) (string, error) {
	list := ""
	for _, repo := range r.Of(agent) {
		list += fmt.Sprintf("\n- %s: %s. Its GitHub API, if it has one: %s", repo.URL, repo.summary(), repo.endpoint("").URL(""))
	}
	if list == "" {
		return "", nil
	}
	return "# Repositories\n\nClone and push these with plain git, and call their REST API with curl. The proxy adds the token, so send none. " +
		"Through the API you can read, open a pull request from a branch that you may push (POST /pulls with title, head, base and body), and edit or comment on it; " +
		"merging, other writes and GraphQL are refused. Only the operator can give you another repository.\n" + list, nil
}
