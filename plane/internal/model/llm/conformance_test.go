//go:build conformance

package llm_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
)

type outcome struct {
	Text   string        `json:"text"`
	Calls  []outcomeCall `json:"tool_calls"`
	Input  int64         `json:"input_tokens"`
	Cached int64         `json:"cached_input_tokens"`
	Output int64         `json:"output_tokens"`
	Error  string        `json:"error"`
}

type outcomeCall struct {
	Name      string
	Arguments map[string]any
}

func TestConformance(t *testing.T) {
	recordings, _ := filepath.Glob(filepath.Join(os.Getenv("SQUAD_SHARED"), "data", "model-streams", "*", "*.sse"))
	if len(recordings) == 0 {
		t.Fatal("no recordings: set SQUAD_SHARED to the absolute path of the folder that contains data/model-streams")
	}
	for _, path := range recordings {
		api := filepath.Base(filepath.Dir(path))
		t.Run(api+"/"+filepath.Base(path), func(t *testing.T) {
			read := func(path string) []byte {
				data, err := os.ReadFile(path)
				if err != nil {
					t.Fatal(err)
				}
				return data
			}
			var want outcome
			if err := json.Unmarshal(read(strings.TrimSuffix(path, ".sse")+".expect.json"), &want); err != nil {
				t.Fatal(err)
			}
			reply, err := begin(t, llm.Target{API: llm.API(api), ID: "recorded"}).send(fakemodel.Response{Body: string(read(path))})
			got := outcome{Text: reply.Text, Calls: []outcomeCall{}, Input: reply.Usage.Prompt(), Cached: reply.Usage.CachedInput, Output: reply.Usage.Output}
			if err != nil {
				got.Error = err.Error()
			} else if !reply.Counted {
				t.Error("the usage is not marked as final")
			}
			for _, c := range reply.Calls {
				call := outcomeCall{Name: c.Name}
				if err := json.Unmarshal([]byte(c.Arguments), &call.Arguments); err != nil {
					t.Fatal(err)
				}
				got.Calls = append(got.Calls, call)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
