package turn

import (
	"context"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/model/catalog"
	"github.com/squadplane/squad/plane/internal/model/llm"
)

// Sender makes one request to a model.
type Sender interface {
	Send(context.Context, *llm.Thread, llm.Request) (llm.Reply, error)
}

// FileWriter puts a file in an agent's home.
type FileWriter func(ctx context.Context, agent, path string, data []byte) error

// Deps is what the loop stands on. None of it knows of the loop, or of any feature.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Network  *dialer.Network
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Log      *conversation.Log
	Inbox    *inbox.Inbox
	Feed     *feed.Feed
	Meter    *spend.Meter
	Desk     *approval.Desk
	Gate     *tool.Gate
	Models   *catalog.Catalog
}

// OpenDeps loads them from the store, whose state directory is dir.
func OpenDeps(db *store.DB, dir string) (_ Deps, err error) {
	d := Deps{DB: db}
	if d.Settings, err = settings.Open(db); err != nil {
		return Deps{}, err
	}
	if d.Secrets, err = secret.Open(db, dir); err != nil {
		return Deps{}, err
	}
	if d.Agents, err = agent.Open(db, d.Settings); err != nil {
		return Deps{}, err
	}
	d.Log, d.Feed = conversation.New(db, d.Agents), feed.New(db, d.Agents)
	d.Desk = approval.New(db, d.Agents, d.Log, d.Feed)
	d.Network = dialer.New(d.Settings)
	d.Gate, d.Models = tool.NewGate(d.Settings), catalog.New(d.Settings, d.Secrets, d.Agents, llm.NewClient(d.Network.Configured()))
	if d.Inbox, err = inbox.Open(db, d.Agents, d.Log); err != nil {
		return Deps{}, err
	}
	d.Meter, err = spend.Open(db, d.Settings, d.Agents)
	return d, err
}
