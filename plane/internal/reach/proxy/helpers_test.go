package proxy

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	key   = "canary-7f3a9c1e"
	keyed = "key = 'KEY'\nagents = ['scout']"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newGrants(t *testing.T, db *store.DB, dir string) (*grant.Grants, *settings.Store, *secret.Vault) {
	cfg, err := settings.Open(db)
	must(t, err)
	secrets, err := secret.Open(db, dir)
	must(t, err)
	agents, err := agent.Open(db, cfg)
	must(t, err)
	network := dialer.New(cfg)
	t.Cleanup(network.Close)
	grants, err := grant.New(grant.Deps{Settings: cfg, Secrets: secrets, Agents: agents, Feed: feed.New(db, agents), Network: network})
	must(t, err)
	return grants, cfg, secrets
}

// fixture is a proxy on a loopback port, and one host for it to reach.
type fixture struct {
	t        *testing.T
	proxy    *Proxy
	address  string
	host     *httptest.Server
	settings *settings.Store
}

func start(t *testing.T, serve func(http.Handler) *httptest.Server, handler http.HandlerFunc) *fixture {
	dir := t.TempDir()
	db, err := store.Open(dir)
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	grants, cfg, secrets := newGrants(t, db, dir)
	must(t, secrets.Set("KEY", []byte(key)))
	proxy, err := New(db, secrets, grants)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { proxy.Serve("scout", conn) })
		}
	})
	f := &fixture{t, proxy, listener.Addr().String(), serve(handler), cfg}
	t.Cleanup(func() { _ = listener.Close(); f.host.Close(); serving.Wait() })
	if cert := f.host.Certificate(); cert != nil {
		bundle := filepath.Join(dir, "host.pem")
		must(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw}), 0o600))
		f.change(func(s *squadv1.Settings) error {
			return settings.Apply(s, fmt.Appendf(nil, "web.ca_bundle = %q", bundle))
		})
	}
	return f
}

func (f *fixture) change(edit func(*squadv1.Settings) error) { must(f.t, f.settings.Update(edit)) }

// grant opens the host, with more settings in TOML.
func (f *fixture) grant(more string) {
	f.change(func(s *squadv1.Settings) error {
		return settings.Apply(s, fmt.Appendf(nil, "[grants.site]\nhost = %q\nprivate = true\n%s", f.host.Listener.Addr(), more))
	})
}

func (f *fixture) revoke() {
	f.change(func(s *squadv1.Settings) error { clear(s.GetGrants()); return nil })
}

// get asks for the host's root in a version of HTTP, inside a CONNECT if told to.
func (f *fixture) get(version string, connect bool) *http.Response {
	conn, err := net.Dial("tcp", f.address)
	must(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	must(f.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	ask := func(method, target, version string) *http.Response {
		_, err := fmt.Fprintf(conn, "%s %s HTTP/%s\r\nHost: %s\r\n\r\n", method, target, version, f.host.Listener.Addr())
		must(f.t, err)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(f.t, err)
		return resp
	}
	if !connect {
		return ask(http.MethodGet, f.host.URL, version)
	}
	ask(http.MethodConnect, f.host.Listener.Addr().String(), "1.1")
	if cert := f.host.Certificate(); cert != nil {
		roots := x509.NewCertPool()
		roots.AddCert(cert)
		roots.AppendCertsFromPEM([]byte(f.proxy.Authority()))
		conn = tls.Client(conn, &tls.Config{ServerName: "127.0.0.1", RootCAs: roots})
	}
	return ask(http.MethodGet, "/", version)
}
