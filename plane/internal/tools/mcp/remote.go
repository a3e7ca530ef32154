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

// trace records the HTTP requests of one exchange, because the SDK's errors say neither their cause
// nor whether the server got the request.
type trace struct {
	mu     sync.Mutex
	acted  bool
	status int
	cause  error
}

type traceKey struct{}

func (t *trace) within(ctx context.Context) context.Context {
	return context.WithValue(ctx, traceKey{}, t)
}

// outcome says whether any request may have been acted on, and how the last one ended.
func (t *trace) outcome() (acted bool, status int, cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.acted, t.status, t.cause
}

// note records how a request ended, in the trace of its context if there is one.
func note(ctx context.Context, acted bool, status int, cause error) {
	if t, ok := ctx.Value(traceKey{}).(*trace); ok {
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

// underGrants reports whether a server is limited to what its agent's grants allow: an agent added
// it, and the operator has not approved it.
func underGrants(def *squadv1.McpServerSettings) bool {
	return def.GetAddedBy() != "" && !def.GetApproved()
}

func sameOrigin(a, b *url.URL) bool {
	x, errX := grant.TargetOf(a)
	y, errY := grant.TargetOf(b)
	return errX == nil && errY == nil && x.Scheme == y.Scheme && x.Address() == y.Address()
}

// route returns the transport for a server's requests and its login's. It may reach a private
// address only if the operator chose it, because the server itself says where its login is. With
// secret set, plain HTTP may go only to a private address.
func (conn *connection) route(secret bool) grant.Sender {
	home, _ := url.Parse(conn.def.GetUrl()) // checked when it was set
	return func(req *http.Request) (*http.Response, error) {
		host, plain := req.URL.Hostname(), secret && req.URL.Scheme != "https"
		private := strings.EqualFold(host, home.Hostname()) && (conn.def.GetAddedBy() == "" || dialer.PlainlyPrivate(host))
		if opened, err := conn.shelf.Grants.Match(conn.agent, req.Method, req.URL); err == nil && opened.Private {
			private = true
		}
		policy := dialer.Policy{}
		switch {
		case plain && !private:
			return nil, grant.Refuse(grant.KeyNeedsTLS, "a token is not sent over plain HTTP to %s; use https", host)
		case underGrants(conn.def):
			return conn.shelf.Grants.Transport(conn.agent).RoundTrip(req)
		case plain:
			policy.Addresses = dialer.Private
		case private:
			policy.Addresses = dialer.Any
		}
		resp, err := conn.shelf.Network.Transport(policy).RoundTrip(req)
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
func (conn *connection) client() *http.Client {
	return &http.Client{Transport: grant.Sender(func(req *http.Request) (*http.Response, error) {
		ctx := req.Context()
		resp, err := conn.authorised(req)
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
			resp.Body = boundedBody{http.MaxBytesReader(nil, resp.Body, maxMessage), ctx}
		}
		return resp, nil
	})}
}

// boundedBody notes on the exchange that a body was over the limit.
type boundedBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.As(err, new(*http.MaxBytesError)) {
		note(b.ctx, true, 0, errTooLarge)
	}
	return n, err
}

// authorised sends a request with the server's login, which it renews once if that is refused.
func (conn *connection) authorised(req *http.Request) (*http.Response, error) {
	if home, _ := url.Parse(conn.def.GetUrl()); !sameOrigin(home, req.URL) {
		return nil, fmt.Errorf("it sends requests on to %s://%s; if you trust that, make it the server's url", req.URL.Scheme, req.URL.Host)
	}
	for refused := ""; ; {
		token, err := conn.shelf.tokens.access(req.Context(), conn, refused)
		if err != nil {
			return nil, err
		}
		resp, err := conn.send(req, token)
		if err != nil {
			return nil, err
		}
		challenge := resp.Header.Values("WWW-Authenticate")
		short := resp.StatusCode == http.StatusForbidden && strings.Contains(strings.Join(challenge, " "), "insufficient_scope")
		if resp.StatusCode != http.StatusUnauthorized && !short {
			return resp, nil
		}
		_ = resp.Body.Close()
		switch keys := secretsOf(conn.def); {
		case token == "" && conn.def.GetClientId() == "" && len(keys) > 0:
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
func (conn *connection) send(req *http.Request, token string) (*http.Response, error) {
	req = req.Clone(req.Context())
	secrets := map[string]string{} // by the header that takes each
	for name, value := range conn.def.GetHeaders() {
		if key := referenced(value); key != "" {
			secrets[name+": "+reference.ReplaceAllLiteralString(value, "{key}")] = key
		} else {
			req.Header.Set(name, value)
		}
	}
	if key := conn.def.GetKey(); key != "" {
		secrets[grant.Bearer] = key
	}
	next := conn.route(token != "" || len(secrets) > 0)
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
		value, err := conn.shelf.Secrets.Get(name)
		if err != nil {
			return nil, err
		}
		if err := attach(header, value); err != nil {
			return nil, fmt.Errorf("the secret %s: %w", name, err)
		}
	}
	resp, err := next(req)
	// A redirect or a 4xx means that the server did not act on the request.
	note(req.Context(), err != nil && !unsent(err) || err == nil && (resp.StatusCode < 300 || resp.StatusCode >= 500), 0, nil)
	return resp, err
}
