package llm

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

// appendStep adds a call and its result of 2 KB.
func appendStep(t *Thread, n int) {
	id := fmt.Sprint("call_", n)
	t.Append(Message{Role: Assistant, Text: "Looking.", Calls: []Call{{ID: id, Name: "bash", Arguments: `{"command":"cat main.go"}`}}})
	t.Append(Message{Role: ToolResult, CallID: id, Text: strings.Repeat("\tfmt.Println(\"<hello>\")\n", 75)})
}

func longThread(api API) *Thread {
	t := NewThread(Target{API: api, BaseURL: "http://model.invalid", ID: "m"}, Prefix{System: "Be brief."})
	for n := 0; t.Size() < 600_000; n++ {
		appendStep(t, n)
	}
	return t
}

// A step encodes only what is new, however long the history. A rebuild encodes all of it.
func BenchmarkThread(b *testing.B) {
	for _, api := range []API{Anthropic, Responses, Chat} {
		b.Run("step/"+string(api), func(b *testing.B) {
			t := longThread(api)
			for n := 1000; b.Loop(); n++ {
				if n%100 == 0 {
					b.StopTimer()
					t = longThread(api)
					b.StartTimer()
				}
				appendStep(t, n)
				req, err := t.request(b.Context(), Request{})
				if err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, req.Body)
			}
		})
		b.Run("rebuild/"+string(api), func(b *testing.B) {
			for b.Loop() {
				longThread(api)
			}
		})
	}
}
