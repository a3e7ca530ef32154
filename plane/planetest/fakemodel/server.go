// Package fakemodel is a scripted model on loopback that speaks all three model APIs, and refuses
// what the real services refuse. It shares no code with the client that it checks.
//
// On Chat Completions, a model whose name holds "deepseek", "gemini" or "mistral" gets that
// provider's habits and rules.
package fakemodel

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// Server is a running stand-in.
type Server struct {
	// URL is the base_url, for any of the APIs.
	URL   string
	http  *http.Server
	light bool
	// buffers keeps a light server's own allocation out of the timings.
	buffers sync.Pool

	mu       sync.Mutex
	script   Script
	key      string
	context  int64
	requests []Request
	refusals []string
	calls    int
	// reasoned holds, by call id, the seal of the reasoning that came with the call.
	reasoned map[string]string
}

// Start serves script, checking and recording every request.
func Start(script Script) (*Server, error) { return start(script, false) }

// StartLight serves script for a benchmark. Requests are read whole but not parsed, checked or
// recorded: the script gets API, Body and Received only, and Body is reused once the answer is sent.
func StartLight(script Script) (*Server, error) { return start(script, true) }

func start(script Script, light bool) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the scripted model: %w", err)
	}
	return listen(listener, script, light), nil
}

func listen(listener net.Listener, script Script, light bool) *Server {
	s := &Server{URL: "http://" + listener.Addr().String() + "/v1", light: light, script: script, reasoned: map[string]string{}}
	mux := http.NewServeMux()
	for path, api := range map[string]string{"chat/completions": Chat, "responses": Responses, "messages": Anthropic} {
		mux.HandleFunc("POST /v1/"+path, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, api) })
	}
	s.http = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.http.Serve(listener) }()
	return s
}

// Close stops the server, and ends the answers that it is holding.
func (s *Server) Close() { _ = s.http.Close() }

// SetScript replaces the script.
func (s *Server) SetScript(script Script) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = script
}

// RequireKey refuses requests that do not carry key. By default any key or none will do.
func (s *Server) RequireKey(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.key = key
}

// SetContext refuses prompts of more than this many tokens. By default there is no limit.
func (s *Server) SetContext(tokens int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.context = tokens
}

// Requests returns the requests that reached the script, oldest first.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Forget drops the record of requests, which a long run has no room for.
func (s *Server) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
}

// Refusals says why each of the other requests was refused.
func (s *Server) Refusals() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.refusals)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, api string) {
	body, _ := s.buffers.Get().(*bytes.Buffer)
	if body == nil {
		body = &bytes.Buffer{}
	}
	if s.light {
		defer s.buffers.Put(body)
	}
	body.Reset()
	body.Grow(int(min(max(r.ContentLength, 0), maxBody)) + bytes.MinRead)
	if _, err := body.ReadFrom(r.Body); err != nil {
		return
	}
	p := &prompt{API: api, Body: body.Bytes(), Received: time.Now()}
	var malformed error
	if !s.light {
		p.Header = r.Header
		malformed = p.parse()
	}
	resp := s.admit(p, malformed)(p.Request)
	out := &stream{ResponseWriter: w, gone: r.Context().Done(), prompt: p, Response: resp}
	if resp.Hold != nil && !out.wait(resp.Hold) {
		return
	}
	maps.Copy(w.Header(), resp.Header)
	if resp.Status != 0 {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(resp.Status)
		body, _ := json.Marshal(errorBody(api, resp))
		_, _ = w.Write([]byte(cmp.Or(resp.Body, string(body))))
		return
	}
	out.Calls = s.issue(p, resp)
	out.send()
}

// admit records the request or its refusal, and returns what answers it.
func (s *Server) admit(p *prompt, malformed error) Script {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.light {
		return s.script
	}
	key := strings.TrimPrefix(p.Header.Get("Authorization"), "Bearer ")
	if p.API == Anthropic {
		key = p.Header.Get("X-Api-Key")
	}
	var refusal Response
	switch {
	case s.key != "" && key != s.key:
		refusal = Response{Status: http.StatusUnauthorized, Code: "invalid_api_key", Error: "Incorrect API key provided: " + key}
	case len(p.Body) > maxBody:
		refusal = Fail(http.StatusRequestEntityTooLarge, "Request exceeds the maximum allowed number of bytes.")
	case malformed != nil:
		refusal = Fail(http.StatusBadRequest, malformed.Error())
	case s.context > 0 && p.tokens() > s.context:
		refusal = p.overflow(s.context)
	default:
		err := p.check(s.reasoned)
		if err == nil {
			s.requests = append(s.requests, p.Request)
			return s.script
		}
		refusal = Fail(http.StatusBadRequest, err.Error())
	}
	s.refusals = append(s.refusals, fmt.Sprintf("%s %d: %s", p.API, refusal.Status, refusal.Error))
	return Sequence(refusal)
}

// issue gives the calls their ids, and notes which must come back with reasoning.
func (s *Server) issue(p *prompt, resp Response) []ToolCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := slices.Clone(resp.Calls)
	for i := range calls {
		if calls[i].ID != "" {
			continue
		}
		s.calls++
		calls[i].ID = fmt.Sprintf("call_%d", s.calls)
		if p.is("mistral") {
			calls[i].ID = fmt.Sprintf("c%08d", s.calls)
		}
		if resp.Reasoning != "" && !s.light {
			s.reasoned[calls[i].ID] = p.owner(len(p.Messages))
		}
	}
	return calls
}

// object is a JSON object being written.
type object = map[string]any

func errorBody(api string, resp Response) object {
	kind := map[int]string{
		400: "invalid_request_error", 401: "authentication_error", 402: "billing_error", 403: "permission_error",
		404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error", 529: "overloaded_error",
	}[resp.Status]
	e := object{"type": cmp.Or(kind, "api_error"), "message": cmp.Or(resp.Error, http.StatusText(resp.Status))}
	if api == Anthropic {
		e["details"] = object{"error_code": resp.Code}
		return object{"type": "error", "error": e}
	}
	e["code"] = resp.Code
	return object{"error": e}
}
