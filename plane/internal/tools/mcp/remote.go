package mcp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

var errTooLarge = fmt.Errorf("it sent a message of over %d MiB", maxMessage>>20)

// needsLogin is the error for a server that wants an OAuth login, or another.
type needsLogin struct{ challenge []string }

func (*needsLogin) Error() string { return "it needs a login" }

// trip follows the HTTP requests made for one exchange, because the SDK's errors say neither their
// cause nor whether the server got the request.
type trip struct {
	mu     sync.Mutex
	acted  bool
	status int
	cause  error
}

type tripKey struct{}

func (t *trip) within(ctx context.Context) context.Context {
	return context.WithValue(ctx, tripKey{}, t)
}

// outcome says whether any request may have been acted on, and how the last one ended.
func (t *trip) outcome() (acted bool, status int, cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.acted, t.status, t.cause
}

// note records how a request ended, on the trip of its context if there is one.
func note(ctx context.Context, acted bool, status int, cause error) {
	if t, ok := ctx.Value(tripKey{}).(*trip); ok {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.acted, t.status, t.cause = t.acted || acted, status, cause
	}
}

// unsent reports whether a transport's error came before the request could leave.
func unsent(err error) bool {
	op, _ := errors.AsType[*net.OpError](err)
	return op != nil && (op.Op == "dial" || op.Op == "proxyconnect") || errors.Is(err, dialer.ErrPrivate) || errors.Is(err, dialer.ErrPublic) ||
		errors.As(err, new(*grant.Refusal)) || errors.As(err, new(*tls.CertificateVerificationError))
}

// underGrants reports whether a server may be reached only as its holder's sandbox could reach it.
func underGrants(def *squadv1.McpServerSettings) bool {
	return def.GetAddedBy() != "" && !def.GetApproved()
}

func sameOrigin(a, b *url.URL) bool {
	x, errX := grant.TargetOf(a)
	y, errY := grant.TargetOf(b)
	return errX == nil && errY == nil && x.Scheme == y.Scheme && x.Address() == y.Address()
}

// route is the way out for a server's requests and its login's. An address may be private only if
// the operator chose it: the server itself says where its login is. With secret, plain HTTP goes
// only to a private address.
func (l *link) route(secret bool) grant.Sender {
	home, _ := url.Parse(l.def.GetUrl()) // checked when it was set
	return func(req *http.Request) (*http.Response, error) {
		host, plain := req.URL.Hostname(), secret && req.URL.Scheme != "https"
		private := strings.EqualFold(host, home.Hostname()) && (l.def.GetAddedBy() == "" || dialer.PlainlyPrivate(host))
		if opened, err := l.shelf.Grants.Match(l.agent, req.Method, req.URL); err == nil && opened.Private {
			private = true
		}
		policy := dialer.Policy{}
		switch {
		case plain && !private:
			return nil, grant.Refuse(grant.KeyNeedsTLS, "a token is not sent over plain HTTP to %s; use https", host)
		case underGrants(l.def):
			return l.shelf.Grants.Transport(l.agent).RoundTrip(req)
		case plain:
			policy.Addresses = dialer.Private
		case private:
			policy.Addresses = dialer.Any
		}
		resp, err := l.shelf.Network.Transport(policy).RoundTrip(req)
		switch {
		case errors.Is(err, dialer.ErrPrivate):
			err = fmt.Errorf("%w; to allow it, give %s a grant that says private = true", err, host)
		case errors.Is(err, dialer.ErrPublic):
			err = fmt.Errorf("%w, to which a token is not sent over plain HTTP; use https", err)
		}
		return resp, err
	}
}

// client makes the requests of a session.
func (l *link) client() *http.Client {
	return &http.Client{Transport: grant.Sender(func(req *http.Request) (*http.Response, error) {
		ctx := req.Context()
		resp, err := l.authorised(req)
		if err != nil {
			note(ctx, false, 0, err)
			return nil, err
		}
		note(ctx, false, resp.StatusCode, nil)
		media, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")) // the SDK refuses a bad one
		if resp.StatusCode == http.StatusOK && media == "text/html" {
			note(ctx, false, resp.StatusCode, errors.New("it answered with a web page; check its url, which often ends in /mcp or /sse"))
		}
		if resp.StatusCode != http.StatusOK || media != "text/event-stream" {
			resp.Body = bounded(ctx, resp.Body)
		}
		return resp, nil
	})}
}

type boundedBody struct {
	io.ReadCloser
	ctx context.Context
}

func bounded(ctx context.Context, body io.ReadCloser) io.ReadCloser {
	return boundedBody{http.MaxBytesReader(nil, body, maxMessage), ctx}
}

func (b boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.As(err, new(*http.MaxBytesError)) {
		note(b.ctx, true, 0, errTooLarge)
	}
	return n, err
}

// authorised sends a request with the server's login, which it renews once if that is refused.
func (l *link) authorised(req *http.Request) (*http.Response, error) {
	if home, _ := url.Parse(l.def.GetUrl()); !sameOrigin(home, req.URL) {
		return nil, fmt.Errorf("it sends requests on to %s://%s; if you trust that, make it the server's url", req.URL.Scheme, req.URL.Host)
	}
	for refused := ""; ; {
		token, err := l.shelf.tokens.access(req.Context(), l, refused)
		if err != nil {
			return nil, err
		}
		resp, err := l.send(req, token)
		if err != nil {
			return nil, err
		}
		challenge := resp.Header.Values("WWW-Authenticate")
		short := resp.StatusCode == http.StatusForbidden && strings.Contains(strings.Join(challenge, " "), "insufficient_scope")
		if resp.StatusCode != http.StatusUnauthorized && !short {
			return resp, nil
		}
		_ = resp.Body.Close()
		switch keys := secretsOf(l.def); {
		case token == "" && l.def.GetClientId() == "" && len(keys) > 0:
			return nil, fmt.Errorf("it refused the secret %[1]s; store another with `squad key set %[1]s`", keys[0])
		case token == "" || refused != "" || short:
			return nil, &needsLogin{challenge}
		}
		refused, req = token, req.Clone(req.Context())
		if req.GetBody != nil {
			req.Body, _ = req.GetBody() // it is in memory
		}
	}
}

// send makes one request with the server's headers. Each secret among them is masked in the answer.
func (l *link) send(req *http.Request, token string) (*http.Response, error) {
	req = req.Clone(req.Context())
	secrets := map[string]string{} // by the header that takes each
	for name, value := range l.def.GetHeaders() {
		if key := referenced(value); key != "" {
			secrets[name+": "+reference.ReplaceAllLiteralString(value, "{key}")] = key
		} else {
			req.Header.Set(name, value)
		}
	}
	if key := l.def.GetKey(); key != "" {
		secrets[grant.Bearer] = key
	}
	next := l.route(token != "" || len(secrets) > 0)
	attach := func(header, value string) error {
		key, err := grant.NewKey(header, value)
		inner := next
		next = func(req *http.Request) (*http.Response, error) { return key.Send(inner, req) }
		return err
	}
	if token != "" {
		if attach(grant.Bearer, token) != nil {
			return nil, &needsLogin{}
		}
	}
	for header, name := range secrets {
		value, err := l.shelf.Secrets.Get(name)
		if err != nil {
			return nil, err
		}
		if err := attach(header, value); err != nil {
			return nil, fmt.Errorf("the secret %s: %w", name, err)
		}
	}
	resp, err := next(req)
	// A redirect or a 4xx is a request turned away.
	note(req.Context(), err != nil && !unsent(err) || err == nil && (resp.StatusCode < 300 || resp.StatusCode >= 500), 0, nil)
	return resp, err
}
