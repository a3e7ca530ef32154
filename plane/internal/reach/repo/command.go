package repo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/command"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// command returns /repo. An agent can ask for none of it.
func (r *Repos) command() command.Command {
	return command.Command{
		Name: "repo", Usage: "[OWNER/NAME|URL [BRANCH…] [issues]|drop NAME]",
		Summary: "the git repositories it holds, and which branches it may push",
		Run:     r.run,
		Complete: func(c command.Call) []*squadv1.Completion {
			switch {
			case len(c.Args) == 0:
				return command.Words(append(names(r.Of(c.Agent)), "drop")...)
			case c.Arg(0) == "drop":
				return command.Words(names(r.Of(c.Agent))...)
			}
			return command.Words(c.Agent+"/*", "issues")
		},
	}
}

func (r *Repos) run(ctx context.Context, c command.Call) (string, error) {
	switch {
	case len(c.Args) == 0:
		return r.table(c.Agent), nil
	case c.Arg(0) == "drop" && len(c.Args) != 2:
		return "", command.ErrUsage
	case c.Arg(0) == "drop":
		name, err := r.drop(c.Agent, c.Args[1])
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%s no longer holds %s. Its clone and the token are kept.", c.Agent, name), nil
	}
	words := strings.Fields(strings.ReplaceAll(strings.Join(c.Args[1:], " "), ",", " "))
	branches := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return strings.EqualFold(word, "issues") })
	repo, err := r.give(c.Agent, c.Args[0], branches, len(branches) < len(words))
	if err != nil {
		return "", err
	}
	said := fmt.Sprintf("%s holds %s, and %s.", c.Agent, repo.Name, repo.summary())
	if problem := r.probe(ctx, repo); problem != "" {
		said += "\nBut " + problem + "."
	}
	return said, nil
}

func (r *Repos) table(agent string) string {
	var rows []string
	for _, repo := range r.Of(agent) {
		rows = append(rows, strings.TrimSpace(repo.Name+"\t"+repo.summary()+"\t"+r.problem(repo)))
	}
	if len(rows) == 0 {
		return agent + " holds no repository. Give it one with /repo OWNER/NAME."
	}
	return command.Columns(rows)
}

// ListRepos implements RepoService.
func (r *Repos) ListRepos(_ context.Context, req *squadv1.ListReposRequest) (*squadv1.ListReposResponse, error) {
	agents := r.Agents.Names()
	if req.GetAgent() != "" {
		name, err := r.Agents.Resolve(req.GetAgent())
		if err != nil {
			return nil, err
		}
		agents = []string{name}
	}
	resp := &squadv1.ListReposResponse{}
	for _, agent := range agents {
		for _, repo := range r.Of(agent) {
			resp.Repos = append(resp.Repos, repo.message(agent, r.problem(repo)))
		}
	}
	return resp, nil
}

func (r *Repo) message(agent, problem string) *squadv1.Repo {
	return &squadv1.Repo{Agent: agent, Name: r.Name, Settings: r.settings(), Problem: problem}
}

// HoldRepo implements RepoService.
func (r *Repos) HoldRepo(ctx context.Context, req *squadv1.HoldRepoRequest) (*squadv1.HoldRepoResponse, error) {
	agent, err := r.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	repo, err := r.give(agent, req.GetRepo(), req.GetBranches(), req.GetIssues())
	if need, ok := errors.AsType[*command.NeedSecret](err); ok {
		return &squadv1.HoldRepoResponse{NeedSecret: need.Name}, nil
	}
	if err != nil {
		return nil, err
	}
	return &squadv1.HoldRepoResponse{Repo: repo.message(agent, r.probe(ctx, repo))}, nil
}

// DropRepo implements RepoService.
func (r *Repos) DropRepo(_ context.Context, req *squadv1.DropRepoRequest) (*squadv1.DropRepoResponse, error) {
	agent, err := r.Agents.Resolve(req.GetAgent())
	if err == nil {
		_, err = r.drop(agent, req.GetRepo())
	}
	return &squadv1.DropRepoResponse{}, err
}
