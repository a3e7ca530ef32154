// Package soul keeps the plane's own copy of an agent's soul and skills, from which the system
// prompt is built. The files in the sandbox are only proposals: a change is taken as it is if the
// operator was behind it, and otherwise waits on a card.
package soul

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox/files"
)

const (
	cardKind = "self"
	maxFile  = 32 << 10
	maxDiff  = 1 << 20
)

type record struct {
	// Taken is what the prompt is built from, and Seen what the sandbox last had, both by path.
	Taken map[string]string `json:"taken"`
	Seen  map[string]string `json:"seen"`
	// Card shows the difference between them.
	Card string `json:"card,omitempty"`
	// Visitor is the origin of the last turn that could write to the sandbox and was not the
	// operator's. Unchecked says that the files have not been looked at since that turn ended.
	Visitor   string `json:"visitor,omitempty"`
	Unchecked bool   `json:"unchecked,omitempty"`
}

var (
	records = store.JSON[record]("self")         // by agent
	prompts = store.JSON[string]("self_prompts") // by agent; rendered from Taken
)

// Reader fetches files from an agent's home, as files.Client.ReadGlob does.
type Reader func(ctx context.Context, agent string, patterns []string, maxFileBytes int) ([]files.File, error)

// Deps are the parts of the plane that the soul uses.
type Deps struct {
	DB     *store.DB
	Agents *agent.Registry
	Log    *conversation.Log
	Feed   *feed.Feed
	Desk   *approval.Desk
	Read   Reader
}

// Keeper follows every agent's soul and skills.
type Keeper struct {
	Deps
	Feature feature.Feature
}

// New returns the keeper, which looks at the files around each turn that can change them.
func New(deps Deps) *Keeper {
	k := &Keeper{Deps: deps}
	k.Desk.Handle(cardKind, approval.Kind{Decided: decided})
	k.Agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error {
		return errors.Join(records.Delete(tx, store.Name(name)), prompts.Delete(tx, store.Name(name)))
	}})
	k.Feature = feature.Feature{Sections: sections, Hooks: feature.Hooks{
		BeforeWrite: k.beforeWrite,
		AfterWrites: func(ctx context.Context, t policy.Turn) { k.look(ctx, t.Agent, t.Origin.AtSocket(), true) },
	}}
	return k
}

// stored returns the two parts of an agent's rendered prompt.
func stored(tx *store.Tx, name string) (soul, skills string, _ error) {
	prompt, err := prompts.Get(tx, store.Name(name))
	if prompt == nil {
		return "", "", err
	}
	if at := strings.LastIndex(*prompt, skillsHeading); at >= 0 {
		return strings.TrimSpace((*prompt)[:at]), (*prompt)[at:], nil
	}
	return *prompt, "", nil
}

// sections gives every turn the soul, and the list of skills to those that may read their files.
var sections = []feature.Section{{Text: func(tx *store.Tx, name string) (string, error) {
	soul, _, err := stored(tx, name)
	return soul, err
}}, {Reveals: policy.Workspace, Text: func(tx *store.Tx, name string) (string, error) {
	_, skills, err := stored(tx, name)
	return skills, err
}}}

func load(tx *store.Tx, name string) (*record, error) {
	rec, err := records.Get(tx, store.Name(name))
	if rec == nil {
		rec = &record{Taken: map[string]string{}}
	}
	return rec, err
}

func (k *Keeper) peek(name string) (*record, error) {
	return k.DB.Read(func(tx *store.Tx) (*record, error) { return load(tx, name) })
}

func save(tx *store.Tx, name string, rec *record) error {
	prompt := render(rec.Taken)
	return errors.Join(records.Put(tx, store.Name(name), rec), prompts.Put(tx, store.Name(name), &prompt))
}

func (k *Keeper) beforeWrite(ctx context.Context, t policy.Turn) error {
	if t.Origin.AtSocket() {
		k.BeforeOperator(ctx, t.Agent)
		return nil
	}
	// On disk first, so that no crash can pass this turn's changes off as a later turn's.
	return k.DB.Update(func(tx *store.Tx) error {
		rec, err := load(tx, t.Agent)
		rec.Visitor, rec.Unchecked = t.Origin.GetChannel(), true
		return errors.Join(err, records.Put(tx, store.Name(t.Agent), rec))
	})
}

// BeforeOperator is called before the operator may change the files. It catches what a process
// left behind by someone else's turn has changed since they were last looked at.
func (k *Keeper) BeforeOperator(ctx context.Context, name string) {
	if rec, err := k.peek(name); err == nil && rec.Visitor != "" {
		k.look(ctx, name, false, false)
	}
}

// AfterOperator takes in what the operator changed from a shell or by copying.
func (k *Keeper) AfterOperator(ctx context.Context, name string) { k.look(ctx, name, true, false) }

func (k *Keeper) look(ctx context.Context, name string, operator, turnEnds bool) {
	now, err := k.fetch(ctx, name)
	var rec *record
	if err == nil {
		rec, err = k.peek(name)
	}
	if err == nil && (rec.Unchecked && turnEnds || !maps.Equal(rec.Seen, now)) {
		err = k.DB.Update(func(tx *store.Tx) error { return k.take(tx, name, now, operator, turnEnds) })
	}
	if err != nil {
		k.Feed.Say(feed.Line{Agent: name, Label: "self", Text: "the soul and skills stay as they were: " + err.Error(), Failed: true})
	}
}

func (k *Keeper) fetch(ctx context.Context, name string) (map[string]string, error) {
	found, err := k.Read(ctx, name, patterns, maxFile)
	now := map[string]string{}
	for _, file := range found {
		content, _ := text.Decode(file.Data) // what can't be decoded is replaced
		if content = strings.TrimSpace(text.Valid(content)); file.Truncated {
			content += "\n[cut here: the file is over its limit of 32 KiB]"
		}
		if content != "" {
			now[text.Valid(file.Path)] = content
		}
	}
	return now, err
}

func (k *Keeper) take(tx *store.Tx, name string, now map[string]string, operator, turnEnds bool) error {
	rec, err := load(tx, name)
	if err = errors.Join(err, k.Agents.Check(tx, name)); err != nil {
		return err
	}
	proposed := false
	for _, file := range paths(rec.Seen, now) {
		switch {
		case rec.Seen[file] == now[file]:
		// The operator's edit does not vouch for someone else's in the same file.
		case !operator || rec.Unchecked || rec.Seen[file] != rec.Taken[file]:
			proposed = true
		case now[file] == "":
			delete(rec.Taken, file)
		default:
			rec.Taken[file] = now[file]
		}
	}
	rec.Seen, rec.Unchecked = now, rec.Unchecked && !turnEnds
	if proposed {
		if err := k.propose(tx, name, rec); err != nil {
			return err
		}
	}
	return save(tx, name, rec)
}

func paths(a, b map[string]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

// propose replaces the agent's card with one that shows all that has not been taken.
func (k *Keeper) propose(tx *store.Tx, name string, rec *record) error {
	if old, _ := approval.Find(tx, rec.Card); old != nil {
		if err := k.Desk.Deny(tx, old, "the files changed again"); err != nil {
			return err
		}
	}
	var diff strings.Builder
	var changed []string
	for _, file := range paths(rec.Taken, rec.Seen) {
		if was, is := rec.Taken[file], rec.Seen[file]; was != is {
			changed = append(changed, strings.TrimPrefix(file, ".self/"))
			diff.WriteString(udiff.Unified(text.Line(file, 300), text.Line(file, 300), asLines(was), asLines(is)))
		}
	}
	switch rec.Card = ""; {
	case len(changed) == 0:
		return nil
	case diff.Len() > maxDiff:
		return k.Feed.Add(tx, feed.Line{Agent: name, Label: "self", Failed: true, Text: "the soul and skills stay as they were: the change is over 1 MiB, too large to show on a card"})
	}
	card := &squadv1.Approval{
		Agent: name, Kind: cardKind, Detail: diff.String(), Origin: &squadv1.Origin{Channel: rec.Visitor, Trust: squadv1.Trust_TRUST_DATA},
		Title: "take into its prompt a change that you did not make: " + text.Line(strings.Join(changed, ", "), 200),
	}
	if err := k.Desk.Raise(tx, card); err != nil {
		return err
	}
	rec.Card = card.GetId()
	return k.Log.Append(tx, name, approval.Entry(card))
}

func asLines(content string) string {
	if content == "" {
		return ""
	}
	return content + "\n"
}

func decided(tx *store.Tx, card *squadv1.Approval) error {
	if card.GetState() != squadv1.ApprovalState_APPROVAL_STATE_APPROVED {
		return nil
	}
	rec, err := load(tx, card.GetAgent())
	if err != nil {
		return err
	}
	rec.Taken, rec.Card = rec.Seen, ""
	return save(tx, card.GetAgent(), rec)
}
