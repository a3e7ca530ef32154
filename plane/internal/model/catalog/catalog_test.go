package catalog

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/model/llm"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const local = `
[providers.local]
base_url = "http://127.0.0.1:8080/v1/"
[models.small]
provider = "local"
id = "qwen3"
input_usd_per_mtok = 1
output_usd_per_mtok = 0
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T) *Catalog {
	for _, p := range wellKnown {
		if p.key != "" {
			t.Setenv(p.key, "")
		}
	}
	dir := t.TempDir()
	db := must(store.Open(dir))
	t.Cleanup(func() { db.Close() })
	cfg := must(settings.Open(db))
	c := New(cfg, must(secret.Open(db, dir)), must(agent.Open(db, cfg)), llm.NewClient(dialer.New(cfg).Configured()))
	must(c.agents.Create("scout", nil))
	return c
}

func (c *Catalog) apply(doc string) error {
	return c.cfg.Update(func(s *squadv1.Settings) error { return settings.Apply(s, []byte(doc)) })
}

func TestOneKeyGivesAPricedDefault(t *testing.T) {
	c := open(t)
	if err := c.Problem(); !errors.Is(err, fault.Precondition) || !strings.Contains(err.Error(), "ANTHROPIC_API_KEY") {
		t.Fatalf("with no key: %v", err)
	}
	for _, p := range slices.Backward(wellKnown) {
		if p.key == "" {
			continue
		}
		t.Setenv(p.key, "key of "+p.name)
		m := must(c.For("scout"))
		if m.Provider != p.name || m.Target.Dialect != p.name || m.Price.Input <= 0 || m.Price.Output <= 0 || m.MaxOutput < 8000 || must(c.Key(m)) != "key of "+p.name {
			t.Errorf("%s: %+v", p.name, m)
		}
	}
}

func TestCachePricesAreReadBySize(t *testing.T) {
	for name, want := range map[string]Price{
		"claude-sonnet-4-6":       {3e6, 3e5, 3_750_000, 15e6},
		"OpenAI/GPT-5.6-sol":      {4e6, 4e5, 5e6, 20e6},
		"gpt-5.5":                 {5e6, 5e5, 5e6, 30e6},
		"gpt-5.5-pro":             {30e6, 30e6, 30e6, 180e6},
		"gpt-4.1-mini":            {4e5, 1e5, 4e5, 16e5},
		"deepseek-v4-flash":       {14e4, 2800, 14e4, 28e4},
		"gemini/gemini-3.7-flash": {75e4, 75e3, 75e4, 375e4},
	} {
		if got := must(resolve(nil, name)).Price; got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestBadSettingsNameTheFix(t *testing.T) {
	c := open(t)
	for doc, want := range map[string]string{
		`default_model = "claude-sonet-4-6"`:                         `did you mean "claude-sonnet-4-6"`,
		`default_model = "anthropic/claude-sonnet-4.6"`:              `did you mean "anthropic/claude-sonnet-4-6"`,
		`default_model = "ollama/qwen3"`:                             "zero is allowed",
		`agents.scout.model = "smal"` + local:                        `did you mean "small"`,
		`models.m = {provider = "antropic", id = "x"}`:               `did you mean "anthropic"`,
		`models.m = {provider = "openai", id = "x"}`:                 "input_usd_per_mtok",
		`models.m = {id = "x"}`:                                      "needs a provider",
		local + "cache_write_usd_per_mtok = -1":                      "models.small.cache_write_usd_per_mtok",
		local + "cached_input_usd_per_mtok = inf":                    "is not a price",
		local + "context_tokens = 0":                                 "context_tokens",
		local + "max_output_tokens = 999999":                         "less than the context window",
		`providers.p = {api = "openai-chats"}`:                       `did you mean "openai-chat"`,
		`providers.p = {base_url = "localhost:80"}`:                  "http or https",
		`providers.p = {base_url = "http://u:hunter2@h"}`:            "password",
		`providers.p = {base_url = "http://h/v1/messages"}`:          "leave that off",
		`providers.p = {base_url = "http://h", key = "sk-hunter2"}`:  "squad key set",
		`providers.openai.base_url = "https://proxy.example.com/v1"`: "say which key",
		`providers.openai.base_url = "http://api.openai.com/v1"`:     "say which key",
	} {
		if err := c.apply(doc); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot %v, want %q", doc, err, want)
		}
	}
}

func TestAgentsFollowSettingsKeysAndTheCommand(t *testing.T) {
	c := open(t)
	published := func(want string) {
		t.Helper()
		if got := c.agents.Get("scout").GetModel(); got != want {
			t.Fatalf("published %q, want %q", got, want)
		}
	}
	row := c.Commands()[0]
	call := func(name string) command.Call {
		return command.Call{Agent: "scout", Args: strings.Fields(name), Rest: name}
	}
	published("")
	must(0, c.apply(local))
	if err := c.Problem(); err == nil || !strings.Contains(err.Error(), "default_model") {
		t.Errorf("with no default: %v", err)
	}
	must(0, c.apply(`default_model = "small"`))
	published("small")
	if m := must(c.For("scout")); m.Target != (llm.Target{API: llm.Chat, BaseURL: "http://127.0.0.1:8080/v1", ID: "qwen3"}) || m.KeyName != "" || m.Price != (Price{1e6, 1e6, 1e6, 0}) {
		t.Errorf("small is %+v", m)
	}
	if _, err := row.Run(t.Context(), call("gpt-5.5")); err == nil || !strings.Contains(err.Error(), "squad key set OPENAI_API_KEY") {
		t.Errorf("a model with no key: %v", err)
	}
	if shown := must(row.Run(t.Context(), call(""))); !strings.Contains(shown, "* small") || !strings.Contains(shown, "no key: OPENAI_API_KEY") {
		t.Errorf("/model shows:\n%s", shown)
	}
	must(0, c.secrets.Set("OPENAI_API_KEY", []byte("k")))
	if !slices.ContainsFunc(row.Complete(call("")), func(w *squadv1.Completion) bool { return w.GetWord() == "openai/gpt-5.5" }) {
		t.Error("a provider with a key does not offer its catalogue")
	}
	must(row.Run(t.Context(), call("gpt-5.5")))
	published("openai/gpt-5.5")
	must(0, c.secrets.Delete("OPENAI_API_KEY"))
	published("")
	must(row.Run(t.Context(), call("default")))
	published("small")

	for name, allowed := range map[string]bool{"Small": true, "gpt-5.5": false, "default": false, "small x": false} {
		if _, err := row.Ask.Effects(call(name)); (err == nil) != allowed {
			t.Errorf("an agent asks for %q: %v", name, err)
		}
	}
}

func TestAReservationCoversAnyUsageWithinIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rates, tokens := rapid.Int64Range(0, maxUSDPerMTok*million), rapid.Int64Range(0, 2*million)
		p := Price{rates.Draw(t, "in"), rates.Draw(t, "read"), rates.Draw(t, "write"), rates.Draw(t, "out")}
		u := llm.Usage{Input: tokens.Draw(t, "i"), CachedInput: tokens.Draw(t, "r"), CacheWrite: tokens.Draw(t, "w"), Output: tokens.Draw(t, "o")}
		if cost, reserved := p.Cost(u), p.Reserve(u.Prompt(), u.Output); cost < 0 || cost > reserved {
			t.Fatalf("cost %d, reserved %d", cost, reserved)
		}
		left := tokens.Draw(t, "left")
		if n := p.OutputFor(left); p.Reserve(0, n) > left || (n == math.MaxInt64) != (p.Output == 0) {
			t.Fatalf("%d micro-dollars buy %d tokens", left, n)
		}
	})
	if got := (Price{3e6, 3e5, 3_750_000, 15e6}).Cost(llm.Usage{Input: 3, CachedInput: 1, CacheWrite: 100_000, Output: 7}); got != 375_115 {
		t.Errorf("cost %d", got)
	}
}

func TestAFullWindowFitsTheDefaultCeiling(t *testing.T) {
	s := &squadv1.Settings{}
	if m := must(resolve(s, "anthropic/claude-opus-5")); m.Context != 200_000 {
		t.Errorf("a full window of %d tokens reserves %d", m.Context, m.Price.Reserve(m.Context, 0))
	}
	must(0, settings.Apply(s, []byte("[models.wide]\nprovider = 'anthropic'\nid = 'claude-opus-5'\ncontext_tokens = 1000000")))
	for _, name := range []string{"wide", "deepseek/deepseek-v4-flash"} {
		if m := must(resolve(s, name)); m.Context != 1_000_000 {
			t.Errorf("%s is limited to %d tokens", name, m.Context)
		}
	}
}

func TestAModelThatLeftThePriceListBlocksNoOtherChange(t *testing.T) {
	const old = "default_model = 'openai/gone'\n[models.kept]\nprovider = 'openai'\nid = 'gone'\n"
	for change, allowed := range map[string]bool{
		"agents.scout.model = 'openai/gpt-5.6-sol'": true,
		"default_model = 'openai/gpt-5.6-sol'":      true,
		"default_model = 'openai/never-was'":        false,
		"models.kept.id = 'never-was'":              false,
	} {
		now, next := &squadv1.Settings{}, &squadv1.Settings{}
		if err := errors.Join(settings.Apply(now, []byte(old)), settings.Apply(next, []byte(old)), settings.Apply(next, []byte(change))); err != nil {
			t.Fatal(err)
		}
		if err := check(now, next); (err == nil) != allowed {
			t.Errorf("%s: %v", change, err)
		}
	}
}
