package tool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/planetest"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

var (
	console = policy.Turn{Agent: "scout", Origin: &squadv1.Origin{Channel: squadv1.SocketChannel, Trust: squadv1.Trust_TRUST_OPERATOR}}
	group   = policy.Turn{Agent: "scout", Origin: &squadv1.Origin{Channel: "chat", Audience: "chat:1"}}
)

type target struct {
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
}

// gateWith returns a gate with one tool, and a function that sets that tool's level.
func gateWith(t *testing.T, spec tool.Spec[target]) (*tool.Gate, func(name, level string) error) {
	db, err := store.Open(t.TempDir())
	planetest.Must(t, err)
	t.Cleanup(func() { db.Close() })
	cfg, err := settings.Open(db)
	planetest.Must(t, err)
	gate := tool.NewGate(cfg)
	spec.Name = "ping"
	gate.Add(tool.New(spec))
	return gate, func(name, level string) error {
		return cfg.Update(func(s *squadv1.Settings) error {
			s.Tools = map[string]string{name: level}
			return nil
		})
	}
}

func TestFloorsAddUp(t *testing.T) {
	gate, _ := gateWith(t, tool.Spec[target]{})
	floor := func(only string, level policy.Level) tool.Floor {
		return func(agent string, _ *tool.Tool) policy.Level {
			if agent == only {
				return level
			}
			return policy.Autonomous
		}
	}
	gate.AddFloor(floor("worker", policy.Off))
	gate.AddFloor(floor("scout", policy.Confirm))
	if ping := gate.Known()[0]; gate.Level("worker", ping) != policy.Off || gate.Level("scout", ping) != policy.Confirm {
		t.Errorf("the worker has %v, and scout %v", gate.Level("worker", ping), gate.Level("scout", ping))
	}
}

func TestAToolThatIsOffIsHiddenAndRefusedButCanBeCollected(t *testing.T) {
	gate, set := gateWith(t, tool.Spec[target]{})
	planetest.Must(t, set("ping", " OFF "))
	_, err := gate.Judge(t.Context(), console, "ping", `{"name":"a"}`)
	planetest.Contains(t, fmt.Sprint(err, len(gate.Offered("scout", 0))), "turned ping off 0")
	_, err = gate.Reopen(console, "ping", `{"name":"a"}`)
	planetest.Must(t, err)
}

func TestAMisspeltLevelOrToolIsRefused(t *testing.T) {
	_, set := gateWith(t, tool.Spec[target]{})
	planetest.Contains(t, fmt.Sprint(set("pong", "off")), `no tool called "pong"`, "ping")
	planetest.Contains(t, fmt.Sprint(set("ping", "confrim")), "not a level", "confirm")
}

func TestPinnedArgumentsAreJudgedAndHiddenFromTheModel(t *testing.T) {
	gate, _ := gateWith(t, tool.Spec[target]{
		PinnedOnly: []string{"address"},
		Pin:        func(_ context.Context, _ string, a target) (target, error) { return target{a.Name, "db.internal"}, nil },
		EffectsOf:  func(_ policy.Turn, a target) policy.Effects { return policy.Effects{Hosts: []string{a.Address}} },
	})
	pass, err := gate.Judge(t.Context(), console, "ping", `{"name":"db"}`)
	planetest.Must(t, err)
	planetest.Contains(t, fmt.Sprint(pass.Arguments, pass.Effects.Hosts), `"address":"db.internal"}[db.internal]`)
	var shown jsonschema.Schema
	planetest.Must(t, json.Unmarshal(pass.Tool.Schema, &shown))
	if len(shown.Properties) != 1 {
		t.Errorf("the model is shown %s", pass.Tool.Schema)
	}
}

func TestAnOutsideThreadGetsASourcesMaskedTools(t *testing.T) {
	gate, _ := gateWith(t, tool.Spec[target]{})
	one := func(name string) func(string) []*tool.Tool {
		return func(string) []*tool.Tool { return []*tool.Tool{tool.New(tool.Spec[target]{Name: name})} }
	}
	gate.AddSources(tool.Source{Tools: one("restart_payroll"), Reveals: policy.Hosts, Masked: one("find")})
	if got := gate.Offered("scout", policy.Mail)[1].Name; got != "restart_payroll" {
		t.Errorf("with hosts shared, it is offered %s", got)
	}
	_, err := gate.Judge(t.Context(), group, "restart", `{}`)
	planetest.Contains(t, fmt.Sprint(err), "find")
	planetest.Lacks(t, fmt.Sprint(err), "payroll")
}
