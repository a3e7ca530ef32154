package dialer

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"testing/iotest"
	"time"

	"golang.org/x/net/proxy"
)

const (
	dialWithin   = 30 * time.Second
	lookUpWithin = 2 * time.Second
)

// dialer checks each address on the socket that is about to connect to it, so a name cannot
// resolve one way for the check and another for the connection.
func (n *Network) dialer(allowed Addresses) *net.Dialer {
	return &net.Dialer{Timeout: dialWithin, Resolver: n.resolver, Control: func(_, address string, _ syscall.RawConn) error {
		to, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return allowed.check(to.Addr())
	}}
}

// via returns the proxy that leads to u, or nil. A proxy resolves the name itself, so the most
// that can be done is to refuse a name that is seen to be private from here.
func (n *Network) via(ctx context.Context, u *url.URL, allowed Addresses) (*url.URL, error) {
	if allowed == Private {
		return nil, nil
	}
	via, err := n.proxy(u)
	if via == nil || allowed == Any {
		return via, err
	}
	if PlainlyPrivate(u.Hostname()) {
		return nil, fmt.Errorf("%s is %w", u.Hostname(), ErrPrivate)
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpWithin)
	defer cancel()
	addrs, _ := n.resolver.LookupNetIP(ctx, "ip", u.Hostname()) // behind a proxy, outside names often do not resolve
	for _, addr := range addrs {
		if err := allowed.check(addr); err != nil {
			return nil, err
		}
	}
	return via, nil
}

// Dial opens a TCP connection to host:port, through HTTPS_PROXY if that applies.
func (n *Network) Dial(ctx context.Context, address string, allowed Addresses) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialWithin)
	defer cancel()
	via, err := n.via(ctx, &url.URL{Scheme: "https", Host: address}, allowed)
	switch {
	case err != nil:
		return nil, err
	case via == nil:
		return n.dialer(allowed).DialContext(ctx, "tcp", address)
	case via.Scheme == "http" || via.Scheme == "https":
		return n.connect(ctx, via, address)
	}
	socks, err := proxy.FromURL(via, n.dialer(Any))
	if err != nil {
		return nil, fmt.Errorf("HTTPS_PROXY: %w", err)
	}
	return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
}

// connect asks an HTTP proxy for a tunnel.
func (n *Network) connect(ctx context.Context, via *url.URL, address string) (net.Conn, error) {
	config, err := n.TLS(via.Hostname())
	if err != nil {
		return nil, err
	}
	raw, err := n.dialer(Any).DialContext(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), via.Scheme)))
	if err != nil {
		return nil, fmt.Errorf("HTTPS_PROXY: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := raw
	if via.Scheme == "https" {
		conn = tls.Client(raw, config)
	}
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	var resp *http.Response
	if err = req.Write(conn); err == nil {
		// Byte by byte, because what follows the header belongs to the tunnel.
		resp, err = http.ReadResponse(bufio.NewReader(iotest.OneByteReader(io.LimitReader(conn, 64<<10))), req) //nolint:bodyclose // the body is the tunnel
	}
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("it answered %d", resp.StatusCode)
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("HTTPS_PROXY did not connect to %s: %w", address, err)
	}
	return conn, nil
}
