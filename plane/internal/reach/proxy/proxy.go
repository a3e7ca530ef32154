// Package proxy is the HTTP proxy at the far end of each sandbox's link: its only way out. It
// terminates TLS, so that package grant judges the real host and path.
package proxy

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/reach/grant"
)

const (
	maxHeader     = 128 << 10
	headerTimeout = time.Minute
	idleTimeout   = 2 * time.Minute
)

// Proxy serves the sandboxes' connections.
type Proxy struct {
	grants    *grant.Grants
	authority *authority
	buffers   buffers
	// quiet drops net/http's remarks on broken connections, with which a sandbox could fill the log.
	quiet *log.Logger

	mu    sync.Mutex
	flows map[*flow]struct{}
}

// flow is a request or tunnel in progress.
type flow struct {
	allowed func() bool
	cut     func()
}

// New returns the proxy, making the plane's CA on first use. Call it after the grants have their rules.
func New(db *store.DB, vault *secret.Vault, grants *grant.Grants) (*Proxy, error) {
	ca, err := openAuthority(db, vault)
	if err != nil {
		return nil, fmt.Errorf("the proxy's certificate authority: %w", err)
	}
	p := &Proxy{grants: grants, authority: ca, quiet: log.New(io.Discard, "", 0), flows: map[*flow]struct{}{}}
	// Listeners run in order, so the grants and their rules have followed a change by then.
	grants.Settings.OnChange(p.review)
	return p, nil
}

// Authority is the certificate that sandboxes must trust, in PEM form.
func (p *Proxy) Authority() string { return p.authority.pem() }

// client is one connection from an agent's sandbox.
type client struct {
	agent string
	conn  net.Conn // beneath any TLS
}

// Serve answers one connection from an agent's sandbox, until it ends.
func (p *Proxy) Serve(agent string, conn net.Conn) {
	c := client{agent, conn}
	p.serveHTTP(conn, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodConnect:
			p.connect(c, w, r)
		case !r.URL.IsAbs():
			http.Error(w, "This is squad's proxy. Name it in HTTP_PROXY and HTTPS_PROXY.", http.StatusBadRequest)
		default:
			p.forward(c, r.URL, w, r)
		}
	})
}

// serveHTTP sets no limit on how long a body or an answer may take.
func (p *Proxy) serveHTTP(conn net.Conn, handler http.HandlerFunc) {
	server := &http.Server{Handler: handler, MaxHeaderBytes: maxHeader, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ErrorLog: p.quiet}
	_ = server.Serve(listenOnce(conn)) // it ends with the connection
}

func (p *Proxy) forward(c client, to *url.URL, w http.ResponseWriter, r *http.Request) {
	ctx, done := p.watch(r.Context(), c, func() bool { return p.grants.Allows(c.agent, to, r) })
	defer done()
	w.Header()["Content-Type"] = nil // not guessed if the host sent none
	proxy := httputil.ReverseProxy{
		Rewrite:   func(pr *httputil.ProxyRequest) { pr.Out.URL = to },
		Transport: p.grants.Transport(c.agent), FlushInterval: -1, BufferPool: &p.buffers, ErrorLog: p.quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, err) },
	}
	// ServeHTTP panics if the answer breaks off, and net/http would then close the connection cleanly.
	whole := false
	defer func() {
		if !whole {
			reset(c.conn)
		}
	}()
	proxy.ServeHTTP(w, r.WithContext(ctx))
	whole = true
}

// fail answers in plain text, which curl, git and pip all show.
func fail(w http.ResponseWriter, err error) {
	if refusal, ok := errors.AsType[*grant.Refusal](err); ok {
		w.Header().Set(grant.ReasonHeader, string(refusal.Reason))
		http.Error(w, fmt.Sprintf("403 denied by squad's proxy (%s): %s.", refusal.Reason, refusal.Advice), http.StatusForbidden)
		return
	}
	advice := ""
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		advice = "; if it has a private CA, the operator can name that in web.ca_bundle"
	}
	http.Error(w, fmt.Sprintf("502 squad's proxy could not reach the host: %v%s.", err, advice), http.StatusBadGateway)
}

// watch resets the client's connection, and ends the context, when the settings no longer allow a flow.
func (p *Proxy) watch(ctx context.Context, c client, allowed func() bool) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	f := &flow{allowed: allowed, cut: func() {
		// The client goes first. A host that sees the proxy leave may still send a proper end to
		// its answer, which must not be passed on.
		reset(c.conn)
		cancel()
	}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flows[f] = struct{}{}
	return ctx, func() {
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.flows, f)
	}
}

func (p *Proxy) review() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for f := range p.flows {
		if !f.allowed() {
			f.cut()
		}
	}
}

type buffer = [64 << 10]byte

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buf, ok := b.pool.Get().(*buffer); ok {
		return buf[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(buf []byte) { b.pool.Put((*buffer)(buf)) }
