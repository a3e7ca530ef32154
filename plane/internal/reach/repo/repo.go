package repo

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const github = "github.com"

// Repo is a repository and what one agent may do there.
type Repo struct {
	// Name is owner/name at github.com, and elsewhere has the host in front.
	Name string
	// Path is owner/name, and URL is what git clones.
	Path, URL string
	// Branches are the patterns that the agent may push. A borrowed repository has none.
	Branches []string
	Issues   bool
	// Key names the secret with the token.
	Key string

	entry    string // its key in the settings
	user     string
	git, api grant.Target
}

// locate reads owner/name, or any address of a repository that people paste. Its error leaves the
// input out, which may contain a token.
func locate(typed string) (grant.Target, error) {
	typed = strings.Trim(strings.TrimSpace(typed), `<>"'`)
	if rest, ok := strings.CutPrefix(typed, "git@"); ok {
		typed = "https://" + strings.Replace(rest, ":", "/", 1)
	} else if first, _, _ := strings.Cut(typed, "/"); !strings.Contains(typed, "://") {
		if !strings.ContainsAny(first, ".:") {
			typed = github + "/" + typed
		}
		typed = "https://" + typed
	}
	bad := errors.New("that is not a repository; give owner/name for GitHub, or its https:// clone address")
	u, err := url.Parse(typed)
	if err != nil {
		return grant.Target{}, bad
	}
	if u.User != nil && u.Scheme != "ssh" {
		return grant.Target{}, errors.New("leave the user and token out of the address; the token is asked for separately")
	}
	t, err := grant.TargetOf(u)
	parts := strings.FieldsFunc(t.Path, func(r rune) bool { return r == '/' })
	if t.Host == github || t.Host == "www."+github {
		if len(parts) < 2 {
			return t, bad
		}
		t.Scheme, t.Host, t.Port = "https", github, "443"
		parts = []string{parts[0], strings.TrimSuffix(parts[1], ".git") + ".git"}
	}
	if t.Path = "/" + strings.Join(parts, "/"); err != nil || len(parts) == 0 || t.Ambiguous() {
		return t, bad
	}
	return t, nil
}

func nameOf(t grant.Target) string {
	return strings.TrimPrefix(t.Authority()+strings.TrimSuffix(t.Path, ".git"), github+"/")
}

// compile checks a repository's settings, and fills in the defaults.
func compile(agent, entry string, s *squadv1.RepoSettings) (r *Repo, err error) {
	r = &Repo{entry: entry, Issues: s.GetIssues(), user: strings.TrimSpace(s.GetUser())}
	if r.git, err = locate(cmp.Or(s.GetUrl(), entry)); err != nil {
		return nil, err
	}
	r.Name, r.URL = nameOf(r.git), r.git.URL("").String()
	r.Path = strings.TrimSuffix(r.git.Path[1:], ".git")
	for _, branch := range s.GetBranches() {
		branch = strings.TrimPrefix(strings.Trim(branch, ` ,"'`), "refs/heads/")
		if !ValidBranch(strings.ReplaceAll(branch, "*", "x")) {
			return nil, fmt.Errorf("%.80q is not a branch; write one like main or %s/*", branch, agent)
		}
		r.Branches = append(r.Branches, branch)
	}
	if len(r.Branches) == 0 {
		r.Branches = []string{agent + "/*"}
	}
	// Hyphens are doubled so that a-b.com is never sent the token of a.b.com.
	key := "GIT_TOKEN_" + strings.NewReplacer(".", "_", ":", "_", "-", "__", "[", "", "]", "").Replace(r.git.Authority())
	user, api := "x-access-token", r.git.Scheme+"://"+r.git.Authority()+"/api/v3"
	switch host := r.git.Host; {
	case host == github:
		key, api = "GITHUB_TOKEN", "https://api."+host
	case strings.HasSuffix(host, ".ghe.com"):
		api = "https://api." + host
	case host == "bitbucket.org":
		user = "x-token-auth"
	}
	if r.user = cmp.Or(r.user, user); strings.ContainsAny(r.user, ":{\r\n") {
		return nil, errors.New("user must be a plain user name")
	}
	if r.Key, err = secret.Name(cmp.Or(s.GetKey(), key)); err != nil {
		return nil, err
	}
	u, err := url.Parse(cmp.Or(strings.TrimSpace(s.GetApi()), api))
	if err == nil {
		r.api, err = grant.TargetOf(u)
	}
	if err != nil {
		return nil, errors.New("api is not an address; write it like https://git.example.com/api/v3")
	}
	r.api.Path = strings.TrimSuffix(r.api.Path, "/")
	return r, nil
}

// ValidBranch follows git-check-ref-format.
func ValidBranch(name string) bool {
	if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || strings.ContainsRune("\x7f~^:?*[\\", r) }) ||
		strings.Contains(name, "..") || strings.Contains(name, "@{") || strings.HasSuffix(name, ".") {
		return false
	}
	return !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock")
	})
}

// Owns reports whether a branch is among those that the agent may push.
func (r *Repo) Owns(branch string) bool {
	return ValidBranch(branch) && slices.ContainsFunc(r.Branches, func(pattern string) bool { return fits(pattern, branch) })
}

// fits matches as a git refspec does: a star also stands for slashes.
func fits(pattern, name string) bool {
	flat := strings.NewReplacer("/", "\x00")
	ok, _ := path.Match(flat.Replace(pattern), flat.Replace(name)) // a checked pattern has only stars
	return ok
}

func (r *Repo) summary() string {
	if len(r.Branches) == 0 {
		return "read only"
	}
	summary := "may push " + strings.Join(r.Branches, " ")
	if r.Issues {
		summary += ", and comment on and label issues"
	}
	return summary
}

func (r *Repo) settings() *squadv1.RepoSettings {
	return &squadv1.RepoSettings{Url: &r.URL, Branches: r.Branches, Issues: &r.Issues, Key: &r.Key, User: &r.user, Api: new(r.api.URL("").String())}
}
