package llm_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
)

// session is a conversation with the stand-in.
type session struct {
	*testing.T
	server  *fakemodel.Server
	conns   *http.Transport
	client  *llm.Client
	target  llm.Target
	thread  *llm.Thread
	history []llm.Message
	request llm.Request
}

func begin(t *testing.T, target llm.Target) *session {
	server, err := fakemodel.Start(nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	server.RequireKey("sesame")
	conns := &http.Transport{}
	s := &session{T: t, server: server, conns: conns, client: llm.NewClient(conns), request: llm.Request{Key: "sesame"}}
	t.Cleanup(conns.CloseIdleConnections)
	s.rebuild(target, prefix)
	s.add(llm.Message{Text: "hi"})
	return s
}

func eachTarget(t *testing.T, test func(*session)) {
	for _, target := range targets {
		t.Run(target.ID, func(t *testing.T) { test(begin(t, target)) })
	}
}

func (s *session) rebuild(target llm.Target, p llm.Prefix) {
	target.BaseURL = s.server.URL
	s.target, s.thread = target, llm.NewThread(target, p)
	for _, m := range s.history {
		s.thread.Append(m)
	}
}

func (s *session) add(messages ...llm.Message) {
	s.history = append(s.history, messages...)
	for _, m := range messages {
		s.thread.Append(m)
	}
}

func (s *session) send(r fakemodel.Response) (llm.Reply, error) {
	s.server.SetScript(fakemodel.Sequence(r))
	return s.client.Send(s.Context(), s.thread, s.request)
}

// step has the model answer r, and answers its calls.
func (s *session) step(r fakemodel.Response) llm.Reply {
	s.Helper()
	reply, err := s.send(r)
	if err != nil {
		s.Fatalf("%s: %v", s.target.ID, err)
	}
	s.add(llm.Message{Role: llm.Assistant, Text: reply.Text, Calls: reply.Calls, State: reply.State})
	for _, c := range reply.Calls {
		s.add(llm.Message{Role: llm.ToolResult, CallID: c.ID, Text: "done"})
	}
	return reply
}

func (s *session) fails(r fakemodel.Response, class llm.Class) (llm.Reply, llm.Error) {
	s.Helper()
	reply, err := s.send(r)
	e, ok := errors.AsType[*llm.Error](err)
	if !ok || e.Class != class || reply.Calls != nil {
		s.Fatalf("%+v gave %+v and %#v, want class %d", r, reply, err, class)
	}
	return reply, *e
}

func (s *session) last() fakemodel.Request {
	requests := s.server.Requests()
	return requests[len(requests)-1]
}
