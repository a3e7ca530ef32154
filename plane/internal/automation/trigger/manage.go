package trigger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// request is the arguments of manage_triggers and of /trigger.
type request struct {
	Action string            `json:"action"`
	Name   string            `json:"name,omitempty"`
	Source string            `json:"source,omitempty"`
	Match  map[string]string `json:"match,omitempty" jsonschema:"Regular expressions by field; all must be found, in any letter case. Anchor a domain: @example\\.com$"`
	job.Args
	DraftReply    bool `json:"draft_reply,omitempty" jsonschema:"Leave the answer as a draft reply to the mail"`
	OncePerThread bool `json:"once_per_thread,omitempty"`
}

func (r request) trigger(agent string) *squadv1.Trigger {
	return &squadv1.Trigger{Agent: agent, Name: r.Name, Source: r.Source, Match: r.Match, Job: r.Job(), DraftReply: r.DraftReply, OncePerThread: r.OncePerThread}
}

func (ts *Triggers) line(t *squadv1.Trigger) string {
	said := "on " + t.GetSource()
	for _, field := range slices.Sorted(maps.Keys(t.GetMatch())) {
		said += fmt.Sprintf(" %s~%s", field, t.GetMatch()[field])
	}
	if t.GetOncePerThread() {
		said += " · once a thread"
	}
	if t.GetDraftReply() {
		said += " · drafts a reply"
	}
	if t.GetPaused() {
		said = "paused · " + said
	}
	return said + " · " + ts.Jobs.Describe(t.GetJob())
}

// describe lists an agent's triggers, one a line. The model reads it too.
func (ts *Triggers) describe(agent string) string {
	all, err := ts.List(agent)
	if err != nil {
		return err.Error()
	}
	lines := make([]string, len(all))
	for i, t := range all {
		lines[i] = fmt.Sprintf("%s: %s · %s", t.GetName(), ts.line(t), job.Latest(t.GetRuns(), ts.Jobs.Rota.Location()))
	}
	return strings.Join(lines, "\n")
}

// change carries out any action but list and show.
func (ts *Triggers) change(agent string, r request) (string, error) {
	switch r.Action {
	case "save":
		t, warnings, err := ts.save(r.trigger(agent))
		return strings.Join(append([]string{fmt.Sprintf("Saved %s: %s", t.GetName(), ts.line(t))}, warnings...), "\n"), err
	case "pause":
		return r.Name + " is paused. What arrives meanwhile is not kept for it.", ts.pause(agent, r.Name, true)
	case "resume":
		return r.Name + " is on again.", ts.pause(agent, r.Name, false)
	case "remove":
		return r.Name + " is removed.", ts.delete(agent, r.Name)
	}
	return "", command.ErrUsage
}

// pin refuses a change that would fail, so that no card is raised for it.
func (ts *Triggers) pin(_ context.Context, agent string, r request) (_ request, err error) {
	if r.Action == "save" {
		_, _, err = ts.check(r.trigger(agent))
	} else if r.Action != "list" {
		_, err = ts.get(agent, r.Name)
	}
	return r, err
}

func (ts *Triggers) newTool() *tool.Tool {
	about := "List triggers, show one, or save (create or replace whole), pause, resume or remove one. " +
		"A trigger starts a turn with its prompt or runbook, or runs its runnable, whenever a matching item arrives. Sources and their fields:"
	return tool.New(tool.Spec[request]{
		Name: "manage_triggers", Description: about, Effects: policy.Effects{Configures: true}, AlwaysAsks: "a change",
		Refine: func(s *jsonschema.Schema) {
			s.Properties["action"].Enum = []any{"list", "show", "save", "pause", "resume", "remove"}
		},
		Summary: func(r request) string {
			if r.Action == "save" {
				return "save " + r.Name + " " + ts.line(r.trigger(""))
			}
			return r.Action + " " + r.Name
		},
		Pin: ts.pin,
		EffectsOf: func(_ policy.Turn, r request) policy.Effects {
			return policy.ConfirmIf(r.Action != "list" && r.Action != "show")
		},
		Run: func(_ context.Context, call tool.Call, r request) (tool.Result, error) {
			switch r.Action {
			case "list":
				return tool.Result{Text: cmp.Or(ts.describe(call.Agent), "There are no triggers.")}, nil
			case "show":
				t, err := ts.get(call.Agent, r.Name)
				if err != nil {
					return tool.Result{}, err
				}
				return tool.Result{Text: ts.line(t) + "\nThe whole prompt:\n" + t.GetJob().GetPrompt()}, nil
			}
			said, err := ts.change(call.Agent, r)
			if err != nil {
				return tool.Result{}, err
			}
			return tool.Result{Text: said}, nil
		},
	})
}

// command returns /trigger.
func (ts *Triggers) command() command.Command {
	return command.Command{
		Name: "trigger", Usage: "[add …|show|pause|resume|remove name]", Summary: "what it does when a matching mail or webhook arrives",
		Run: ts.run, Complete: job.Complete(ts.DB, table, "show", "pause", "resume", "remove"),
	}
}

const addUsage = "/trigger add NAME SOURCE [FIELD~PATTERN …] [OPTION=VALUE …] PROMPT, as in /trigger add red-build webhook event~workflow_run body~failure Find out why it failed."

func (ts *Triggers) run(_ context.Context, c command.Call) (string, error) {
	switch verb := c.Arg(0); {
	case verb == "" || verb == "list":
		return cmp.Or(ts.describe(c.Agent), "There are no triggers. Ask the agent for one, or type "+addUsage), nil
	case verb == "add" && len(c.Args) < 4:
		return "", fault.Invalid.New("usage: %s", addUsage)
	case verb == "add":
		r := request{Action: "save", Match: map[string]string{}}
		_, rest := job.Word(c.Rest)
		r.Name, rest = job.Word(rest)
		r.Source, rest = job.Word(rest)
		if err := r.Read(rest, map[string]job.Option{"draft_reply": job.Switch(&r.DraftReply), "once_per_thread": job.Switch(&r.OncePerThread)}, r.Match); err != nil {
			return "", err
		}
		if _, err := ts.get(c.Agent, r.Name); err == nil {
			return "", fault.Exists.New("there is already a trigger called %[1]s; pick another name, or /trigger remove %[1]s", r.Name)
		}
		return ts.change(c.Agent, r)
	case len(c.Args) != 2 || verb == "save":
		return "", command.ErrUsage
	case verb == "show":
		t, err := ts.get(c.Agent, c.Arg(1))
		return ts.line(t) + "\n" + job.History(t.GetRuns(), ts.Jobs.Rota.Location()), err
	default:
		return ts.change(c.Agent, request{Action: verb, Name: c.Arg(1)})
	}
}
