// Package checkpoint keeps snapshots of each agent's workspace, out of the agent's reach, and uses
// them to show and take back what a turn did.
//
// Contents are in checkpoints/AGENT.pack in the state directory, each stored once.
package checkpoint

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/model/catalog"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox/files/tree"
)

const (
	// scanTimeout bounds the scan that a turn's first write waits for.
	scanTimeout = 2 * time.Minute
	// idleTimeout is how long unused snapshots stay in memory.
	idleTimeout = 2 * time.Minute
)

// Folder is where the packs are, in the state directory.
const Folder = "checkpoints"

// Turns is the loop, as checkpoints need it.
type Turns interface {
	Between(ctx context.Context, agent string, fn func(context.Context) error) error
}

// Deps are the parts of the plane that checkpoints use.
type Deps struct {
	DB     *store.DB
	Agents *agent.Registry
	Log    *conversation.Log
	Feed   *feed.Feed
	Gate   *tool.Gate
	Models *catalog.Catalog
	Turns  Turns
	Boxes  *sandboxes.Boxes
	// Dir is the state directory.
	Dir string
}

// Keeper keeps every agent's checkpoints.
type Keeper struct {
	squadv1.UnimplementedWorkspaceServiceServer
	agent.Scoped
	Deps
	Feature feature.Feature

	mu      sync.Mutex
	byAgent map[string]*snapshots
}

// New returns the keeper, which takes a snapshot before and after every turn that writes.
func New(deps Deps) *Keeper {
	k := &Keeper{Deps: deps, byAgent: map[string]*snapshots{}}
	k.Agents.Hook(agent.Hooks{
		Remove: k.remove,
		Purge:  func(tx *store.Tx, name string) error { return records.Delete(tx, store.Name(name)) },
	})
	k.Feature = feature.Feature{
		Commands: k.commands(), Hooks: feature.Hooks{BeforeWrite: k.beforeWrite, AfterWrites: k.afterWrites},
		Service: func(g *grpc.Server) { squadv1.RegisterWorkspaceServiceServer(g, k) }, Close: k.close,
	}
	return k
}

func (k *Keeper) snapshots(name string) *snapshots {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byAgent[name] == nil {
		k.byAgent[name] = &snapshots{agent: name, path: filepath.Join(k.Dir, Folder, name+".pack"), db: k.DB, guest: k.Boxes.Files(name).Tree}
	}
	return k.byAgent[name]
}

func (s *snapshots) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unload()
}

// use gives fn an agent's snapshots, loaded and locked.
func (k *Keeper) use(ctx context.Context, name string, fn func(*snapshots) error) error {
	s := k.snapshots(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if k.Agents.Get(name) == nil {
		return fault.NotFound.New("%s has been deleted", name)
	}
	if err := s.load(); err != nil {
		return err
	}
	if s.idle == nil {
		s.idle = time.AfterFunc(idleTimeout, s.release)
	}
	defer s.idle.Reset(idleTimeout)
	return fn(s)
}

// between is use, for work on the workspace. It refuses while the agent is in a turn.
func (k *Keeper) between(ctx context.Context, name string, fn func(context.Context, *snapshots) error) error {
	return sandboxes.Classify(k.Turns.Between(ctx, name, func(ctx context.Context) error {
		return k.use(ctx, name, func(s *snapshots) error { return fn(ctx, s) })
	}))
}

func (k *Keeper) remove(_ context.Context, name string, purge bool) error {
	if !purge {
		return nil
	}
	s := k.snapshots(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unload()
	return errors.Join(os.RemoveAll(s.path), os.RemoveAll(draftOf(s.path)))
}

// close closes the packs.
func (k *Keeper) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.byAgent {
		s.release()
	}
}

// skips spares a worker a copy of its clone: its commits are its history, and only its orchestrator
// takes its work back.
func skips(t policy.Turn) bool { return t.Origin.Orchestrates() }

func idOf(t policy.Turn) turnID { return turnID{t.Conversation, t.Seq} }

// beforeWrite lets the call run even without a snapshot: the agent may be about to clear the very
// files that made one impossible.
func (k *Keeper) beforeWrite(ctx context.Context, t policy.Turn) error {
	if skips(t) {
		return nil
	}
	if err := k.use(ctx, t.Agent, func(s *snapshots) error { return s.open(ctx, idOf(t)) }); ctx.Err() == nil {
		k.complain(t.Agent, err)
	}
	return context.Cause(ctx)
}

func (s *snapshots) open(ctx context.Context, id turnID) (err error) {
	if s.rec.Open.turnID == id {
		return nil
	}
	open := checkpoint{turnID: id}
	bounded, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	if open.Before, err = s.scan(bounded, tree.Query{}); ctx.Err() != nil {
		return nil // The call will not run.
	} else if err != nil {
		open.Problem = text.Line(err.Error(), 300)
	}
	s.rec.Open = open
	return s.save(nil)
}

func (k *Keeper) afterWrites(ctx context.Context, t policy.Turn) {
	if !skips(t) {
		k.complain(t.Agent, k.use(ctx, t.Agent, func(s *snapshots) error { return s.close(ctx, idOf(t)) }))
	}
}

func (s *snapshots) close(ctx context.Context, id turnID) (problem error) {
	c := s.rec.Open
	if c.turnID != id {
		return nil // It was stopped before its first write.
	}
	if c.Problem != "" {
		problem = errors.New(c.Problem)
	} else {
		var changes []Change
		if c.After, changes, problem = s.scanSince(ctx, c.Before); problem != nil {
			c.Problem = text.Line(problem.Error(), 300)
		} else if !slices.ContainsFunc(changes, counts) {
			return nil
		}
	}
	// A crash may make a turn end twice, and a run of turns without snapshots needs only one mark.
	turns := s.rec.Turns
	if n := len(turns) - 1; n >= 0 && (turns[n].turnID == id || turns[n].Problem != "" && c.Problem != "") {
		turns = turns[:n]
	}
	c.Ended = time.Now()
	turns = append(turns, c)
	s.rec.Turns = turns[max(0, len(turns)-maxTurns):]
	return errors.Join(problem, s.save(nil))
}

// counts reports whether a change makes its turn one to undo. Cleaning up ignored files does not,
// nor does what git notes when it only looks.
func counts(c Change) bool { return c.From.Skip != tree.Ignored && !gitScratch(c.Path) }

func gitScratch(path string) bool {
	_, below := tree.InGit(path)
	return below == "index" || below == "FETCH_HEAD"
}

func (k *Keeper) complain(name string, err error) {
	if err != nil {
		k.Feed.Say(feed.Line{Agent: name, Label: "undo", Text: "this turn has no checkpoint: " + err.Error(), Failed: true})
	}
}
