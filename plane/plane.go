// Package plane is the daemon: it opens the store, installs the features and serves the API.
package plane

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/admin/server"
	"github.com/squadplane/squad/plane/internal/admin/standby"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/doctor"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/plane/internal/loop/turn"
	"github.com/squadplane/squad/plane/internal/model/catalog"
	"github.com/squadplane/squad/plane/internal/model/llm"
)

// Plane is the core, the loop, and the features installed so far. No feature sees it: each is given
// only the parts that it uses.
type Plane struct {
	Dir      string
	DB       *store.DB
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Log      *conversation.Log
	Inbox    *inbox.Inbox
	Feed     *feed.Feed
	Meter    *spend.Meter
	Desk     *approval.Desk
	Gate     *tool.Gate
	Commands *command.Table
	Network  *dialer.Network
	Models   *catalog.Catalog
	Turns    *turn.Runner
	Outbox   *outbox.Outbox

	standby  *standby.Standby
	status   *server.Status
	doctor   *doctor.Doctor
	features []feature.Feature
	services []func(*grpc.Server)
	facts    []feature.Fact
	// stop ends the features' loops, and running waits for them.
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open builds the core and the loop on a store whose state directory is dir, and starts nothing.
// Requests to models go through models, or through the plane's own transport if that is nil.
func Open(db *store.DB, dir string, models http.RoundTripper) (_ *Plane, err error) {
	p := &Plane{Dir: dir, DB: db, stop: func() {}}
	if p.Settings, err = settings.Open(db); err != nil {
		return nil, err
	}
	if p.Secrets, err = secret.Open(db, dir); err != nil {
		return nil, err
	}
	if p.Agents, err = agent.Open(db, p.Settings); err != nil {
		return nil, err
	}
	p.Log, p.Feed = conversation.New(db, p.Agents), feed.New(db, p.Agents)
	p.Desk, p.Gate, p.Commands = approval.New(db, p.Agents, p.Log, p.Feed), tool.NewGate(p.Settings), command.NewTable(db, p.Log)
	p.Network = dialer.New(p.Settings)
	if models == nil {
		models = p.Network.Configured()
	}
	client := llm.NewClient(models)
	p.Models = catalog.New(p.Settings, p.Secrets, p.Agents, client)
	if p.Inbox, err = inbox.Open(db, p.Agents, p.Log); err != nil {
		return nil, err
	}
	if p.Meter, err = spend.Open(db, p.Settings, p.Agents); err != nil {
		return nil, err
	}
	p.Outbox = outbox.New(outbox.Deps{DB: db, Agents: p.Agents, Log: p.Log, Feed: p.Feed})
	p.Turns = turn.New(turn.Deps{
		DB: db, Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Log: p.Log, Inbox: p.Inbox, Feed: p.Feed,
		Meter: p.Meter, Desk: p.Desk, Gate: p.Gate, Models: p.Models, Sender: client, Audience: p.Outbox.Audience,
	})
	if p.standby, err = standby.New(dir, p.Turns); err != nil {
		return nil, err
	}
	p.status = &server.Status{PlaneID: db.PlaneID(), StateDir: dir, Started: time.Now(), Held: p.standby.Reason}
	p.doctor = doctor.New(p.status.Problems)
	p.services = []func(*grpc.Server){
		p.status.Register, p.doctor.Register, p.Settings.Register, p.Secrets.Register, p.Agents.Register, p.Feed.Register,
		p.Models.Register, p.Meter.Register, p.Desk.Register, p.Turns.Register, command.Service{Table: p.Commands, Agents: p.Agents}.Register,
	}
	p.Install(p.standby.Feature, p.Outbox.Feature, feature.Feature{
		Commands: append([]command.Command{p.Meter.Command()}, p.Models.Commands()...),
		Checks: []doctor.Check{
			{Name: "store", Run: db.HealthCheck},
			{Name: "keys", Run: p.Secrets.HealthCheck},
			{Name: "models", Run: p.Models.HealthCheck},
		},
		Problem: func(context.Context) error { return p.Models.Problem() }, Loop: p.Meter.Run, Close: p.Network.Close,
	})
	return p, nil
}

// Install adds features. Their tools, commands, prompt sections and checks are shown in this order.
func (p *Plane) Install(features ...feature.Feature) {
	for _, f := range features {
		p.features, p.facts = append(p.features, f), append(p.facts, f.Facts...)
		p.Turns.Install(f)
		p.Commands.Add(f.Commands...)
		p.Gate.Add(f.Tools...)
		p.Gate.AddSources(f.Sources...)
		p.doctor.Add(f.Checks...)
		if f.Floor != nil {
			p.Gate.AddFloor(f.Floor)
		}
		if f.Service != nil {
			p.services = append(p.services, f.Service)
		}
		if f.Problem != nil {
			p.status.Checks = append(p.status.Checks, f.Problem)
		}
	}
}

// Start takes up the cards and turns that the last run left, and runs the features' loops until ctx
// ends or the plane is closed.
func (p *Plane) Start(ctx context.Context) error {
	if err := errors.Join(p.Desk.Start(), p.Turns.Start()); err != nil {
		return err
	}
	ctx, p.stop = context.WithCancel(ctx)
	for _, f := range p.features {
		if f.Loop != nil {
			p.running.Go(func() {
				if p.standby.Wait(ctx) {
					f.Loop(ctx)
				}
			})
		}
	}
	return nil
}

// Close sets every turn aside for the next start, and closes the features. The store stays open.
func (p *Plane) Close() {
	p.stop()
	p.Desk.Close()
	p.Turns.Close()
	for _, f := range slices.Backward(p.features) {
		if f.Close != nil {
			f.Close()
		}
	}
	p.running.Wait()
}
