// Package oauth takes a person through an OAuth login that the plane has begun. It opens the page
// in this machine's browser, listens on this machine's loopback for the browser's return, and
// carries that to the plane. A pasted address goes straight to FinishMcpLogin instead.
package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pkg/browser"
	"google.golang.org/grpc/status"

	pb "github.com/squadplane/squad/proto/squad/v1"
)

// ErrOver means that a login ended without the browser coming back here: its address was pasted
// or reached another client, or it lapsed.
var ErrOver = errors.New("the login is no longer waiting")

type outcome struct {
	server *pb.McpServer
	err    error
}

// Callback listens for one login's browser.
type Callback struct {
	plane  pb.McpServiceClient
	login  *pb.McpLogin
	server *http.Server
	// answering is locked while a browser is being served.
	answering sync.Mutex
	// ended is what came of the first browser to return.
	ended *outcome
}

// Listen opens a login's redirect address. If that fails, the address has to be pasted, and the
// Callback can still Wait for that.
func Listen(plane pb.McpServiceClient, login *pb.McpLogin) (*Callback, error) {
	c := &Callback{plane: plane, login: login}
	c.server = &http.Server{Handler: http.HandlerFunc(c.answer), ReadHeaderTimeout: 10 * time.Second}
	redirect, err := url.Parse(login.GetRedirectUri())
	if err != nil {
		return c, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", redirect.Port()))
	if err != nil {
		return c, err
	}
	go func() { _ = c.server.Serve(listener) }() // it ends with Wait
	return c, nil
}

func (c *Callback) answer(w http.ResponseWriter, r *http.Request) {
	// Any page can send a browser here, and must not be able to end the wait.
	page, err := url.Parse(c.login.GetUrl())
	if err != nil || r.URL.Query().Get("state") != page.Query().Get("state") {
		http.NotFound(w, r)
		return
	}
	c.answering.Lock()
	defer c.answering.Unlock()
	resp, err := c.plane.FinishMcpLogin(context.WithoutCancel(r.Context()), &pb.FinishMcpLoginRequest{CallbackUrl: r.URL.String()})
	said := fmt.Sprintf("squad is logged in to %s. You can close this page.\n", resp.GetServer().GetName())
	if err != nil {
		said = "squad: " + status.Convert(err).Message() + "\n"
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(said)))
	_, _ = io.WriteString(w, said) // the browser may have gone
	_ = http.NewResponseController(w).Flush()
	c.ended = cmp.Or(c.ended, &outcome{resp.GetServer(), err})
}

// Wait returns the server once the login has ended, or ErrOver, and stops listening.
func (c *Callback) Wait(ctx context.Context) (*pb.McpServer, error) {
	stream, err := c.plane.WatchMcpLogins(ctx, &pb.WatchMcpLoginsRequest{})
	for err == nil {
		var now *pb.WatchMcpLoginsResponse
		if now, err = stream.Recv(); err == nil && !waiting(now, c.login) {
			err = ErrOver
		}
	}
	// A browser that has come back still gets its page.
	c.answering.Lock()
	defer c.answering.Unlock()
	_ = c.server.Close()
	if c.ended != nil {
		return c.ended.server, c.ended.err
	}
	return nil, err
}

func waiting(now *pb.WatchMcpLoginsResponse, login *pb.McpLogin) bool {
	return slices.ContainsFunc(now.GetLogins(), func(other *pb.McpLogin) bool { return other.GetUrl() == login.GetUrl() })
}

// A browser's chatter would land in the middle of the console.
var silence = sync.OnceFunc(func() { browser.Stdout, browser.Stderr = io.Discard, io.Discard })

// Open tries to show a login's page, if this machine has a desktop. Show the address too: nothing
// says whether it worked.
func Open(login *pb.McpLogin) {
	page, err := url.Parse(login.GetUrl())
	if err != nil || page.Scheme != "https" && page.Scheme != "http" {
		return
	}
	// Without one, a text browser would be started on this terminal.
	if runtime.GOOS == "linux" && os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY")+os.Getenv("BROWSER") == "" {
		return
	}
	silence()
	go func() { _ = browser.OpenURL(page.String()) }() // some openers last as long as the browser
}
