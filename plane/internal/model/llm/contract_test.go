package llm_test

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/png"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
)

var (
	targets = []llm.Target{
		{API: llm.Anthropic, ID: "claude", Dialect: "anthropic", Vision: true},
		{API: llm.Responses, ID: "gpt-5", Dialect: "openai", Vision: true},
		{API: llm.Chat, ID: "local"},
		{API: llm.Chat, ID: "deepseek", Dialect: "deepseek"},
		{API: llm.Chat, ID: "gemini", Dialect: "gemini", Vision: true},
		{API: llm.Chat, ID: "mistral", Dialect: "mistral", Vision: true},
	}
	prefix = llm.Prefix{System: "Be brief.", CacheKey: "k", Tools: []llm.Tool{{Name: "ls", Schema: []byte(`{"type": "object"}`)}}}
	work   = fakemodel.Response{Reasoning: "Hm <é>.", Text: "Looking <é>.", Chunk: 3, Calls: []fakemodel.ToolCall{
		{Name: "ls", Arguments: `{"path":"a"}`}, {Name: "ls", Arguments: `{"path":"b"}`},
	}}
)

func TestAToolTurn(t *testing.T) {
	eachTarget(t, func(s *session) {
		streamed, r := "", work
		s.request.OnText, s.request.MaxOutput = func(text string) { streamed += text }, 500
		r.Usage = &fakemodel.Usage{Input: 3, CachedInput: 50, CacheWrite: 700, Output: 9}
		reply := s.step(r)
		if reply.Text != work.Text || streamed != work.Text || len(reply.Calls) != 2 || reply.Calls[1].Arguments != `{"path":"b"}` ||
			!reply.Counted || reply.Cut || reply.Usage != llm.Usage(*r.Usage) {
			s.Fatalf("streamed %q, reply %+v", streamed, reply)
		}
		first := s.last()
		if first.System != prefix.System || !first.OneCall || first.MaxOutput != 500 || !slices.Equal(first.Tools, []string{"ls"}) {
			s.Errorf("asked %s", first.Body)
		}
		s.step(work)
		second := s.last().Body
		if through := bytes.Index(first.Body, []byte(`"hi"`)); !bytes.HasPrefix(second, first.Body[:through]) {
			s.Errorf("the prefix changed:\n%s\n%s", first.Body, second)
		}
		s.history = s.history[:4]
		s.rebuild(s.target, prefix)
		s.step(fakemodel.Say("ok"))
		if !bytes.Equal(s.last().Body, second) {
			s.Errorf("a rebuilt thread differs:\n%s\n%s", second, s.last().Body)
		}
	})
}

func TestHistoryMovesBetweenModels(t *testing.T) {
	eachTarget(t, func(s *session) {
		home := s.target
		s.step(work)
		for _, target := range append(slices.Clone(targets), home) {
			s.rebuild(target, prefix)
			s.step(work)
		}
		s.rebuild(home, llm.Prefix{System: "Changed.", Tools: prefix.Tools})
		s.step(work)
		s.history[0].Text = "a summary"
		s.rebuild(home, prefix)
		s.step(work)
		s.step(work)
	})
}

func TestAwkwardHistoryIsSendable(t *testing.T) {
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2))); err != nil {
		t.Fatal(err)
	}
	big := append(picture.Bytes(), make([]byte, 100_000)...)
	eachTarget(t, func(s *session) {
		long := strings.Repeat("é", 90)
		s.history = nil
		s.rebuild(s.target, prefix)
		for range 2 {
			s.add(
				llm.Message{Role: llm.Assistant, Text: "first", State: []byte("junk")},
				llm.Message{Role: llm.Assistant, Text: " \n", Calls: []llm.Call{
					{ID: "functions.ls:0", Name: "no such.tool", Arguments: `{"a":`}, {ID: long, Name: long, Arguments: `[1]`}, {ID: "x", Arguments: `{"a":"\ud800"}`},
				}},
				llm.Message{Role: llm.ToolResult, CallID: long, Images: []llm.Image{{MediaType: "image/jpeg", Data: big}, {MediaType: "image/png", Data: []byte("no")}}},
				llm.Message{Role: llm.ToolResult, CallID: "x", Text: "\x00\xff", Failed: true},
				llm.Message{Role: llm.ToolResult, CallID: "functions.ls:0"},
				llm.Message{Text: "one"}, llm.Message{Role: llm.Assistant}, llm.Message{Text: " "},
				llm.Message{Role: llm.Assistant, Text: "last"},
			)
		}
		size := s.thread.Size()
		reply := s.step(fakemodel.Say("ok"))
		images := 0
		for _, m := range s.last().Messages {
			images += len(m.Images)
		}
		if (images == 2) != s.target.Vision || size > 30_000 || size < reply.Usage.Prompt() {
			s.Errorf("%d images; size %d for a prompt of %d", images, size, reply.Usage.Prompt())
		}
		if body := string(s.last().Body); strings.Contains(body, `\u0000`) || strings.Contains(body, `ud800`) {
			s.Error("text that a provider refuses was sent")
		}
	})
}

func TestUnpairedHistoryIsNotSent(t *testing.T) {
	call := llm.Message{Role: llm.Assistant, Calls: []llm.Call{{ID: "a", Name: "ls"}}}
	result := llm.Message{Role: llm.ToolResult, CallID: "a"}
	for _, history := range [][]llm.Message{{call}, {result}, {call, {Text: "hi"}, result}, {call, result, result}} {
		s := begin(t, targets[0])
		s.add(history...)
		if _, e := s.fails(work, llm.Rejected); !e.Free || len(s.server.Refusals()) > 0 {
			t.Errorf("%+v was sent", history)
		}
	}
}

func TestBrokenStreamsAreNotSuccess(t *testing.T) {
	eachTarget(t, func(s *session) {
		cut, stalled, failed := work, work, work
		cut.Cut, stalled.Stall, failed.Error = true, true, "Overloaded"
		for _, r := range []fakemodel.Response{cut, failed} {
			if reply, e := s.fails(r, llm.Transient); reply.Text != work.Text || reply.Counted || reply.Generated == 0 || e.Free {
				s.Errorf("%+v beside %+v", reply, e)
			}
		}
		s.request.IdleTimeout = 50 * time.Millisecond
		for _, r := range []fakemodel.Response{stalled, {Hold: make(chan struct{})}} {
			if _, e := s.fails(r, llm.Transient); !strings.Contains(e.Message, "nothing came for 50ms") {
				s.Error(e)
			}
		}

		stop := errors.New("stopped")
		ctx, cancel := context.WithCancelCause(s.Context())
		s.server.SetScript(fakemodel.Sequence(stalled))
		reply, err := s.client.Send(ctx, s.thread, llm.Request{Key: "sesame", OnText: func(string) { cancel(stop) }})
		if !errors.Is(err, stop) || reply.Text == "" {
			s.Errorf("a stop gave %+v and %v", reply, err)
		}
	})
}

func TestEdgesOfAReply(t *testing.T) {
	eachTarget(t, func(s *session) {
		if reply := s.step(fakemodel.Response{Reasoning: "hm"}); reply.Text != "" || reply.State != nil {
			s.Errorf("an empty reply: %+v", reply)
		}
		if reply := s.step(fakemodel.Call("ls", `{"a`)); reply.Calls[0].Arguments != `{"a` {
			s.Errorf("bad JSON: %+v", reply)
		}
		if reply := s.step(fakemodel.Call("ls", "")); reply.Calls[0].Arguments != "{}" {
			s.Errorf("no arguments: %+v", reply)
		}
		r := work
		r.Calls = []fakemodel.ToolCall{work.Calls[0], {Name: "ls", Arguments: `{"path":"` + strings.Repeat("b", 99) + `"}`}}
		s.request.MaxOutput = 20
		if reply := s.step(r); !reply.Cut || len(reply.Calls) != 1 || reply.Usage.Output != 20 {
			s.Errorf("at the cap: %+v", reply)
		}
		if reply := s.step(fakemodel.Say("a\x00b")); reply.Text != "a\uFFFDb" {
			s.Errorf("NUL: %+v", reply)
		}
	})
}

func TestAReplyIsBounded(t *testing.T) {
	s := begin(t, targets[2])
	s.request.MaxOutput = 1 << 20
	if _, e := s.fails(fakemodel.Response{Text: strings.Repeat("a", 3<<20), Chunk: 1 << 16}, llm.Rejected); !strings.Contains(e.Message, "2 MiB") {
		t.Error(e)
	}
}

func TestRefusalsAreClassed(t *testing.T) {
	header := func(pairs ...string) http.Header {
		h := http.Header{}
		for pair := range slices.Chunk(pairs, 2) {
			h.Set(pair[0], pair[1])
		}
		return h
	}
	eachTarget(t, func(s *session) {
		for _, c := range []struct {
			fakemodel.Response
			class llm.Class
			wait  time.Duration
		}{
			{fakemodel.Response{Status: 429, Error: "quota exceeded, see billing", Header: header("Retry-After", "2")}, llm.Transient, 2 * time.Second},
			{fakemodel.Response{Status: 529, Header: header("Retry-After", "2", "Retry-After-Ms", "1.5")}, llm.Transient, 1500 * time.Microsecond},
			{fakemodel.Response{Status: 429, Code: "insufficient_quota"}, llm.Billing, 0},
			{fakemodel.Response{Status: 429, Code: "enforced_spend_limit_reached"}, llm.Billing, 0},
			{fakemodel.Response{Status: 402}, llm.Billing, 0},
			{fakemodel.Response{Status: 500, Header: header("X-Should-Retry", "false")}, llm.Rejected, 0},
			{fakemodel.Response{Status: 400, Header: header("X-Should-Retry", "true")}, llm.Transient, 0},
			{fakemodel.Response{Status: 502, Body: "<html>\xff"}, llm.Transient, 0},
			{fakemodel.Response{Status: 400, Body: `[{"error":{"code":400,"message":"The input token count (9) exceeds the maximum"}}]`}, llm.Overflow, 0},
			{fakemodel.Response{Status: 307, Header: header("Location", s.server.URL+"/elsewhere")}, llm.Rejected, 0},
		} {
			if _, e := s.fails(c.Response, c.class); e.RetryAfter != c.wait || e.Status != c.Status || !e.Free {
				s.Errorf("%+v gave %+v", c.Response, e)
			}
		}
		s.server.SetContext(1)
		s.fails(work, llm.Overflow)
		s.request.Key = "wrong-secret"
		if _, e := s.fails(work, llm.Auth); strings.Contains(e.Message, "wrong-secret") {
			s.Errorf("the key is in %q", e.Message)
		}
		s.server.Close()
		s.conns.CloseIdleConnections()
		if _, e := s.fails(work, llm.Transient); !e.Free {
			s.Errorf("a request that was never sent: %+v", e)
		}
	})
}

func TestRefusedReasoningIsDropped(t *testing.T) {
	for _, target := range targets[:2] {
		s := begin(t, target)
		s.step(fakemodel.Response{Reasoning: "old", Text: "a"})
		s.add(llm.Message{Text: "more"})
		refusal := fakemodel.Fail(400, "The encrypted content could not be verified.")
		s.fails(refusal, llm.Transient)
		s.fails(refusal, llm.Rejected)
		s.step(work)
		s.step(work)
		if got := s.last().Messages; got[1].Reasoning != "" || got[3].Reasoning != work.Reasoning {
			t.Errorf("sent %+v", got)
		}
	}
}

func TestCallsAreNotFused(t *testing.T) {
	for name, calls := range map[string][]string{
		"one index":       {`"index":0,"id":"a",`, `"index":0,"id":"b",`},
		"no index, no id": {`"id":"",`, ``},
		"one id":          {`"index":0,"id":"a",`, `"index":1,"id":"a",`},
		"one of each":     {`"index":0,"id":"a",`, `"index":0,"id":"a",`},
	} {
		body := ""
		for _, call := range calls {
			body += `data: {"choices":[{"delta":{"tool_calls":[{` + call + `"function":{"name":"ls","arguments":"{}"}}]}}]}` + "\r\n\r\n"
		}
		got := begin(t, targets[2]).step(fakemodel.Response{Body: body + "data: [DONE]\r\n\r\n"}).Calls
		if len(got) != 2 || got[0].ID == got[1].ID || got[0].ID == "" || got[1].Arguments != "{}" {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestReasoningDetailsAreJoined(t *testing.T) {
	s := begin(t, llm.Target{API: llm.Chat, Dialect: "openrouter", ID: "anthropic/claude"})
	body := ""
	for _, fields := range []string{`"text":"a"`, `"text":"b"`, `"signature":"s"`} {
		body += `data: {"choices":[{"delta":{"content":"x","reasoning_details":[{"type":"reasoning.text","index":0,` + fields + `}]}}]}` + "\n\n"
	}
	s.step(fakemodel.Response{Body: body + "data: [DONE]\n\n"})
	s.step(fakemodel.Say("ok"))
	details := []byte(`"reasoning_details":[{"index":0,"signature":"s","text":"ab","type":"reasoning.text"}]`)
	if !bytes.Contains(s.last().Body, details) {
		t.Errorf("sent %s", s.last().Body)
	}
	s.rebuild(s.target, llm.Prefix{System: "Changed."})
	s.step(fakemodel.Say("ok"))
	if bytes.Contains(s.last().Body, details) {
		t.Error("Claude's reasoning outlived its prefix")
	}
	if n := bytes.Count(s.last().Body, []byte("cache_control")); n != 2 {
		t.Errorf("%d cache markers", n)
	}
}

func TestTheConnectionIsKept(t *testing.T) {
	s := begin(t, targets[0])
	s.server.SetScript(fakemodel.Sequence(work))
	idle, reused := make(chan error, 2), false
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		GotConn:     func(info httptrace.GotConnInfo) { reused = info.Reused },
		PutIdleConn: func(err error) { idle <- err },
	})
	for range 2 {
		call, cancel := context.WithCancel(ctx)
		_, err := s.client.Send(call, s.thread, s.request)
		cancel()
		if err := errors.Join(err, <-idle); err != nil {
			t.Fatal(err)
		}
	}
	if !reused {
		t.Error("the second request dialled again")
	}
}

func BenchmarkSend(b *testing.B) {
	server, err := fakemodel.StartLight(fakemodel.Sequence(fakemodel.Call("ls", "{}")))
	if err != nil {
		b.Fatal(err)
	}
	defer server.Close()
	for name, size := range map[string]int{"short": 1, "600KB": 600_000} {
		b.Run(name, func(b *testing.B) {
			client := llm.NewClient(&http.Transport{})
			thread := llm.NewThread(llm.Target{API: llm.Chat, BaseURL: server.URL}, prefix)
			thread.Append(llm.Message{Text: strings.Repeat("a", size)})
			for b.Loop() {
				if _, err := client.Send(b.Context(), thread, llm.Request{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
