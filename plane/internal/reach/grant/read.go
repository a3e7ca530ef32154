package grant

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/squadplane/squad/plane/internal/core/dialer"
)

func (g *Grants) claimed(agent string, t Target, req *http.Request) bool {
	return slices.ContainsFunc(g.rules, func(r Rule) bool { return r.Claim(agent, t, req) != nil })
}

// Decides reports whether a grant allows a GET or a rule answers it, and if so whether it would go
// with a key or to a private network.
func (g *Grants) Decides(agent string, u *url.URL) (decided, private bool) {
	t, err := TargetOf(u)
	if err != nil {
		return false, false
	}
	if g.claimed(agent, t, &http.Request{Method: http.MethodGet, URL: t.URL(u.RawQuery), Header: http.Header{}, Body: http.NoBody}) {
		return true, true
	}
	grant, err := match(g.of(agent), t, http.MethodGet)
	return err == nil, err == nil && grant.private()
}

// private reports whether the grant gives more than anybody on the internet has.
func (g *Grant) private() bool { return g.Key != "" || g.Private }

// HasPrivate reports whether an agent can reach anything with a key, or on a private network.
func (g *Grants) HasPrivate(agent string) bool {
	return slices.ContainsFunc(g.of(agent), (*Grant).private) || slices.ContainsFunc(g.rules, func(r Rule) bool { return r.Serves(agent) })
}

// Read is Transport for a GET that the plane makes for an agent. Without a key, it honours
// web.tls_verify. If vouched, it may go to a public address that no grant names.
func (g *Grants) Read(agent string, req *http.Request, vouched bool) (*http.Response, error) {
	t, err := TargetOf(req.URL)
	grant, _ := match(g.of(agent), t, http.MethodGet)
	if err != nil || g.claimed(agent, t, req) || grant == nil && !vouched || grant != nil && grant.Key != "" {
		return g.Transport(agent).RoundTrip(req)
	}
	req = req.Clone(req.Context())
	req.URL, req.Host = t.URL(req.URL.RawQuery), ""
	resp, err := g.Network.Transport(dialer.Policy{Addresses: addresses(grant != nil && grant.Private), Lax: true}).RoundTrip(req)
	err = refusalFor(t, err)
	g.tally.request(agent, http.MethodGet, t, resp, err)
	return resp, err
}

// Count adds a request that worked, made for an agent outside the grants, to its turn's spend line.
func (g *Grants) Count(agent, host string) { g.tally.count(agent, host) }
