package proxy

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
)

// eachRoute starts an answer on every route through the proxy, and reads its first part. The host
// then runs rest. An HTTP/1.0 answer has no framing, so only the connection's end can show a cut.
func eachRoute(t *testing.T, rest http.HandlerFunc, check func(t *testing.T, f *fixture, body io.Reader)) {
	for name, route := range map[string]struct {
		serve   func(http.Handler) *httptest.Server
		connect bool
		grant   string
	}{
		"plain":            {httptest.NewServer, false, ""},
		"plain in CONNECT": {httptest.NewServer, true, ""},
		"TLS":              {httptest.NewTLSServer, true, ""},
		"TLS with a key":   {httptest.NewTLSServer, true, keyed},
		"plain tunnel":     {httptest.NewServer, true, "tunnel = true"},
		"TLS tunnel":       {httptest.NewTLSServer, true, "tunnel = true"},
	} {
		for _, version := range []string{"1.0", "1.1"} {
			t.Run(name+" "+version, func(t *testing.T) {
				received := make(chan struct{})
				f := start(t, route.serve, func(w http.ResponseWriter, r *http.Request) {
					_, _ = io.WriteString(w, "first")
					w.(http.Flusher).Flush()
					<-received
					rest(w, r)
				})
				f.grant(route.grant)
				body := f.get(version, route.connect).Body
				defer body.Close()
				_, err := io.ReadFull(body, make([]byte, len("first")))
				close(received)
				must(t, err)
				check(t, f, body)
			})
		}
	}
}

func wantCut(t *testing.T, _ *fixture, body io.Reader) {
	if _, err := io.ReadAll(body); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a cut answer ended with %v", err)
	}
}

func TestAWholeAnswerEndsCleanly(t *testing.T) {
	finish := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "second") }
	eachRoute(t, finish, func(t *testing.T, _ *fixture, body io.Reader) {
		if rest, err := io.ReadAll(body); string(rest) != "second" || err != nil {
			t.Errorf("got %q, %v", rest, err)
		}
	})
}

// Like most servers, the host ends its answer properly once it sees its client go.
func TestARevokedAnswerLooksCut(t *testing.T) {
	wait := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	eachRoute(t, wait, func(t *testing.T, f *fixture, body io.Reader) {
		f.revoke()
		wantCut(t, f, body)
	})
}

func TestTheAnswerOfADyingHostLooksCut(t *testing.T) {
	eachRoute(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		if secure, ok := conn.(*tls.Conn); ok {
			conn = secure.NetConn()
		}
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	}, wantCut)
}
