package grant

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// presets are what each package manager reads from by default.
func presets() map[string][]string {
	return map[string][]string{
		"npm":    {"registry.npmjs.org", "registry.yarnpkg.com"},
		"pypi":   {"pypi.org", "files.pythonhosted.org"},
		"go":     {"proxy.golang.org", "sum.golang.org", "storage.googleapis.com/proxy-golang-org-prod/"},
		"crates": {"index.crates.io", "static.crates.io", "crates.io/api/v1/crates"},
		"debian": {"deb.debian.org", "security.debian.org"},
	}
}

func presetNames() []string { return slices.Sorted(maps.Keys(presets())) }

// Opening is something to open, without a key.
type Opening struct {
	// Agent is empty for every agent.
	Agent string
	// Target is host[:port], *.domain, a preset, or a URL, of which only that path is opened.
	Target string
	// ReadOnly allows only GET and HEAD.
	ReadOnly bool
	// Private lets a name resolve to a private address. One that is plainly private needs no saying.
	Private bool
}

// wanted returns the grants that an opening stands for, with no agents yet.
func (o Opening) wanted() (list []*Grant, err error) {
	typed := strings.Trim(strings.TrimSpace(o.Target), `<>"'`)
	targets, preset := presets()[strings.ToLower(typed)]
	if !preset {
		targets = []string{typed}
	}
	for _, target := range targets {
		if !strings.Contains(target, "://") {
			target = "https://" + target
		}
		u, err := url.Parse(target)
		if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" {
			return nil, fault.Invalid.New("that is not a host, an http or https URL, or one of %s", strings.Join(presetNames(), ", "))
		}
		if u.User != nil {
			return nil, fault.Invalid.New("leave the user and password out of the URL; a grant's key carries a secret")
		}
		s := &squadv1.GrantSettings{Host: &u.Host}
		if path := u.EscapedPath(); path != "" && path != "/" {
			s.Paths = []string{path}
		}
		if preset || o.ReadOnly {
			s.Methods = readMethods()
		}
		g, err := compile("", s)
		if err != nil {
			return nil, fault.Invalid.New("%w", err)
		}
		g.Private = o.Private || dialer.PlainlyPrivate(g.host)
		list = append(list, g)
	}
	return list, nil
}

// covers reports whether g allows all that want does.
func (g *Grant) covers(want *Grant) bool {
	outside := func(path string) bool { return !slices.ContainsFunc(g.paths, Target{Path: path}.Under) }
	return g.hasHost(want.host) && (g.port == want.port || g.hasPort(want.port)) && (g.Private || !want.Private) &&
		(len(g.paths) == 0 || len(want.paths) > 0 && !slices.ContainsFunc(want.paths, outside)) &&
		(len(g.methods) == 0 || len(want.methods) > 0 && g.allows(want.methods...))
}

// same reports whether two grants differ only in their names and agents.
func (g *Grant) same(o *Grant) bool {
	return g.Key == o.Key && g.Tunnel == o.Tunnel && g.covers(o) && o.covers(g)
}

// IsOpen reports whether the agent can already reach all of an opening.
func (g *Grants) IsOpen(o Opening) bool {
	wanted, err := o.wanted()
	grants := g.of(o.Agent)
	return err == nil && !slices.ContainsFunc(wanted, func(want *Grant) bool {
		return !slices.ContainsFunc(grants, func(have *Grant) bool { return have.covers(want) })
	})
}

// Open adds grants, or adds the agent to like ones, and returns them.
func (g *Grants) Open(o Opening) (opened []*Grant, err error) {
	wanted, err := o.wanted()
	if err != nil {
		return nil, err
	}
	err = g.Settings.Update(func(next *squadv1.Settings) error {
		have, err := compileAll(next)
		for _, want := range wanted {
			i := slices.IndexFunc(have, want.same)
			if i < 0 {
				want.Name = freeName(next, want.pattern)
			} else {
				want = have[i]
			}
			if o.Agent == "" {
				want.agents = nil
			} else if i < 0 || !want.serves(o.Agent) {
				want.agents = append(want.agents, o.Agent)
			}
			settings.Put(&next.Grants, want.Name, want.settings())
			opened = append(opened, want)
		}
		return err
	})
	return opened, err
}

// freeName needs no quotes as a TOML key.
func freeName(s *squadv1.Settings, p pattern) string {
	base := strings.NewReplacer(".", "-", ":", "-", "*", "any", "[", "", "]", "").Replace(p.hosts())
	name := base
	for n := 2; s.GetGrants()[name] != nil; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}

// close takes an agent off the grants that target names, or with no agent removes them.
func (g *Grants) close(agent, target string) (closed []string, err error) {
	wanted, _ := Opening{Target: target}.wanted() // it may be a grant's name instead
	err = g.Settings.Update(func(next *squadv1.Settings) error {
		have, err := compileAll(next)
		var names []string
		for _, grant := range have {
			if agent != "" && !grant.serves(agent) {
				continue
			}
			names = append(names, grant.Name)
			named := func(w *Grant) bool {
				return w.pattern == grant.pattern && (len(w.paths) == 0 || slices.Equal(w.paths, grant.paths))
			}
			if !strings.EqualFold(grant.Name, target) && !slices.ContainsFunc(wanted, named) {
				continue
			}
			if agent != "" && len(grant.agents) == 0 {
				return fault.Precondition.New("%s is open to every agent; close it for all with /reach drop %s all", grant.hosts(), grant.Name)
			}
			withdraw(next, grant, agent)
			closed = append(closed, grant.Name)
		}
		if err == nil && len(closed) == 0 {
			return fault.NotFound.New("%s has no grant for %.80q; %s", cmp.Or(agent, "the plane"), target, show.Hint(target, names))
		}
		return err
	})
	return closed, err
}

// withdraw removes a grant with its last agent, because one that names nobody serves everybody.
func withdraw(next *squadv1.Settings, grant *Grant, agent string) {
	left := slices.DeleteFunc(grant.agents, func(name string) bool { return name == agent })
	if next.Grants[grant.Name].Agents = left; agent == "" || len(left) == 0 {
		delete(next.Grants, grant.Name)
	}
}

// forget keeps a purged agent's keys from passing to the next agent of that name.
func (g *Grants) forget(_ context.Context, agent string, purge bool) error {
	if g.tally.forget(agent); !purge {
		return nil
	}
	return g.Settings.Update(func(next *squadv1.Settings) error {
		have, err := compileAll(next)
		for _, grant := range have {
			if slices.Contains(grant.agents, agent) {
				withdraw(next, grant, agent)
			}
		}
		return err
	})
}
