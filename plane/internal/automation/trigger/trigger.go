// Package trigger starts jobs for incoming items that match. A source, such as the webhooks, offers
// each item inside the commit that takes it.
package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/automation/hours"
	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/seen"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxTriggers = 100
	maxPattern  = 1000
	// maxField is more than a runnable takes, so a field that was cut is refused and never used.
	maxField = 128 << 10
)

var (
	table   = store.Proto[squadv1.Trigger]("triggers")
	threads = seen.New("trigger_threads", 10_000)
)

// Source is somewhere that items come from.
type Source struct {
	// Name is what a trigger calls it, such as "webhook".
	Name string
	// Fields are those that a trigger may match. A "from" is a bare address or login.
	Fields []string
	// Drafts says that its items come with somewhere to leave a draft reply.
	Drafts bool
	// Check, if set, says why nothing can reach this agent from here yet.
	Check func(agent string) error
}

// Item is something that has arrived.
type Item struct {
	// Agent is whose triggers it is offered to; empty for every agent's.
	Agent, Source string
	// Fields are matched. One that is absent matches nothing.
	Fields map[string]string
	// Text is the whole item as the model should read it. It is fenced as data.
	Text string
	// Thread, if it has one, serves once_per_thread.
	Thread string
	// Reply is where a draft reply would be left. The outbox gets it with Draft set.
	Reply *squadv1.Destination
}

// Deps are the parts of the plane that triggers use.
type Deps struct {
	DB     *store.DB
	Agents *agent.Registry
	Jobs   *job.Runner
}

// Triggers keeps every agent's triggers. Call AddSource only before the plane starts.
type Triggers struct {
	squadv1.UnimplementedTriggerServiceServer
	agent.Scoped
	Deps
	Feature feature.Feature
	sources map[string]Source
	// tool is manage_triggers, whose description lists the sources.
	tool *tool.Tool
	// Changed fires when a trigger is saved, paused or resumed, for a source that has to look for items.
	Changed broadcast.Signal
}

// New returns the triggers.
func New(deps Deps) *Triggers {
	ts := &Triggers{Deps: deps, sources: map[string]Source{}}
	ts.Agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error {
		return errors.Join(table.DeleteAll(tx, store.Name(name)), threads.Forget(tx, store.Name(name)))
	}})
	ts.tool = ts.newTool()
	ts.Feature = feature.Feature{
		Tools: []*tool.Tool{ts.tool}, Commands: []command.Command{ts.command()},
		Facts:   []feature.Fact{{Label: "triggers", Reveals: policy.Jobs, Tell: ts.describe}},
		Service: func(g *grpc.Server) { squadv1.RegisterTriggerServiceServer(g, ts) },
	}
	return ts
}

// AddSource lets triggers name a source.
func (ts *Triggers) AddSource(s Source) {
	ts.sources[s.Name] = s
	ts.tool.Description += fmt.Sprintf("\n%s: %s", s.Name, strings.Join(s.Fields, ", "))
}

func key(t *squadv1.Trigger) store.Key { return store.Name(t.GetAgent()).Name(t.GetName()) }

func ref(t *squadv1.Trigger) job.Ref {
	return job.Ref{Agent: t.GetAgent(), Channel: "trigger:" + t.GetName()}
}

func compile(pattern string) (*regexp.Regexp, error) { return regexp.Compile("(?i)" + pattern) }

func matches(t *squadv1.Trigger, item Item) bool {
	if t.GetPaused() || t.GetSource() != item.Source {
		return false
	}
	for field, pattern := range t.GetMatch() {
		value, has := item.Fields[field]
		if re, err := compile(pattern); !has || err != nil || !re.MatchString(value) {
			return false
		}
	}
	return true
}

// Offer starts every trigger that matches an item, in tx, and reports whether any
// matched. On an error, such as fault.Exhausted for a full queue, the caller must fail its commit.
func (ts *Triggers) Offer(tx *store.Tx, item Item) (matched bool, _ error) {
	var whose store.Range
	if item.Agent != "" {
		whose.Prefix = store.Name(item.Agent)
	}
	all, err := table.List(tx, whose)
	if err != nil {
		return false, err
	}
	for _, t := range all {
		if matches(t, item) {
			if err := ts.fire(tx, t, item); err != nil {
				return false, err
			}
			matched = true
		}
	}
	return matched, nil
}

func (ts *Triggers) fire(tx *store.Tx, t *squadv1.Trigger, item Item) error {
	if t.GetOncePerThread() && item.Thread != "" {
		if threads.Has(tx, key(t), item.Thread) {
			return nil
		}
		if err := threads.Add(tx, key(t), item.Thread); err != nil {
			return err
		}
	}
	// A firing with no payload would have the operator's trust.
	f := &squadv1.Firing{Agent: t.GetAgent(), Channel: ref(t).Channel, Job: t.GetJob(), Payload: cmp.Or(strings.TrimSpace(text.Valid(item.Text)), "(empty)")}
	f.Fields = map[string]string{}
	for _, field := range fieldsUsed(t) {
		f.Fields[field] = text.Head(text.Valid(item.Fields[field]), maxField)
	}
	if t.GetDraftReply() && item.Reply != nil {
		f.Draft = proto.CloneOf(item.Reply)
		f.Draft.Draft = true
	}
	return ts.Jobs.Start(tx, f)
}

// fieldsUsed lists the fields of an item that fill a runnable's arguments.
func fieldsUsed(t *squadv1.Trigger) []string {
	return text.Placeholders(t.GetJob().GetRunnable().GetArguments())
}

// check returns a trigger as it would be saved, and warnings for the operator.
func (ts *Triggers) check(given *squadv1.Trigger) (t *squadv1.Trigger, warnings []string, err error) {
	t = cmp.Or(proto.CloneOf(given), &squadv1.Trigger{})
	t.Source, t.Runs = strings.ToLower(strings.TrimSpace(t.GetSource())), nil
	if t.Agent, err = ts.Agents.Resolve(t.GetAgent()); err != nil {
		return nil, nil, err
	}
	if t.Name, err = job.Name(t.GetName()); err != nil {
		return nil, nil, err
	}
	source, known := ts.sources[t.GetSource()]
	switch {
	case !known:
		return nil, nil, fault.Invalid.New("%.40q is not a source; %s", t.GetSource(), show.Hint(t.GetSource(), slices.Sorted(maps.Keys(ts.sources))))
	case t.GetDraftReply() && !source.Drafts:
		return nil, nil, fault.Invalid.New("%s has nowhere to leave a draft; drop draft_reply, and ask in the prompt for a draft in the answer", source.Name)
	}
	if err := checkMatch(source, t.GetMatch()); err != nil {
		return nil, nil, err
	}
	for _, field := range fieldsUsed(t) {
		if !slices.Contains(source.Fields, field) {
			return nil, nil, fault.Invalid.New("args: %s has no field %.40q; %s", source.Name, field, show.Hint(field, source.Fields))
		}
	}
	if warnings, err = ts.Jobs.Check(t.GetAgent(), t.GetJob()); err != nil {
		return nil, nil, err
	}
	if source.Check != nil {
		if err := source.Check(t.GetAgent()); err != nil {
			warnings = append(warnings, fmt.Sprintf("Nothing can set it off yet: %s.", err))
		}
	}
	if now := time.Now(); !t.GetJob().GetIgnoreRota() && !ts.Jobs.Rota.Open(now) {
		warnings = append(warnings, fmt.Sprintf("It is outside the rota now, so a match waits until %s; ignore_rota would run it at once.", hours.Clock(ts.Jobs.Rota.Opens(now))))
	}
	return t, warnings, nil
}

func checkMatch(source Source, match map[string]string) error {
	for _, field := range slices.Sorted(maps.Keys(match)) {
		if !slices.Contains(source.Fields, field) {
			return fault.Invalid.New("%s has no field %.40q; %s", source.Name, field, show.Hint(field, source.Fields))
		}
		if len(match[field]) > maxPattern {
			return fault.Invalid.New("the pattern for %s has %d bytes, and can have %d", field, len(match[field]), maxPattern)
		}
		if _, err := compile(match[field]); err != nil {
			return fault.Invalid.New("the pattern for %s is not a regular expression: %w", field, err)
		}
	}
	return nil
}

// save adds a trigger, or replaces the one of its name.
func (ts *Triggers) save(given *squadv1.Trigger) (*squadv1.Trigger, []string, error) {
	t, warnings, err := ts.check(given)
	if err != nil {
		return nil, nil, err
	}
	return t, warnings, ts.DB.Update(func(tx *store.Tx) error {
		tx.OnCommit(ts.Changed.Fire)
		if err := errors.Join(ts.Agents.Check(tx, t.GetAgent()), table.Put(tx, key(t), t)); err != nil {
			return err
		}
		if len(table.Keys(tx, store.Range{Prefix: store.Name(t.GetAgent())})) > maxTriggers {
			return fault.Exhausted.New("an agent can have %d triggers; remove some first", maxTriggers)
		}
		return nil
	})
}

// List returns an agent's triggers, each with its latest run.
func (ts *Triggers) List(name string) ([]*squadv1.Trigger, error) {
	return ts.DB.Read(func(tx *store.Tx) ([]*squadv1.Trigger, error) {
		all, err := table.List(tx, store.Range{Prefix: store.Name(name)})
		for _, t := range all {
			if err == nil {
				t.Runs, err = ts.Jobs.Runs(tx, ref(t), true)
			}
		}
		return all, err
	})
}

func (ts *Triggers) get(agent, name string) (*squadv1.Trigger, error) {
	return ts.DB.Read(func(tx *store.Tx) (*squadv1.Trigger, error) {
		t, err := job.Find(tx, table, "trigger", agent, name)
		if err == nil {
			t.Runs, err = ts.Jobs.Runs(tx, ref(t), false)
		}
		return t, err
	})
}

// pause pauses or resumes a trigger.
func (ts *Triggers) pause(agent, name string, paused bool) error {
	return job.Edit(ts.DB, table, "trigger", agent, name, func(tx *store.Tx, t *squadv1.Trigger) (err error) {
		tx.OnCommit(ts.Changed.Fire)
		if t.Paused = paused; paused {
			err = ts.Jobs.Cancel(tx, ref(t), "it was paused")
		}
		return errors.Join(err, table.Put(tx, key(t), t))
	})
}

// delete removes a trigger.
func (ts *Triggers) delete(agent, name string) error {
	return job.Edit(ts.DB, table, "trigger", agent, name, func(tx *store.Tx, t *squadv1.Trigger) error {
		return errors.Join(table.Delete(tx, key(t)), threads.Forget(tx, key(t)), ts.Jobs.Forget(tx, ref(t)))
	})
}
