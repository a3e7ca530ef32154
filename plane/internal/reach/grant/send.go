package grant

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/dialer"
)

// Rule lets a feature decide some requests itself, ahead of the grants.
type Rule interface {
	// Watches reports whether the rule may claim requests to the target's host and port.
	Watches(agent string, t Target) bool
	// Serves reports whether the rule gives the agent anything, which it does with a key.
	Serves(agent string) bool
	// Claim returns what answers a request in place of the grants, or nil. It does not read the body.
	Claim(agent string, t Target, req *http.Request) Sender
}

// Sender answers a request, or refuses it with a *Refusal.
type Sender func(*http.Request) (*http.Response, error)

// RoundTrip makes it a transport.
func (s Sender) RoundTrip(req *http.Request) (*http.Response, error) { return s(req) }

// AddRule adds a rule.
func (g *Grants) AddRule(r Rule) { g.rules = append(g.rules, r) }

// Transport sends requests as an agent, exactly as if they had come from its sandbox: judged, keyed,
// masked, reported on the feed and counted. A request that may not go fails with a *Refusal.
func (g *Grants) Transport(agent string) http.RoundTripper {
	return Sender(func(req *http.Request) (*http.Response, error) {
		method := cmp.Or(req.Method, http.MethodGet)
		t, err := TargetOf(req.URL)
		var resp *http.Response
		if err != nil {
			err = Refuse(BadRequest, "%v", err)
		} else {
			req = req.Clone(req.Context())
			req.Method, req.URL, req.Host = method, t.URL(req.URL.RawQuery), ""
			resp, err = g.send(agent, t, req)
		}
		if err = refusalFor(t, err); err != nil && req.Body != nil {
			_ = req.Body.Close()
		}
		g.tally.request(agent, method, t, resp, err)
		return resp, err
	})
}

func (g *Grants) send(agent string, t Target, req *http.Request) (*http.Response, error) {
	// Any other protocol, such as h2c, would carry requests that nobody judged.
	if !strings.EqualFold(strings.Join(req.Header.Values("Upgrade"), ","), "websocket") {
		req.Header.Del("Upgrade")
		req.Header.Del("Connection")
	}
	for _, rule := range g.rules {
		if send := rule.Claim(agent, t, req); send != nil {
			return send(req)
		}
	}
	grant, err := match(g.of(agent), t, Methods(req)...)
	if err != nil {
		return nil, err
	}
	if grant.Key == "" {
		return g.Network.Transport(dialer.Policy{Addresses: addresses(grant.Private)}).RoundTrip(req)
	}
	return g.Keyed(grant.Key, grant.header, grant.Private)(req)
}

// Allows reports whether a request to u is still for a rule or a grant to answer.
func (g *Grants) Allows(agent string, u *url.URL, req *http.Request) bool {
	t, err := TargetOf(u)
	if err != nil {
		return false
	}
	_, err = match(g.of(agent), t, Methods(req)...)
	return err == nil || g.claimed(agent, t, req)
}

// Methods lists every method that a request could act as.
func Methods(req *http.Request) []string {
	methods := []string{req.Method}
	for name, values := range req.Header {
		switch strings.ToLower(strings.ReplaceAll(name, "_", "-")) {
		case "x-http-method-override", "x-http-method", "x-method-override":
			for _, value := range values {
				methods = append(methods, strings.ToUpper(value))
			}
		case "upgrade":
			if strings.EqualFold(req.Header.Get(name), "websocket") {
				methods = append(methods, http.MethodPost) // it can write
			}
		}
	}
	return methods
}

func addresses(private bool) dialer.Addresses {
	if private {
		return dialer.Any
	}
	return dialer.Public
}

// Keyed sends with the named secret attached as header says, and masks it in the answer. It asks no
// grant: the caller has decided where the request goes. Plain HTTP goes only to a private address.
func (g *Grants) Keyed(name, header string, private bool) Sender {
	return func(req *http.Request) (*http.Response, error) {
		value, err := g.Secrets.Get(name)
		if err != nil {
			return nil, Refuse(KeyMissing, "%v", err)
		}
		key, err := NewKey(header, value)
		if err != nil {
			return nil, Refuse(KeyMissing, "the secret %s: %v", name, err)
		}
		policy := dialer.Policy{Addresses: addresses(private)}
		if req.URL.Scheme != "https" {
			if policy.Addresses = dialer.Private; !private {
				return nil, errPlain()
			}
		}
		return key.Send(g.Network.Transport(policy), req)
	}
}

func refusalFor(t Target, err error) error {
	switch {
	case errors.Is(err, dialer.ErrPrivate):
		return Refuse(PrivateAddress, "%s is at %v; its grant must say private = true", t.Host, dialer.ErrPrivate)
	case errors.Is(err, dialer.ErrPublic):
		return errPlain()
	}
	return err
}

// Tunnel connects to a host and port whose mode is Tunnelled, or returns a *Refusal.
func (g *Grants) Tunnel(ctx context.Context, agent string, t Target) (conn net.Conn, err error) {
	if g.Mode(agent, t) == Tunnelled {
		private := slices.ContainsFunc(g.of(agent), func(grant *Grant) bool { return grant.hasAddress(t) && grant.Tunnel && grant.Private })
		conn, err = g.Network.Dial(ctx, t.Address(), addresses(private))
	} else {
		err = Refuse(NoHost, "no grant opens a tunnel to %s", t.Address())
	}
	err = refusalFor(t, err)
	t.Path = ""
	g.tally.request(agent, http.MethodConnect, t, &http.Response{StatusCode: http.StatusOK}, err)
	return conn, err
}

// Report puts a failure of an agent's traffic on the feed, unless it is flooding it.
func (g *Grants) Report(agent, text string) { g.tally.report(agent, text) }
