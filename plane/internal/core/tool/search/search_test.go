package search_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/core/tool/search"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func echo(name, about, schema string) (*tool.Tool, error) {
	return tool.FromSchema(json.RawMessage(schema), tool.Spec[json.RawMessage]{
		Name: name, Description: about, Level: policy.Confirm,
		Run: func(_ context.Context, _ tool.Call, args json.RawMessage) (tool.Result, error) {
			return tool.Result{Text: name + " " + string(args)}, nil
		},
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestManyToolsAreReachedThroughThree(t *testing.T) {
	db, err := store.Open(t.TempDir())
	must(t, err)
	defer db.Close()
	cfg, err := settings.Open(db)
	must(t, err)
	gate := tool.NewGate(cfg)
	var items []search.Item
	add := func(name, about, host string) {
		made, err := echo(name, about, `{"properties":{"n":{"type":"integer"},"host":{"type":"string"}},"required":["n"]}`)
		must(t, err)
		items = append(items, search.Item{Tool: made, Tags: map[string][]string{"host": {host}}})
	}
	gate.AddSources(search.New(gate, cfg, search.Options{
		Search: "find", Describe: "tell", Run: "run", Of: "the chores",
		Filters: map[string]string{"host": "Where"}, Beside: map[string]string{"host": "Where"},
		Items: func(string) []search.Item { return items },
	}))
	outside, err := echo("outside", "", `{}`)
	must(t, err)
	gate.Add(outside)
	offers := func(want int) {
		t.Helper()
		if got := len(gate.Offered("scout", 0)) - 1; got != want {
			t.Errorf("%d tools are offered, want %d", got, want)
		}
	}
	answers := func(name, arguments, want string) {
		t.Helper()
		pass, err := gate.Judge(t.Context(), policy.Turn{Agent: "scout"}, name, arguments)
		got := fmt.Sprint(err)
		if err == nil {
			result, err := pass.Run(t.Context(), tool.Call{Agent: "scout"})
			got = fmt.Sprint(gate.Level("scout", pass.Tool), " ", result.Text, " ", err)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s %s gave %s, want %s", name, arguments, got, want)
		}
	}
	set := func(mode string, levels map[string]string) error {
		return cfg.Update(func(s *squadv1.Settings) error {
			s.Llm, s.Tools = &squadv1.LlmSettings{ToolMode: &mode}, levels
			return nil
		})
	}

	for i := range search.Threshold {
		add(fmt.Sprint("chore", i), "Check the disk", "web")
	}
	offers(search.Threshold)
	add("rotateLogs", "Free the disk", "db")
	offers(3)
	answers("find", `{"query":"disk logs"}`, `autonomous {"args":"host, n","autonomy":"confirm","description":"Free the disk"`)
	answers("find", `{"query":"disk"}`, "31 more")
	answers("find", `{"query":"logs","host":"web"}`, "Nothing fits")
	answers("tell", `{"id":"rotateLogs"}`, `"required":["n"]`)
	answers("run", `{"id":"rotateLogs","host":"db","args":{"n":9007199254740993}}`, `confirm rotateLogs {"host":"db","n":9007199254740993}`)
	answers("run", `{"id":"rotateLogs","args":{"n":"x"}}`, "do not fit the schema of rotateLogs")
	answers("run", `{"id":"outside"}`, "run has no tool called")
	answers("run", `{"id":"run"}`, "run has no tool called")

	must(t, set("search", map[string]string{"chore1": "supervised", "chore2": "manual", "rotateLogs": "off"}))
	answers("run", `{"id":"chore1","args":{"n":1}}`, "supervised chore1")
	answers("run", `{"id":"chore2","args":{"n":1}}`, "chore2 is manual")
	answers("run", `{"id":"rotateLogs","args":{"n":1}}`, "turned rotateLogs off")
	answers("find", `{"query":"logs"}`, "Nothing fits")
	must(t, set("search", map[string]string{"run": "off"}))
	answers("chore1", `{"n":1}`, "off")
	must(t, set(" Dedup", nil))
	offers(search.Threshold + 1)
	if err := set("serch", nil); !strings.Contains(fmt.Sprint(err), "search") {
		t.Errorf("a misspelt mode gave %v", err)
	}
}

var schemas = []struct{ schema, arguments, want string }{
	{`null`, `{}`, "<nil>"},
	{`{"type":"string"}`, `{}`, "not describe an object"},
	{`{"properties":{"a b":{}}}`, `{}`, `"a b"`},
	{`{"$ref":"#"}`, `{}`, "circle"},
	{`{"$defs":{"a":{"anyOf":[{"$ref":"#/$defs/a"}]}}}`, `{}`, "circle"},
	{`{"$ref":"other.json"}`, `{}`, "not a path within it"},
	{`{"properties":{"next":{"$ref":"#"},"n":{"type":"number"}}}`, `{"next":{"n":"x"}}`, "do not fit"},
	{`{"$schema":"http://json-schema.org/draft-04/schema#","properties":{"to":{"type":"string","pattern":"^(?!x)"}}}`, `{"to":"a"}`, "<nil>"},
	{`{"anyOf":[{"required":["a"]},{"required":["b"]}]}`, `{}`, "do not fit"},
}

func TestSchemasFromOutside(t *testing.T) {
	for _, c := range schemas {
		made, err := echo("t", "", c.schema)
		if err == nil {
			if strings.Contains(string(made.Schema), "anyOf") {
				t.Errorf("%s is offered as %s", c.schema, made.Schema)
			}
			_, err = made.Bind(c.arguments)
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %s", c.schema, err, c.want)
		}
	}
}

func FuzzFromSchema(f *testing.F) {
	for _, c := range schemas {
		f.Add(c.schema, c.arguments)
	}
	f.Fuzz(func(t *testing.T, schema, arguments string) {
		if made, err := echo("t", "", schema); err == nil {
			if !strings.Contains(string(made.Schema), `"type":"object"`) {
				t.Errorf("offered as %s", made.Schema)
			}
			_, _ = made.Bind(arguments)
		}
	})
}
