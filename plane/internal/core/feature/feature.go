// Package feature is the value that a feature's constructor returns: a list of what the feature
// adds to the plane. Package plane installs these values, so no feature needs to know the loop.
package feature

import (
	"context"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/doctor"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Feature is what one feature adds. Every field is optional.
type Feature struct {
	// Tools are given to every agent, and Sources give the tools that only some agents have.
	Tools   []*tool.Tool
	Sources []tool.Source
	// Floor can make an agent's tools stricter than the settings do. The strictest floor applies.
	Floor    tool.Floor
	Commands []command.Command
	Sections []Section
	Hooks    Hooks
	// Facts are lines of /info and console_status.
	Facts []Fact
	// Service registers the feature's part of the API.
	Service func(*grpc.Server)
	// Checks are run by `squad doctor`. They may use the network.
	Checks []doctor.Check
	// Problem returns what is known to be wrong, with the fix. Every status request calls it.
	Problem func(context.Context) error
	// Loop runs until its context ends. On standby, it starts when the plane is released.
	Loop func(context.Context)
	// Close is called once no turn is running, in the reverse order of installation.
	Close func()
}

// Section is a feature's part of the system prompt.
type Section struct {
	// Reveals is the private things that it tells of. A turn to which any is closed goes without it.
	Reveals policy.Private
	// Text may return "". It must return the same bytes until something is changed on purpose,
	// because providers cache a prompt by its prefix.
	Text func(tx *store.Tx, agent string) (string, error)
}

// Fact is one labelled line about an agent, left out if it is empty. The agent can read it, so it
// must not contain a secret.
type Fact struct {
	Label string
	// Reveals is as for a Section.
	Reveals policy.Private
	Tell    func(agent string) string
}

// Hooks are called at fixed points of every turn. A turn that parks, or outlives a restart, is taken
// up more than once, so Ready, Begin and BeforeWrite can see the same turn again.
type Hooks struct {
	// Ready is called before the tools and the system prompt are fixed, and may wait for them.
	Ready func(context.Context, policy.Turn)
	// Begin is called as work starts, and its result as work stops. It must not block.
	Begin func(policy.Turn) (end func())
	// BeforeWrite is called before the first call that can change the sandbox's files. An error
	// keeps that call from running.
	BeforeWrite func(context.Context, policy.Turn) error
	// AfterWrites is called before the end of a turn that made such a call is logged.
	AfterWrites func(context.Context, policy.Turn)
	// Spill saves a result that is too large for the model at a path in the agent's home.
	Spill func(ctx context.Context, agent, path string, data []byte) error
	// DeleteSpills deletes all that Spill has saved.
	DeleteSpills func(ctx context.Context, agent string) error
	// RoundTrips is called once, and counts by host the requests that the feature made for the turn.
	RoundTrips func(policy.Turn) map[string]uint32
	// Paused is called in the commit that pauses the turn.
	Paused func(tx *store.Tx, t policy.Turn, reason string) error
	// Ended is called in the commit that ends the turn: the place to queue its answer for sending.
	Ended func(*store.Tx, policy.Turn, *squadv1.TurnEnd) error
	// Stop ends what the feature runs for an agent outside turns, and reports whether there was any.
	Stop func(agent string) bool
}
