package dialer

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// network knows only the names in the hosts file, and no proxy.
func network(t *testing.T) *Network {
	db, err := store.Open(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	cfg, err := settings.Open(db)
	must(t, err)
	n := New(cfg)
	n.proxy = func(*url.URL) (*url.URL, error) { return nil, nil }
	n.resolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no DNS") }}
	t.Cleanup(n.Close)
	return n
}

func get(n *Network, p Policy, address string) error {
	resp, err := (&http.Client{Transport: n.Transport(p)}).Get(address)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func TestIsPrivate(t *testing.T) {
	for want, list := range map[bool]string{
		true:  "127.0.0.2 10.1.2.3 169.254.1.1 100.64.0.1 0.0.0.0 :: ::1 fe80::1%lo fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 224.0.0.1",
		false: "203.0.113.7 2001:db8::1 64:ff9b::cb00:7107",
	} {
		for addr := range strings.FieldsSeq(list) {
			if ip := netip.MustParseAddr(addr); (Public.check(ip) != nil) != want || (Private.check(ip) == nil) != want {
				t.Errorf("%s: private is not %t", addr, want)
			}
		}
	}
}

func TestANameThatResolvesToAPrivateAddress(t *testing.T) {
	n, server := network(t), httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	named := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	// The connection that this leaves open must not serve the stricter request.
	must(t, get(n, Policy{Addresses: Any}, named))
	_, dialErr := n.Dial(t.Context(), strings.TrimPrefix(named, "http://"), Public)
	if err := get(n, Policy{}, named); !errors.Is(err, ErrPrivate) || !errors.Is(dialErr, ErrPrivate) {
		t.Errorf("the request gave %v, and the connection %v", err, dialErr)
	}
}

func TestCertificates(t *testing.T) {
	n, server := network(t), httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	set := func(web *squadv1.WebSettings) error {
		return n.cfg.Update(func(s *squadv1.Settings) error { s.Web = web; return nil })
	}
	must(t, set(&squadv1.WebSettings{TlsVerify: new(false)}))
	must(t, get(n, Policy{Addresses: Any, Lax: true}, server.URL))
	if get(n, Policy{Addresses: Any}, server.URL) == nil {
		t.Error("tls_verify = false loosened a request that did not allow it")
	}
	path := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(path, server.Certificate().Raw, 0o600))
	if err := set(&squadv1.WebSettings{CaBundle: &path}); err == nil || !strings.Contains(err.Error(), "no certificate in PEM form") {
		t.Errorf("a DER file gave %v", err)
	}
	clean := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	must(t, os.WriteFile(path, []byte("\uFEFF"+strings.ReplaceAll(clean, "\n", " \r\n  ")), 0o600))
	must(t, set(&squadv1.WebSettings{CaBundle: &path}))
	must(t, get(n, Policy{Addresses: Any}, server.URL))
}

func TestACompanyProxy(t *testing.T) {
	asked := make(chan string, 8)
	company := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Method + " " + r.Host + " " + r.Header.Get("Proxy-Authorization")
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\nthe host speaks first")
		_ = conn.Close()
	}))
	defer company.Close()
	n := network(t)
	n.proxy = func(*url.URL) (*url.URL, error) { return url.Parse(strings.Replace(company.URL, "//", "//a:b@", 1)) }
	must(t, get(n, Policy{}, "http://site.invalid/"))
	conn, err := n.Dial(t.Context(), "site.invalid:993", Public)
	must(t, err)
	defer conn.Close()
	heard, _ := io.ReadAll(conn)
	if got := <-asked + ", " + <-asked + ", " + string(heard); got != "GET site.invalid Basic YTpi, CONNECT site.invalid:993 Basic YTpi, the host speaks first" {
		t.Error(got)
	}
	if err := get(n, Policy{}, company.URL); !errors.Is(err, ErrPrivate) {
		t.Errorf("a private address by way of the proxy gave %v", err)
	}
}
