package repo

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/reach/grant"
)

// The reasons that these rules give.
const (
	branchRule grant.Reason = "branch_not_allowed"
	repoRule   grant.Reason = "repo_rule"
)

// Watches implements grant.Rule.
func (r *Repos) Watches(agent string, t grant.Target) bool {
	return slices.ContainsFunc(r.Of(agent), func(repo *Repo) bool { return sameHost(t, repo.git) || sameHost(t, repo.api) })
}

// Serves implements grant.Rule.
func (r *Repos) Serves(agent string) bool { return len(r.Of(agent)) > 0 }

func sameHost(a, b grant.Target) bool { return a.Host == b.Host && a.Port == b.Port }

// below returns what follows a prefix in a path, read as loosely as any server might: what is
// claimed by mistake is only judged more strictly, and what is missed would go to the grants.
func below(escaped, prefix string) (rest string, ok bool) {
	loose := func(p string) string {
		decoded, _ := url.PathUnescape(p) // a Target's path is valid
		return strings.TrimSuffix(path.Clean("/"+strings.ReplaceAll(decoded, `\`, "/")), "/")
	}
	whole, prefix := loose(escaped), loose(prefix)
	if len(whole) < len(prefix) || !strings.EqualFold(whole[:len(prefix)], prefix) {
		return "", false
	}
	rest = whole[len(prefix):]
	return rest, rest == "" || rest[0] == '/'
}

func reads(req *http.Request) bool {
	return !slices.ContainsFunc(grant.Methods(req), func(m string) bool { return m != http.MethodGet && m != http.MethodHead })
}

func refuse(format string, args ...any) grant.Sender {
	return func(*http.Request) (*http.Response, error) { return nil, grant.Refuse(repoRule, format, args...) }
}

// Claim implements grant.Rule.
func (r *Repos) Claim(agent string, t grant.Target, req *http.Request) (send grant.Sender) {
	for _, repo := range r.Of(agent) {
		if !sameHost(t, repo.git) && !sameHost(t, repo.api) {
			continue
		}
		if t.Ambiguous() {
			return refuse("the path could be read in more than one way")
		}
		if rest, ok := below(t.Path, repo.endpoint("").Path); ok && sameHost(t, repo.api) {
			return func(req *http.Request) (*http.Response, error) { return r.serveAPI(agent, repo, t, rest, req) }
		}
		for _, root := range []string{repo.Path, repo.Path + ".git"} {
			if rest, ok := below(t.Path, root); ok && sameHost(t, repo.git) {
				if git := r.claimGit(agent, repo, rest, req); git != nil {
					return git
				}
				if !reads(req) {
					send = refuse("%s is written to only by git push", repo.Name)
				}
			}
		}
		if sameHost(t, repo.api) && !reads(req) && unnamed(t, repo) {
			send = refuse("this could write to %s without naming it; use its REST API at %s", repo.Name, repo.endpoint("").URL(""))
		}
	}
	return send
}

// unnamed reports whether a path is one of the API's ways to a repository other than by its name.
func unnamed(t grant.Target, repo *Repo) bool {
	return slices.ContainsFunc([]string{"/graphql", "/../graphql", "/repositories"}, func(route string) bool {
		_, ok := below(t.Path, repo.api.Path+route)
		return ok
	})
}

// gitSender may reach a private address: the operator named the host, and its certificate is checked.
func (r *Repos) gitSender(repo *Repo) grant.Sender {
	return r.Grants.Keyed(repo.Key, "Authorization: Basic "+repo.user+":{key}", true)
}

// claimGit takes git's own requests, and sends them to the address that the operator gave.
func (r *Repos) claimGit(agent string, repo *Repo, rest string, req *http.Request) grant.Sender {
	to, query := repo.git, ""
	to.Path += rest
	send := r.gitSender(repo)
	switch service := req.URL.Query().Get("service"); {
	case rest == "/info/refs" && reads(req) && (service == uploadPack || service == receivePack):
		query = "service=" + service
	case rest == "/"+uploadPack && req.Method == http.MethodPost:
	case rest == "/"+receivePack && req.Method == http.MethodPost:
		send = func(req *http.Request) (*http.Response, error) { return r.servePush(agent, repo, req) }
	default:
		return nil
	}
	return func(req *http.Request) (*http.Response, error) {
		req.URL = to.URL(query)
		return send(req)
	}
}
