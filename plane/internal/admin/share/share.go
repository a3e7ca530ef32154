// Package share is /share: it lists the outside threads that an agent answers, and opens or closes
// the operator's private things to one. What is shared is a setting, which package policy reads.
package share

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Deps are the parts of the plane that /share uses.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Desk     *approval.Desk
	Outbox   *outbox.Outbox
	// HasKeys reports whether an agent can reach anything that the name "keys" stands for.
	HasKeys func(agent string) bool
}

type shares struct{ Deps }

// New returns /share, and has its settings checked.
func New(deps Deps) feature.Feature {
	s := shares{deps}
	s.Settings.Check(check)
	return feature.Feature{Commands: []command.Command{{
		Name: "share", Usage: "[thread [what…]|drop thread [what…]]", Summary: "the groups and guests it answers, and what they may see",
		Run: s.run, Complete: s.complete,
	}}}
}

func check(next *squadv1.Settings) error {
	for name, own := range next.GetAgents() {
		for thread, shared := range own.GetShare() {
			_, err := policy.ParsePrivate(shared.GetOpen())
			if !strings.Contains(thread, ":") || thread != strings.ToLower(strings.TrimSpace(thread)) {
				err = errors.New("write the thread as /share lists it, such as telegram:-1001234")
			}
			if err != nil {
				return fmt.Errorf("agents.%s.share.%.80q: %w", name, thread, err)
			}
		}
	}
	return nil
}

// threads returns an agent's outside threads, each with its latest message if that is still in the log.
func (s shares) threads(agent string) (map[string]*squadv1.Entry, error) {
	all, err := s.DB.Read(func(tx *store.Tx) (map[string]*squadv1.Entry, error) { return conversation.Threads(tx, agent) })
	for thread := range s.Settings.Agent(agent).GetShare() {
		if _, heard := all[thread]; !heard && err == nil {
			all[thread] = nil
		}
	}
	return all, err
}

func (s shares) shared(agent, thread string) policy.Private {
	set, _ := policy.ParsePrivate(s.Settings.Agent(agent).GetShare()[thread].GetOpen()) // checked when it was set
	return set
}

func (s shares) run(_ context.Context, c command.Call) (string, error) {
	known, err := s.threads(c.Agent)
	if err != nil || len(c.Args) == 0 {
		return s.list(c.Agent, known), err
	}
	words, drop := strings.Fields(strings.ToLower(strings.ReplaceAll(c.Rest, ",", " "))), c.Arg(0) == "drop"
	if drop {
		words = words[1:]
	}
	if len(words) == 0 {
		return "", command.ErrUsage
	}
	thread, err := s.resolve(words[0], slices.Sorted(maps.Keys(known)))
	what := policy.Everything
	if err == nil && len(words) > 1 && !slices.Contains([]string{"all", "everything"}, strings.Join(words[1:], " ")) {
		what, err = policy.ParsePrivate(words[1:])
	}
	if err != nil {
		return "", err
	}
	var now policy.Private
	err = s.Settings.UpdateAgent(c.Agent, func(own *squadv1.AgentSettings) error {
		if now = s.shared(c.Agent, thread) | what; drop {
			now &^= what
		}
		if own.Share == nil {
			own.Share = map[string]*squadv1.ShareSettings{}
		}
		if own.Share[thread] = (&squadv1.ShareSettings{Open: now.Names()}); now == 0 {
			delete(own.Share, thread)
		}
		return nil
	})
	said := []string{fmt.Sprintf("Shared with %s: %s.", thread, cmp.Or(now.String(), "nothing"))}
	if known[thread] == nil {
		said = append(said, "No message from that thread is on record, so check its name; /share lists those that have written.")
	}
	if drop {
		said = append(said, "What its turns have already read stays in its history until /new.")
	} else {
		said = append(said, s.consequences(c.Agent, thread, now)...)
	}
	return strings.Join(said, "\n"), err
}

// consequences says what a thread can now do unasked, and what still waits.
func (s shares) consequences(agent, thread string, open policy.Private) []string {
	said := []string{"Anyone there can now have " + agent + " use that. A tool that asks you in your own turns still does."}
	switch {
	case !open.Has(policy.Workspace) || !s.HasKeys(agent):
	case open.Has(policy.Keys):
		said = append(said, "Their commands can use its keys and repositories, to write and push as well as to read.")
	default:
		said = append(said, "bash still waits on a card, since a command could use its keys or repositories; share keys to allow that too.")
	}
	cards, _ := s.DB.Read(func(tx *store.Tx) ([]*squadv1.Approval, error) { return s.Desk.Pending(tx, agent) })
	for _, card := range cards {
		if card.GetOrigin().GetAudience() == thread {
			said = append(said, fmt.Sprintf("A card from before still waits: squad approve %s", card.GetId()))
		}
	}
	return said
}

// resolve returns the thread that a word names: in full, or by its id alone if it is known.
func (s shares) resolve(word string, known []string) (string, error) {
	for _, thread := range known {
		if _, id, _ := strings.Cut(thread, ":"); word == thread || word == id {
			return thread, nil
		}
	}
	// One that has not written yet is taken if its channel would answer there as an outside thread.
	channel, id, _ := strings.Cut(word, ":")
	to := &squadv1.Origin{Channel: channel, Thread: id, Sender: id}
	audience, err := s.DB.Read(func(tx *store.Tx) (string, error) { return s.Outbox.Audience(tx, to), nil })
	if err == nil && (audience != word || id == "") {
		err = fault.NotFound.New("there is no outside thread %.80q; /share lists them", word)
	}
	return word, err
}

func (s shares) list(agent string, known map[string]*squadv1.Entry) string {
	if len(known) == 0 {
		return agent + " has answered nobody but you. A group or a guest is listed here once it has written."
	}
	rows := []string{"THREAD\tSHARED\tLATEST"}
	for _, thread := range slices.Sorted(maps.Keys(known)) {
		latest := ""
		if e := known[thread]; e != nil {
			from := e.GetMessage().GetOrigin()
			latest = fmt.Sprintf("%s %s: %s", e.GetTime().AsTime().Format(time.DateOnly), text.Line(cmp.Or(from.GetSender(), from.GetChannel()), 40), text.Line(e.GetMessage().GetText(), 40))
		}
		rows = append(rows, thread+"\t"+cmp.Or(s.shared(agent, thread).String(), "nothing")+"\t"+latest)
	}
	return command.Columns(rows) + "\n`/share THREAD` opens everything to one, or name some of: " + policy.Everything.String() + "."
}

func (s shares) complete(c command.Call) []*squadv1.Completion {
	known, _ := s.threads(c.Agent)
	threads := slices.Sorted(maps.Keys(known))
	switch {
	case len(c.Args) == 0:
		return command.Words(append(threads, "drop")...)
	case len(c.Args) == 1 && c.Arg(0) == "drop":
		return command.Words(threads...)
	}
	return command.Words(slices.DeleteFunc(policy.Everything.Names(), func(name string) bool { return slices.Contains(c.Args, name) })...)
}
