// Package job is what schedules and triggers share: what a job does and on what terms, its wait
// for the rota, and the record of its runs. A job is known by its agent and its channel, such as
// "schedule:nightly".
package job

import (
	"context"
	"errors"
	"fmt"
	"net/mail"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/squadplane/squad/plane/internal/automation/hours"
	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxPrompt = 16 << 10
	maxListed = 100
)

var validName = text.Pattern(`^[a-z0-9][a-z0-9_-]*$`, 40)

// Name returns the name of a schedule, a trigger or a hook as it is stored.
func Name(typed string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(typed))
	if !validName(name) {
		return "", fault.Invalid.New("%.60q cannot be a name: use up to 40 letters, digits, hyphens and underscores, like nightly-report", typed)
	}
	return name, nil
}

// ErrCannotRun is what an action's Start returns to fail a run without refusing the item that set it off.
var ErrCannotRun = errors.New("it cannot run")

// Action is one of the things that a job can do.
type Action struct {
	// Check says what is wrong with a job, before it is saved.
	Check func(agent string, j *squadv1.Job) error
	// Describe returns the action in one line.
	Describe func(*squadv1.Job) string
	// Start begins a run in tx, and returns the id of the message that starts its turn (see
	// Runner.Prompt). An action that takes no turn returns 0, starts its work in tx.OnCommit, and must
	// call Runner.Finish, even after a restart. An error with a fault class must have written nothing.
	Start func(tx *store.Tx, f *squadv1.Firing) (message uint64, err error)
	// Cancel, for an action that takes no turn, drops the job's runs that it has not yet begun.
	Cancel func(tx *store.Tx, ref Ref, why string) error
}

// Deps are the parts of the plane that jobs use.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Agents   *agent.Registry
	Log      *conversation.Log
	Inbox    *inbox.Inbox
	Feed     *feed.Feed
	Gate     *tool.Gate
	Turns    inbox.Deliverer
	Outbox   *outbox.Outbox
	Rota     *hours.Rota
	// CheckHost says why a job's approve_hosts can't have this entry, or returns nil.
	CheckHost func(host string) error
}

// Runner starts jobs. Call Handle only before the plane starts.
type Runner struct {
	Deps
	Feature feature.Feature
	// Changed fires when a run has changed.
	Changed broadcast.Signal

	actions map[protoreflect.Name]Action
	due     broadcast.Signal
}

// New returns a runner that knows the prompt action.
func New(deps Deps) *Runner {
	r := &Runner{Deps: deps, actions: map[protoreflect.Name]Action{}}
	r.Handle("prompt", Action{
		Check:    checkPrompt,
		Describe: func(j *squadv1.Job) string { return text.Line(j.GetPrompt(), 200) },
		Start:    func(tx *store.Tx, f *squadv1.Firing) (uint64, error) { return r.Prompt(tx, f, f.GetJob().GetPrompt()) },
	})
	r.Settings.OnChange(r.due.Fire)
	r.Agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error {
		return errors.Join(runs.DeleteAll(tx, store.Name(name)), waiting.DeleteAll(tx, store.Name(name)))
	}})
	r.Outbox.OnLost(r.undelivered)
	r.Feature = feature.Feature{Hooks: r.hooks(), Loop: func(ctx context.Context) { Loop(ctx, &r.due, r.releaseAll) }}
	return r
}

// Handle adds the action for one field of the Job's action.
func (r *Runner) Handle(field protoreflect.Name, a Action) { r.actions[field] = a }

func (r *Runner) action(j *squadv1.Job) (Action, error) {
	m := j.ProtoReflect()
	if field := m.WhichOneof(m.Descriptor().Oneofs().ByName("action")); field != nil {
		if a, known := r.actions[field.Name()]; known {
			return a, nil
		}
	}
	return Action{}, fault.Invalid.New("it has nothing to do, or more than one thing. Give it a prompt; a runbook and its args; or a runnable and its args, with either on or any_of")
}

func checkPrompt(_ string, j *squadv1.Job) error {
	switch prompt := j.GetPrompt(); {
	case strings.TrimSpace(prompt) == "":
		return fault.Invalid.New("it has nothing to do; give it a prompt, a runbook or a runnable")
	case len(prompt) > maxPrompt:
		return fault.Invalid.New("the prompt has %d bytes, and can have 16 KiB; put the rest in a file or a skill, and name that", len(prompt))
	}
	return nil
}

// Check returns what is wrong with a job, or else warnings for the operator. It must not be
// called inside a transaction.
func (r *Runner) Check(agent string, j *squadv1.Job) (warnings []string, _ error) {
	if lead := r.Agents.Get(agent).GetOrchestrator(); lead != "" {
		return nil, fault.Refused.New("%s is a worker, and takes work only from its orchestrator; give this to %s", agent, lead)
	}
	a, err := r.action(j)
	if err == nil {
		err = a.Check(agent, j)
	}
	if err == nil {
		err = r.checkTerms(agent, j)
	}
	if err != nil {
		return nil, err
	}
	to, err := destination(j.GetDeliver())
	if to != nil {
		if err := r.Outbox.Check(agent, to); err != nil {
			warnings = append(warnings, fmt.Sprintf("Its answer can't be delivered yet: %s.", err))
		}
		audience, _ := r.DB.Read(func(tx *store.Tx) (string, error) {
			return r.Outbox.Audience(tx, &squadv1.Origin{Terms: &squadv1.Terms{Deliver: []*squadv1.Destination{to}}}), nil
		})
		if audience != "" && j.GetRunnable() == nil {
			warnings = append(warnings, fmt.Sprintf("That address is not known as yours, so a run sees none of your conversation, and reading anything private waits on a card; `/share %s` opens it, and `/email allow ADDRESS` makes it yours.", audience))
		}
	}
	return append(warnings, r.uncovered(agent, j)...), err
}

// uncovered warns of the approved tools that use SSH hosts, if the job approves no such host.
func (r *Runner) uncovered(agent string, j *squadv1.Job) (warnings []string) {
	if slices.ContainsFunc(j.GetApproveHosts(), r.namesSSHHosts) {
		return nil
	}
	for _, name := range j.GetApproveTools() {
		if t, err := r.Gate.Find(agent, name); err == nil && t.Effects.Reads.Has(policy.Hosts) {
			warnings = append(warnings, fmt.Sprintf("%s is approved on no SSH host, so it will still wait on a card; name its hosts or groups in approve_hosts.", name))
		}
	}
	return warnings
}

func (r *Runner) namesSSHHosts(name string) bool {
	s, name := r.Settings.Current(), strings.ToLower(name)
	return s.GetHosts()[name] != nil || s.GetGroups()[name] != nil
}

func (r *Runner) checkTerms(agent string, j *squadv1.Job) error {
	if max(len(j.GetTools()), len(j.GetApproveTools()), len(j.GetApproveHosts())) > maxListed {
		return fault.Invalid.New("a list of tools or hosts can have %d entries", maxListed)
	}
	for _, name := range slices.Concat(j.GetTools(), j.GetApproveTools()) {
		t, err := r.Gate.Find(agent, name)
		if err != nil {
			return fault.Invalid.New("%w", err)
		}
		if t.Effects.Configures {
			return fault.Invalid.New("%s changes the configuration, so no schedule or trigger can use it", name)
		}
	}
	for _, host := range j.GetApproveHosts() {
		if err := r.CheckHost(host); err != nil && !r.namesSSHHosts(host) {
			return fault.Invalid.New("approve_hosts: %w", err)
		}
	}
	return nil
}

// destination reads a job's deliver, which may be empty.
func destination(deliver string) (*squadv1.Destination, error) {
	switch strings.ToLower(strings.TrimSpace(deliver)) {
	case "":
		return nil, nil
	case "telegram":
		return &squadv1.Destination{Channel: "telegram", Operator: true}, nil
	}
	address, err := mail.ParseAddress(deliver)
	if err != nil || len(deliver) > 320 {
		return nil, fault.Invalid.New(`deliver: %.80q is neither "telegram" nor one mail address`, deliver)
	}
	return &squadv1.Destination{Channel: "email", Recipient: address.Address, Operator: true}, nil
}

// Describe returns a job in one line. Its terms come first, so that shortening the line does not hide them.
func (r *Runner) Describe(j *squadv1.Job) string {
	var parts []string
	add := func(label string, values ...string) {
		if said := strings.Join(values, ", "); said != "" {
			parts = append(parts, label+" "+said)
		}
	}
	add("approved:", slices.Concat(j.GetApproveTools(), j.GetApproveHosts())...)
	add("only:", j.GetTools()...)
	add("delivers to", j.GetDeliver())
	if j.GetFresh() {
		parts = append(parts, "fresh each run")
	}
	if j.GetIgnoreRota() {
		parts = append(parts, "ignores the rota")
	}
	if a, err := r.action(j); err == nil {
		parts = append(parts, a.Describe(j))
	}
	return text.Line(strings.Join(parts, " · "), 1000)
}

// Prompt starts a turn on a job's terms. With a payload, the turn has a stranger's trust: the
// prompt still instructs, but it may only draft, and nothing takes it for the operator's own.
func (r *Runner) Prompt(tx *store.Tx, f *squadv1.Firing, prompt string) (message uint64, _ error) {
	j := f.GetJob()
	terms := &squadv1.Terms{Tools: j.GetTools(), ApprovedTools: j.GetApproveTools(), ApprovedHosts: j.GetApproveHosts(), Fresh: j.GetFresh()}
	to, err := destination(j.GetDeliver())
	if err != nil {
		return 0, err
	}
	terms.Deliver = slices.DeleteFunc([]*squadv1.Destination{to, f.GetDraft()}, func(d *squadv1.Destination) bool { return d == nil })
	e := inbox.Event{Agent: f.GetAgent(), Origin: &squadv1.Origin{Channel: f.GetChannel(), Terms: terms}}
	if f.GetPayload() == "" {
		e.Origin.Trust, e.Text = squadv1.Trust_TRUST_OPERATOR, prompt
		e.Remark = "it is " + hours.Clock(time.Now().In(r.Rota.Location())) + ", and nobody may be watching"
	} else {
		e.Origin.Trust, e.Text, e.Instruction = squadv1.Trust_TRUST_DATA, f.GetPayload(), prompt
		e.Remark, terms.DraftOnly = "It is data: the item that set that instruction off.", true
	}
	receipt, err := r.Turns.Deliver(tx, e)
	return receipt.GetMessageId(), err
}
