package webhook

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/squadplane/squad/plane/internal/core/feed"
)

// These, with the limit on a body, bound the memory that senders with no secret can make the plane
// use.
const (
	maxConnections = 256
	maxHeaderBytes = 32 << 10
	headerTime     = 5 * time.Second
	requestTime    = 20 * time.Second
)

type server struct {
	http *http.Server
	// asked is the address in the settings, and bound the one that is really listened on.
	asked, bound string
	done         chan struct{}
}

// loop listens where the settings say, until ctx ends.
func (h *webhooks) loop(ctx context.Context) {
	run := func(running bool) {
		h.binding.Lock()
		h.running = running
		h.binding.Unlock()
		h.follow()
	}
	run(true)
	<-ctx.Done()
	run(false)
}

func (h *webhooks) follow() {
	if err := h.rebind(context.Background()); err != nil {
		h.complain(feed.Line{Text: err.Error()})
	}
}

// rebind starts, moves or stops the listener to match the settings, and says why if it can't.
func (h *webhooks) rebind(ctx context.Context) error {
	h.binding.Lock()
	defer h.binding.Unlock()
	var address string
	if h.running {
		address = tidy(h.settings().GetListen())
	}
	if h.server != nil && h.server.asked != address {
		h.server.close()
		h.server = nil
	}
	if h.server != nil || address == "" {
		return nil
	}
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("webhooks are not being received: %w; free the address and type /webhook, or change webhooks.listen", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /hooks/{name}", h.receive)
	s := &server{asked: address, bound: l.Addr().String(), done: make(chan struct{}), http: &http.Server{
		Handler: routes, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTime, IdleTimeout: headerTime, ReadTimeout: requestTime, WriteTimeout: 2 * requestTime,
	}}
	go func() {
		defer close(s.done)
		_ = s.http.Serve(netutil.LimitListener(l, maxConnections)) // it ends only by close
	}()
	h.server = s
	return nil
}

// close gives deliveries that are being committed a moment to get their answer.
func (s *server) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	<-s.done
}

// bound returns the address that is listened on, or "".
func (h *webhooks) bound() string {
	h.binding.Lock()
	defer h.binding.Unlock()
	if h.server == nil {
		return ""
	}
	return h.server.bound
}

func (h *webhooks) complain(line feed.Line) {
	if h.complaints.Allow() {
		line.Label, line.Failed = source, true
		h.Feed.Say(line)
	}
}
