// Package grant decides what an agent may reach, and sends what it may: with the grant's key
// attached on the way out, and masked on the way back. Nothing is allowed that no grant names.
// Grants are settings.
package grant

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Reason is why a request was refused, in a word that programs can match.
type Reason string

// The reasons. Rules have more of their own.
const (
	BadRequest     Reason = "bad_request"
	NoHost         Reason = "no_matching_host"
	NoPort         Reason = "no_matching_port"
	NoPath         Reason = "no_matching_path"
	NoMethod       Reason = "no_matching_method"
	KeyNeedsTLS    Reason = "key_needs_https"
	KeyMissing     Reason = "key_missing"
	PrivateAddress Reason = "private_address"
)

// Refusal is the error for a request that was not sent.
type Refusal struct {
	Reason Reason
	// Advice says what would lift it.
	Advice string
}

func (r *Refusal) Error() string { return fmt.Sprintf("%s: %s", r.Reason, r.Advice) }

// Refuse makes a Refusal.
func Refuse(reason Reason, format string, args ...any) error {
	return &Refusal{Reason: reason, Advice: fmt.Sprintf(format, args...)}
}

// Deps are the parts of the plane that grants use.
type Deps struct {
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Feed     *feed.Feed
	Network  *dialer.Network
}

// Grants keeps the current grants. Call AddRule only before the plane starts.
type Grants struct {
	squadv1.UnimplementedReachServiceServer
	agent.OptionallyScoped
	Deps
	Feature feature.Feature
	tally   *tally
	rules   []Rule
	// lender returns the orchestrator of a worker, which borrows its reach for reading, or "".
	lender func(agent string) string
	// approved maps an agent to the grants that its running turn has from a job's approve_hosts.
	approved sync.Map
	list     atomic.Pointer[[]*Grant]
}

// New loads the grants, and has changes to them checked.
func New(deps Deps) (*Grants, error) {
	g := &Grants{Deps: deps, tally: newTally(deps.Feed.Say), lender: func(name string) string { return deps.Agents.Get(name).GetOrchestrator() }}
	g.Secrets.InUse(g.keys)
	g.Agents.Hook(agent.Hooks{Remove: g.forget})
	g.Feature = feature.Feature{
		Commands: []command.Command{g.command()}, Hooks: feature.Hooks{Begin: g.begin, RoundTrips: g.tally.roundTrips},
		Sections: []feature.Section{{Reveals: policy.Settings | policy.Keys, Text: g.section}},
		Facts:    []feature.Fact{{Label: "reach", Reveals: policy.Settings | policy.Keys, Tell: func(agent string) string { return lines(g.of(agent)) }}},
		Service:  func(s *grpc.Server) { squadv1.RegisterReachServiceServer(s, g) },
	}
	return g, g.Settings.Follow(&g.list, compileAll)
}

func (g *Grants) all() []*Grant { return *g.list.Load() }

func (g *Grants) keys() (names []string) {
	for _, grant := range g.all() {
		if grant.Key != "" {
			names = append(names, grant.Key)
		}
	}
	return names
}

// Lender returns the agent whose reach this one borrows, or "".
func (g *Grants) Lender(agent string) string { return g.lender(agent) }

// of returns the grants that serve an agent. Borrowed ones are cut down to reading.
func (g *Grants) of(agent string) (list []*Grant) {
	lender := g.lender(agent)
	for _, grant := range g.all() {
		if grant.serves(agent) && (lender == "" || len(grant.agents) > 0) {
			list = append(list, grant)
		} else if lender != "" && grant.serves(lender) {
			borrowed := *grant
			borrowed.Tunnel = false
			borrowed.methods = slices.DeleteFunc(readMethods(), func(m string) bool { return !grant.allows(m) })
			if len(borrowed.methods) > 0 {
				list = append(list, &borrowed)
			}
		}
	}
	return append(list, g.standing(agent)...)
}

func (g *Grant) allows(methods ...string) bool {
	return len(g.methods) == 0 || !slices.ContainsFunc(methods, func(m string) bool { return !slices.Contains(g.methods, m) })
}

// Match returns the grant under which an agent may make a request, or a *Refusal. It looks up no
// name, so a match can still be refused as private when it is sent.
func (g *Grants) Match(agent, method string, u *url.URL) (*Grant, error) {
	t, err := TargetOf(u)
	if err != nil {
		return nil, Refuse(BadRequest, "%v", err)
	}
	return match(g.of(agent), t, cmp.Or(method, http.MethodGet))
}

// match refuses with the reason of the grant that came nearest.
func match(grants []*Grant, t Target, methods ...string) (*Grant, error) {
	var best *Grant
	nearest := 0
	for _, grant := range grants {
		switch {
		case !grant.hasHost(t.Host):
		case !grant.hasPort(t.Port):
			nearest = max(nearest, 1)
		case len(grant.paths) > 0 && !slices.ContainsFunc(grant.paths, t.Under):
			nearest = max(nearest, 2)
		case !grant.allows(methods...):
			nearest = max(nearest, 3)
		case grant.Key != "" && t.Scheme != "https" && !grant.Private:
			nearest = 4
		case best == nil || slices.Compare(grant.rank(t), best.rank(t)) > 0 || grant.Private && slices.Equal(grant.rank(t), best.rank(t)):
			best = grant
		}
	}
	if best != nil {
		return best, nil
	}
	open := "the operator can open it with /reach " + t.Authority()
	switch nearest {
	case 0:
		return nil, Refuse(NoHost, "no grant names %s; %s", t.Host, open)
	case 1:
		return nil, Refuse(NoPort, "%s is not open on port %s; %s", t.Host, t.Port, open)
	case 2:
		return nil, Refuse(NoPath, "only other paths of %s are open; %s", t.Authority(), open)
	case 3:
		return nil, Refuse(NoMethod, "this path is not open for %s; the operator can add that to the grant's methods", strings.Join(methods, " and "))
	}
	return nil, errPlain()
}

func errPlain() error {
	return Refuse(KeyNeedsTLS, "a key is never sent over plain HTTP to a public address; use https")
}

// Mode is how a connection to a host and port is to be treated.
type Mode int

// The modes.
const (
	// Shut: every request would be refused.
	Closed Mode = iota
	// Inspected: each request is judged.
	Inspected
	// Tunnelled: the bytes pass untouched.
	Tunnelled
)

// Mode says how an agent's connection to a host and port is treated. A key or a rule for the host
// wins over a tunnel, which would get round it.
func (g *Grants) Mode(agent string, t Target) (mode Mode) {
	if slices.ContainsFunc(g.rules, func(r Rule) bool { return r.Watches(agent, t) }) {
		return Inspected
	}
	for _, grant := range g.of(agent) {
		switch {
		case !grant.hasAddress(t):
		case grant.Key != "":
			return Inspected
		case grant.Tunnel:
			mode = Tunnelled
		default:
			mode = max(mode, Inspected)
		}
	}
	return mode
}
