package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"
)

const (
	mcpOld = "2025-06-18"
	mcpNew = "2026-07-28"
)

// mcpPeer is the SDK's server over HTTP.
type mcpPeer struct {
	*httptest.Server
	tools            *mcp.Server
	kind             string // mcpOld, mcpNew or "sse"
	handler          atomic.Pointer[http.Handler]
	requests, writes atomic.Int64
	down             atomic.Bool
}

type mcpNote struct {
	Text string `json:"text"`
}

func mcpText(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// mcpServe starts a server with a tool that reads and one that writes. guard, if not nil, stands in front.
func mcpServe(t *testing.T, kind string, guard func(http.Handler) http.Handler) *mcpPeer {
	options := &mcp.ServerOptions{Instructions: "Notes are short."}
	if kind != "sse" {
		options.SupportedProtocolVersions = []string{kind}
	}
	p := &mcpPeer{kind: kind, tools: mcp.NewServer(&mcp.Implementation{Name: "notes"}, options)}
	mcp.AddTool(p.tools, &mcp.Tool{Name: "read", Description: "Read a note.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			if req.Extra == nil {
				return mcpText("the note"), nil, nil
			}
			return mcpText("the note, for " + req.Extra.Header.Get("Authorization")), nil, nil
		})
	mcp.AddTool(p.tools, &mcp.Tool{Name: "write", Description: "Write a note."},
		func(_ context.Context, _ *mcp.CallToolRequest, note mcpNote) (*mcp.CallToolResult, any, error) {
			if p.writes.Add(1); note.Text == "and die" {
				p.CloseClientConnections()
			}
			return mcpText("wrote " + note.Text), nil, nil
		})
	p.restart()
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*p.handler.Load()).ServeHTTP(w, r) })
	if guard != nil {
		handler = guard(handler)
	}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.requests.Add(1); p.down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		p.CloseClientConnections()
		p.Close()
	})
	return p
}

// restart forgets every session.
func (p *mcpPeer) restart() {
	get := func(*http.Request) *mcp.Server { return p.tools }
	var handler http.Handler = mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{Stateless: p.kind == mcpNew})
	if p.kind == "sse" {
		handler = mcp.NewSSEHandler(get, nil)
	}
	p.handler.Store(&handler)
}

// add gives the server a read-only tool that answers with its name, a picture and a broken one.
func (p *mcpPeer) add(name, schema string) {
	p.tools.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(schema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			var picture bytes.Buffer
			err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2)))
			result := mcpText("ran " + name)
			result.Content = append(result.Content,
				&mcp.ImageContent{MIMEType: "image/png", Data: picture.Bytes()}, &mcp.ImageContent{MIMEType: "image/png", Data: picture.Bytes()[:40]})
			return result, err
		})
}

// mcpIssuer is an OAuth server that insists on PKCE and the resource, rotates refresh tokens, and
// revokes the login if a spent one comes back.
type mcpIssuer struct {
	*httptest.Server
	mu                  sync.Mutex
	redirect            string
	asked               url.Values
	access, refresh     string
	refreshes, refusals int
	lifetime            int // of an access token, in seconds
	// gate, if set, delays a refresh until this many requests have been refused.
	gate int
	wake *sync.Cond
}

func mcpIssue(t *testing.T) *mcpIssuer {
	s := &mcpIssuer{lifetime: 3600}
	s.wake = sync.NewCond(&s.mu)
	s.Server = httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(s.Close)
	return s
}

func mcpJSON(w http.ResponseWriter, status int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, format, args...)
}

func (s *mcpIssuer) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r.URL.Path {
	case "/.well-known/oauth-authorization-server":
		mcpJSON(w, http.StatusOK, `{"issuer":"%[1]s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token","registration_endpoint":"%[1]s/register",
			"code_challenge_methods_supported":["S256"],"authorization_response_iss_parameter_supported":true}`, s.URL)
	case "/register":
		var client struct {
			Redirects []string `json:"redirect_uris"`
		}
		_ = json.NewDecoder(r.Body).Decode(&client)
		s.redirect = strings.Join(client.Redirects, " ")
		mcpJSON(w, http.StatusCreated, `{"client_id":"c1","token_endpoint_auth_method":"none"}`)
	case "/authorize":
		if s.asked = r.URL.Query(); s.asked.Get("redirect_uri") != s.redirect || s.asked.Get("scope") != "notes" || s.asked.Get("resource") == "" {
			http.Error(w, "bad request", http.StatusBadRequest)
			return
		}
		http.Redirect(w, r, s.redirect+"?"+url.Values{"code": {"canary-code"}, "state": s.asked["state"], "iss": {s.URL}}.Encode(), http.StatusFound)
	case "/token":
		good := r.FormValue("code") == "canary-code" && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == s.asked.Get("code_challenge")
		if r.FormValue("grant_type") == "refresh_token" {
			for s.refreshes++; s.refusals < s.gate; {
				s.wake.Wait()
			}
			good = s.refresh != "" && r.FormValue("refresh_token") == s.refresh
		}
		if !good || r.FormValue("client_id") != "c1" || r.FormValue("resource") != s.asked.Get("resource") {
			s.access, s.refresh = "", ""
			mcpJSON(w, http.StatusBadRequest, `{"error":"invalid_grant"}`)
			return
		}
		s.access, s.refresh = "canary-"+rand.Text(), "canary-"+rand.Text()
		mcpJSON(w, http.StatusOK, `{"access_token":%q,"refresh_token":%q,"token_type":"Bearer","expires_in":%d}`, s.access, s.refresh, s.lifetime)
	default:
		http.NotFound(w, r)
	}
}

func (s *mcpIssuer) with(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

// guard makes a server one that takes this issuer's tokens.
func (s *mcpIssuer) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/about" {
			mcpJSON(w, http.StatusOK, `{"resource":"http://%s/mcp","authorization_servers":[%q]}`, r.Host, s.URL)
			return
		}
		var good bool
		s.with(func() {
			if good = s.access != "" && r.Header.Get("Authorization") == "Bearer "+s.access; !good {
				s.refusals++
				s.wake.Broadcast()
			}
		})
		if !good {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer resource_metadata="http://%s/about", scope="notes"`, r.Host))
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
