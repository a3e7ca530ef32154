// Package sandboxes ties agents to their sandboxes: it turns settings into a sandbox's shape, and what
// the sandboxes do into agents' state and lines of the feed.
package sandboxes

import (
	"context"
	"net"

	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/doctor"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/files"
)

const label = "sandbox"

// Boxes keeps every agent's sandbox.
type Boxes struct {
	Feature   feature.Feature
	manager   *sandbox.Manager
	cfg       *settings.Store
	agents    *agent.Registry
	progress  func(agent, line string)
	followers followers
	authority string
	egress    func(agent string, conn net.Conn)
}

// New wires sandboxes to the settings and the agents. It does not need the engine to be up.
// progress, if not nil, gets every line of an image being pulled or built, and must not block.
func New(rt sandbox.Runtime, cfg *settings.Store, agents *agent.Registry, log *feed.Feed, progress func(agent, line string)) *Boxes {
	b := &Boxes{egress: sandbox.RefuseEgress, cfg: cfg, agents: agents, progress: progress, followers: followers{agents: map[chan string]string{}}}
	b.manager = sandbox.NewManager(announced{rt, log}, sandbox.Options{
		Spec: b.Spec,
		Awake: func(name string, awake bool) {
			agents.Set(name, func(a *squadv1.Agent) { a.Awake = awake })
		},
		Progress: b.tell,
		Egress:   func(name string, conn net.Conn) { b.egress(name, conn) },
		Problem: func(name string, err error) {
			log.Say(feed.Line{Agent: name, Label: label, Text: err.Error(), Failed: true})
		},
	})
	cfg.Check(check)
	agents.Hook(agent.Hooks{Remove: func(ctx context.Context, name string, purge bool) error {
		return Classify(b.Box(name).Remove(ctx, purge))
	}})
	installer := NewInstaller(b, log)
	b.Feature = feature.Feature{
		Commands: []command.Command{installer.Command()}, Service: installer.Register,
		// The sandbox starts while the model is being asked.
		Hooks: feature.Hooks{Begin: func(t policy.Turn) func() { return b.Box(t.Agent).KeepAwake() }, Spill: b.Spill, DeleteSpills: b.DeleteSpills},
		Facts: []feature.Fact{{Label: label, Reveals: policy.Settings, Tell: b.Describe}},
		Checks: []doctor.Check{
			{Name: "docker", Run: func(ctx context.Context) (string, error) { return "the engine answers", b.Problem(ctx) }},
			{Name: "image", Slow: b.checkImages},
		},
		Problem: b.Problem, Loop: b.Run, Close: b.Close,
	}
	return b
}

// UseProxy gives sandboxes a way out, and the certificate to trust for it. Call it before the plane starts.
func (b *Boxes) UseProxy(authority string, serve func(agent string, conn net.Conn)) {
	b.authority, b.egress = authority, serve
}

// Box returns an agent's sandbox, which starts when it is first used.
func (b *Boxes) Box(agent string) *sandbox.Box { return b.manager.Box(agent) }

// Files returns a client for an agent's files.
func (b *Boxes) Files(agent string) *files.Client { return files.New(b.Box(agent).OpenFiles) }

// Run keeps the sandboxes in step with the engine until ctx ends.
func (b *Boxes) Run(ctx context.Context) { b.manager.Run(ctx, b.agents.Names) }

// Close disconnects from the sandboxes, and leaves them running.
func (b *Boxes) Close() { b.manager.Close() }

// Problem says what is wrong with the container engine, and the fix, or is nil.
func (b *Boxes) Problem(ctx context.Context) error { return Classify(b.manager.Check(ctx)) }

// Spec returns the shape of an agent's sandbox, as the settings stand.
func (b *Boxes) Spec(name string) sandbox.Spec {
	now := b.cfg.Current()
	spec, _ := specFor("", now.GetSandbox(), now.GetAgents()[name].GetSandbox()) // They passed check.
	spec.Authority = b.authority
	return spec
}
