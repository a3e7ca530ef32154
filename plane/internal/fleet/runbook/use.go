package runbook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/runspec"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const maxIndex = 8 << 10

// line describes a runbook in one row of a list.
func line(id string, book *squadv1.RunbookSettings) string {
	var args []string
	for _, a := range arguments(book) {
		if word := a.Name + ":" + a.Type; a.Demanded() {
			args = append(args, word)
		} else {
			args = append(args, "["+strings.TrimSuffix(word+"="+strings.Join(a.Default, ","), "=")+"]")
		}
	}
	return fmt.Sprintf("%s\t%s\t%s", id, text.Line(strings.Join(args, " "), 200), text.Line(book.GetTitle()+" "+book.GetSymptom(), 200))
}

func (rs *runbooks) list() string {
	current := rs.Settings.Current()
	var rows []string
	for _, id := range ids(current) {
		rows = append(rows, line(id, current.GetRunbooks()[id]))
	}
	return strings.Join(rows, "\n")
}

func (rs *runbooks) section(*store.Tx, string) (string, error) {
	index := rs.list()
	if len(index) > maxIndex {
		index = text.Head(index, maxIndex) + "…\nrun_runbook with no id lists them all."
	}
	if index == "" {
		return "", nil
	}
	return "Runbooks, whose steps run_runbook gives you:\n" + index, nil
}

// show gives a runbook as it is saved.
func (rs *runbooks) show(id string) (string, error) {
	id, book, err := find(rs.Settings.Current(), id)
	return command.Columns([]string{line(id, book)}) + "\n\n" + book.GetSteps(), err
}

// save adds or edits the runbook that a call of save_runbook describes.
func save(s *squadv1.Settings, call json.RawMessage) (id string, _ error) {
	t := runspec.TableOf(gjson.ParseBytes(call))
	id, old, _ := find(s, t.Get("id").String())
	book := cmp.Or(proto.CloneOf(old), &squadv1.RunbookSettings{})
	if err := cmp.Or(edit(book, t), check(id, book)); err != nil {
		return id, fault.Invalid.New("%.80s: %w", id, err)
	}
	settings.Put(&s.Runbooks, id, book)
	return id, nil
}

const saveSchema = `{"type":"object","required":["id"],"additionalProperties":false,"properties":{
"id":{"type":"string","description":"Such as cert-sweep"},
"title":{"type":"string"},
"symptom":{"type":"string","description":"When it is the one to follow"},
"tags":{"type":"array","items":{"type":"string"}},
"steps":{"type":"string","description":"Prose for an agent that knows nothing of this conversation, naming tools and hosts. {{name}} stands for an argument"},
"args":{"type":"object","description":"All of its arguments, by name, such as {\"days\":{\"type\":\"int\",\"default\":30}}. Each can have type (str, int, float, bool, choice), description, default, required, options, range, pattern and multiple"}}}`

type runArgs struct {
	ID     string     `json:"id,omitempty" jsonschema:"Leave it out to list them"`
	Values job.Values `json:"args,omitempty"`
	Raw    bool       `json:"raw,omitempty" jsonschema:"Give it as it is saved, to edit and not to follow"`
}

// tools returns save_runbook and run_runbook.
func (rs *runbooks) tools() []*tool.Tool {
	saver, err := tool.FromSchema([]byte(saveSchema), tool.Spec[json.RawMessage]{
		Name: "save_runbook", Level: policy.Confirm, Effects: policy.Effects{Configures: true},
		Description: "Save a procedure as a runbook, for every agent. The same id again edits it, keeping the fields that you leave out.",
		Summary: func(call json.RawMessage) string {
			id, old, _ := find(rs.Settings.Current(), gjson.GetBytes(call, "id").String())
			if old != nil {
				return "edit " + id
			}
			return "add " + id
		},
		Pin: func(_ context.Context, _ string, call json.RawMessage) (json.RawMessage, error) {
			_, err := save(proto.CloneOf(rs.Settings.Current()), call)
			return call, err
		},
		Run: func(_ context.Context, _ tool.Call, call json.RawMessage) (tool.Result, error) {
			var id string
			if err := rs.Settings.Update(func(next *squadv1.Settings) (err error) { id, err = save(next, call); return err }); err != nil {
				return tool.Result{}, err
			}
			return tool.Result{Text: "Saved " + id + "."}, nil
		},
	})
	if err != nil {
		panic(err) // a mistake in the program
	}
	return []*tool.Tool{saver, tool.New(tool.Spec[runArgs]{
		Name: "run_runbook", Description: "Get a runbook's steps with its arguments filled in, and then follow them.",
		Summary: func(a runArgs) string { return cmp.Or(a.ID, "list") },
		Effects: policy.Effects{Reads: policy.Jobs}, Run: rs.run, Resume: rs.run,
	})}
}

func (rs *runbooks) run(_ context.Context, _ tool.Call, a runArgs) (result tool.Result, err error) {
	switch {
	case a.ID == "":
		result.Text = cmp.Or(rs.list(), "There are no runbooks.")
	case a.Raw:
		result.Text, err = rs.show(a.ID)
	default:
		result.Text, err = rs.renderCall(&squadv1.RunbookCall{Id: a.ID, Arguments: a.Values.String()})
	}
	return result, err
}

// command returns /runbook.
func (rs *runbooks) command() command.Command {
	return command.Command{
		Name: "runbook", Usage: "[run id [name=value …]|show id|remove id]", Summary: "saved procedures, or have it follow one",
		Run: rs.runCommand,
		Complete: func(c command.Call) []*squadv1.Completion {
			if len(c.Args) > 1 {
				return nil
			}
			return command.Words([][]string{{"run", "show", "remove"}, ids(rs.Settings.Current())}[len(c.Args)]...)
		},
	}
}

func (rs *runbooks) runCommand(_ context.Context, c command.Call) (string, error) {
	given, words, err := runspec.ReadLine(c.Rest)
	if err != nil {
		return "", err
	}
	switch verb := c.Arg(0); {
	case verb == "" || verb == "list":
		return cmp.Or(command.Columns([]string{rs.list()}), "There are no runbooks. Ask the agent to save one, or apply a file of them with squad config apply."), nil
	case len(words) != 2:
	case verb == "show":
		return rs.show(words[1])
	case verb == "remove":
		return words[1] + " is removed.", rs.Settings.Update(func(next *squadv1.Settings) error {
			id, _, err := find(next, words[1])
			delete(next.Runbooks, id)
			return err
		})
	case verb == "run":
		said, err := rs.render(words[1], given)
		if err == nil {
			origin := &squadv1.Origin{Channel: squadv1.SocketChannel, Trust: squadv1.Trust_TRUST_OPERATOR}
			_, err = rs.Turns.Send(inbox.Event{Agent: c.Agent, Origin: origin, Text: said, Typed: true})
		}
		return c.Agent + " has been asked to follow " + words[1] + ".", err
	}
	return "", command.ErrUsage
}

func (rs *runbooks) RenderRunbook(_ context.Context, req *squadv1.RenderRunbookRequest) (*squadv1.RenderRunbookResponse, error) {
	said, err := rs.renderCall(req.GetCall())
	return &squadv1.RenderRunbookResponse{Text: said}, err
}
