package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/reach/grant"
)

// tlsHandshake is the first byte of a TLS connection.
const tlsHandshake = 0x16

// connect accepts even a host that is closed, and contacts nothing for it: the refusal can then name
// the method and path, and clients show its text, which they do not for a refused CONNECT.
func (p *Proxy) connect(c client, w http.ResponseWriter, r *http.Request) {
	t, err := grant.TargetOf(&url.URL{Scheme: "https", Host: r.URL.Host})
	if err != nil {
		p.refuse(c.agent, w, "CONNECT "+r.URL.Host, &grant.Refusal{Reason: grant.BadRequest, Advice: err.Error()})
		return
	}
	mode := p.grants.Mode(c.agent, t)
	if mode == grant.Tunnelled {
		p.tunnel(c, t, w, r)
		return
	}
	conn, err := accept(w)
	if err != nil {
		return
	}
	defer conn.Close()
	switch asked, err := p.inspect(c, t, conn); {
	case !asked && mode == grant.Closed:
		p.grants.Report(c.agent, fmt.Sprintf("denied CONNECT %s — %s", t.Authority(), grant.NoHost))
	case err != nil:
		p.grants.Report(c.agent, fmt.Sprintf("failed CONNECT %s — a client that pins certificates, or speaks no HTTP/1.1, needs tunnel = true: %v", t.Authority(), err))
	}
}

func (p *Proxy) refuse(agent string, w http.ResponseWriter, what string, refusal *grant.Refusal) {
	p.grants.Report(agent, fmt.Sprintf("denied %s — %s", text.Line(what, 250), refusal.Reason))
	fail(w, refusal)
}

// accept takes the connection over, and tells the client to go on.
func accept(w http.ResponseWriter) (*readAhead, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	// A failed write shows in the first read.
	_, _ = io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	return &readAhead{Conn: conn, in: buffered.Reader}, nil
}

// inspect serves the requests inside a CONNECT, and reports whether there were any.
func (p *Proxy) inspect(c client, t grant.Target, raw *readAhead) (bool, error) {
	_ = raw.SetDeadline(time.Now().Add(headerTimeout))
	first, err := raw.in.Peek(1)
	if err != nil {
		return false, nil
	}
	var conn net.Conn = raw
	if first[0] != tlsHandshake {
		t.Scheme = "http" // as ws:// clients do
	} else {
		secure := tls.Server(raw, &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.authority.leaf(t.Host) },
			NextProtos:     []string{"http/1.1"}, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		})
		if err := secure.Handshake(); err != nil {
			return false, err
		}
		conn = secure
	}
	_ = raw.SetDeadline(time.Time{})
	var asked atomic.Bool
	p.serveHTTP(conn, func(w http.ResponseWriter, r *http.Request) {
		asked.Store(true)
		named, _ := grant.TargetOf(&url.URL{Scheme: t.Scheme, Host: r.Host})
		if r.Host != "" && named.Host != t.Host {
			advice := fmt.Sprintf("the connection is to %s, and the Host header names another", t.Host)
			p.refuse(c.agent, w, r.Method+" "+r.Host+r.URL.EscapedPath(), &grant.Refusal{Reason: "host_mismatch", Advice: advice})
			return
		}
		to := *r.URL
		to.Scheme, to.Host = t.Scheme, t.Address()
		p.forward(c, &to, w, r)
	})
	return asked.Load(), nil
}

func (p *Proxy) tunnel(c client, t grant.Target, w http.ResponseWriter, r *http.Request) {
	// A client that has finished sending may still be waiting for the answer.
	ctx, done := p.watch(context.WithoutCancel(r.Context()), c, func() bool { return p.grants.Mode(c.agent, t) == grant.Tunnelled })
	defer done()
	outside, err := p.grants.Tunnel(ctx, c.agent, t)
	if err != nil {
		fail(w, err)
		return
	}
	defer outside.Close()
	inside, err := accept(w)
	if err != nil {
		return
	}
	defer inside.Close()
	cut := func() { reset(c.conn); reset(outside) }
	defer context.AfterFunc(ctx, cut)()
	relay := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil || closeWrite(to) != nil {
			cut()
		}
	}
	var back sync.WaitGroup
	back.Go(func() { relay(inside, outside) })
	relay(outside, inside)
	// The sandbox may be gone, and a silent host would then keep the connection open for ever.
	_ = outside.SetReadDeadline(time.Now().Add(idleTimeout))
	back.Wait()
}

// readAhead is a connection of which some has been read into a buffer.
type readAhead struct {
	net.Conn
	in *bufio.Reader
}

func (c *readAhead) Read(p []byte) (int, error) {
	if c.in.Buffered() > 0 {
		return c.in.Read(p)
	}
	return c.Conn.Read(p)
}

func (c *readAhead) CloseWrite() error { return closeWrite(c.Conn) }
