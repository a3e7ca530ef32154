// Package dialer makes the plane's own connections to the outside. They honour HTTPS_PROXY,
// HTTP_PROXY, NO_PROXY and web.ca_bundle, and reach only the addresses that the caller allows.
package dialer

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Policy says what a request may reach. The zero value is public addresses, with certificates checked.
type Policy struct {
	Addresses Addresses
	// Lax lets web.tls_verify = false switch off the check of certificates. Never set it for a
	// request that carries a secret.
	Lax bool
}

// route names one pool of connections. Policies never share one, or a connection opened under a
// loose policy would serve a strict one.
type route struct {
	addresses         Addresses
	insecure, proxied bool
}

// Network hands out transports and connections.
type Network struct {
	cfg      *settings.Store
	proxy    func(*url.URL) (*url.URL, error)
	resolver *net.Resolver

	mu     sync.Mutex
	bundle string         // the setting that roots and pools were made under
	roots  *x509.CertPool // nil for the system's
	pools  map[route]*http.Transport
}

// New returns the network, and has web.ca_bundle checked when it is set.
func New(cfg *settings.Store) *Network {
	cfg.Check(func(next *squadv1.Settings) error {
		// A file that has gone missing must not block every other change.
		if path := next.GetWeb().GetCaBundle(); path != cfg.Current().GetWeb().GetCaBundle() {
			_, err := loadRoots(path)
			return err
		}
		return nil
	})
	return &Network{cfg: cfg, proxy: httpproxy.FromEnvironment().ProxyFunc(), resolver: net.DefaultResolver, pools: map[route]*http.Transport{}}
}

// Transport returns a transport that follows the settings as they change. Like any transport it
// follows no redirect; nor does it ask for or undo compression.
func (n *Network) Transport(p Policy) http.RoundTripper { return transport{n, p} }

// Configured is the transport for an address that the operator set, such as a model API's. It may
// be private.
func (n *Network) Configured() http.RoundTripper { return n.Transport(Policy{Addresses: Any}) }

// TLS returns the configuration for a TLS connection that is not HTTP, such as IMAP.
func (n *Network) TLS(serverName string) (*tls.Config, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.refreshLocked(); err != nil {
		return nil, err
	}
	return &tls.Config{ServerName: serverName, RootCAs: n.roots}, nil
}

// Close drops the idle connections.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dropLocked()
}

func (n *Network) dropLocked() {
	for _, pool := range n.pools {
		pool.CloseIdleConnections()
	}
	clear(n.pools)
}

func (n *Network) refreshLocked() error {
	path := n.cfg.Current().GetWeb().GetCaBundle()
	if path == n.bundle {
		return nil
	}
	roots, err := loadRoots(path)
	if err != nil {
		return err
	}
	n.dropLocked()
	n.bundle, n.roots = path, roots
	return nil
}

func (n *Network) pool(r route) (*http.Transport, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.refreshLocked(); err != nil {
		return nil, err
	}
	if pool := n.pools[r]; pool != nil {
		return pool, nil
	}
	pool := &http.Transport{
		DialContext:         n.dialer(r.addresses).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: n.roots, InsecureSkipVerify: r.insecure},
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: 15 * time.Second,
		MaxIdleConns:        256,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     90 * time.Second,
		DisableCompression:  true,
		// A refusal that comes before the body is wanted spares the upload.
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: 1 << 20,
		// Without pings, a dead shared connection would swallow every retry too.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	if r.proxied {
		pool.DialContext = n.dialer(Any).DialContext
		pool.Proxy = func(req *http.Request) (*url.URL, error) { return n.proxy(req.URL) }
	}
	n.pools[r] = pool
	return pool, nil
}

type transport struct {
	network *Network
	policy  Policy
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	pool, err := t.pool(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	return pool.RoundTrip(req)
}

func (t transport) pool(req *http.Request) (*http.Transport, error) {
	via, err := t.network.via(req.Context(), req.URL, t.policy.Addresses)
	if err != nil {
		return nil, err
	}
	web := t.network.cfg.Current().GetWeb()
	insecure := t.policy.Lax && web != nil && web.TlsVerify != nil && !web.GetTlsVerify()
	return t.network.pool(route{addresses: t.policy.Addresses, insecure: insecure, proxied: via != nil})
}
