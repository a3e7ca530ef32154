package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/redact"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxLine   = 64 << 10
	maxOutput = 1 << 20
)

// Table lists the commands. Add them before the plane starts.
type Table struct {
	db   *store.DB
	log  *conversation.Log
	rows []Command
}

// NewTable returns a table that has /help.
func NewTable(db *store.DB, log *conversation.Log) *Table {
	t := &Table{db: db, log: log}
	t.rows = []Command{{Name: "help", Summary: "every command there is", Run: t.help}}
	return t
}

// Add appends rows, keeping /help last.
func (t *Table) Add(rows ...Command) { t.rows = slices.Insert(t.rows, len(t.rows)-1, rows...) }

// Rows returns the commands in the order of /help.
func (t *Table) Rows() []Command { return t.rows }

func (t *Table) help(context.Context, Call) (string, error) {
	// A longer synopsis gets a line to itself, or it would push every summary off a narrow screen.
	const column = 20
	var rows []string
	for _, c := range t.rows {
		synopsis := c.Synopsis()
		if utf8.RuneCountInString(synopsis) > column {
			rows, synopsis = append(rows, synopsis), ""
		}
		rows = append(rows, fmt.Sprintf("%-*s  %s", column, synopsis, c.Summary))
	}
	return strings.Join(rows, "\n"), nil
}

// parsed is a line that names a command.
type parsed struct {
	Command
	Call
}

// shown is the line as it may be logged.
func (p parsed) shown() string {
	rest := p.Rest
	if p.Mask != nil {
		rest = p.Mask(p.Call)
	}
	if p.Secret && rest != "" {
		rest = redact.Mark
	}
	words := strings.Split(rest, " ")
	for i, word := range words {
		words[i] = redact.URL(word) // people paste addresses with a token in them
	}
	return strings.TrimSpace("/" + p.Name + " " + strings.Join(words, " "))
}

// parse finds a line's command. On failure, only the name is set: the rest may be a secret.
func (t *Table) parse(agent, line string) (parsed, error) {
	if len(line) > maxLine {
		return parsed{}, fault.Invalid.New("the line has %d bytes, and a command can have 64 KiB", len(line))
	}
	line = strings.TrimSpace(text.Valid(line))
	if !strings.HasPrefix(line, "/") {
		return parsed{}, fault.Invalid.New("a command starts with a slash; /help lists them")
	}
	words := strings.Fields(line)
	name := strings.ToLower(words[0][1:])
	var names []string
	for _, c := range t.rows {
		if c.Name == name {
			return parsed{c, Call{Agent: agent, Args: words[1:], Rest: strings.TrimSpace(line[len(words[0]):])}}, nil
		}
		names = append(names, c.Name)
	}
	unknown := parsed{Name: text.Line(words[0][1:], 80)}
	if near := show.Nearest(name, names); near != "" {
		return unknown, fault.NotFound.New("there is no command /%s; did you mean /%s?", unknown.Name, near)
	}
	return unknown, fault.NotFound.New("there is no command /%s; /help lists them. Nothing was sent: to say this to the agent, put a word before the slash", unknown.Name)
}

func (p parsed) run(ctx context.Context) (output string, err error) {
	if p.Usage == "" && len(p.Args) > 0 {
		return "", fault.Invalid.New("/%s takes no arguments", p.Name)
	}
	if output, err = p.Run(ctx, p.Call); errors.Is(err, ErrUsage) {
		err = fault.Invalid.New("usage: %s", p.Synopsis())
	}
	return text.Head(text.Valid(output), maxOutput), err
}

// Run answers a line from the operator, or says what it needs first: a yes, or a secret.
func (t *Table) Run(ctx context.Context, agent, line string, confirmed bool) (*squadv1.RunCommandResponse, error) {
	resp := &squadv1.RunCommandResponse{Agent: agent}
	p, err := t.parse(agent, line)
	if err == nil && p.Question != nil && !confirmed {
		if resp.Question = p.Question(p.Call); resp.GetQuestion() != "" {
			return resp, nil
		}
	}
	if err == nil {
		resp.Output, err = p.run(ctx)
	}
	if need, ok := errors.AsType[*NeedSecret](err); ok {
		resp.Output, resp.NeedSecret = need.Why, need.Name
		return resp, nil
	}
	if p.Name == "" {
		return nil, err
	}
	return resp, t.record(agent, p, resp.GetOutput(), err)
}

// record logs both halves of a command, and returns its failure or else the log's.
func (t *Table) record(agent string, p parsed, output string, failure error) error {
	run := &squadv1.CommandRun{Line: p.shown(), Output: output, Asked: p.Asked}
	if failure != nil {
		run.Output, run.Failed = text.Valid(failure.Error()), true
	}
	if p.Logged != nil {
		run.Output = p.Logged(run.GetOutput())
	}
	err := t.db.Update(func(tx *store.Tx) error {
		return t.log.Append(tx, agent, &squadv1.Entry{Body: &squadv1.Entry_Command{Command: run}})
	})
	// A command that deletes the agent leaves nowhere to log.
	if failure != nil || errors.Is(err, fault.NotFound) {
		return failure
	}
	return err
}

// Complete lists what the last word of a half-typed line could become.
func (t *Table) Complete(agent, line string) []*squadv1.Completion {
	done := strings.LastIndexAny(line, " \t") + 1
	if strings.TrimSpace(line[:done]) == "" {
		list := make([]*squadv1.Completion, len(t.rows))
		for i, c := range t.rows {
			list[i] = &squadv1.Completion{Word: "/" + c.Name, Note: c.Summary}
		}
		return list
	}
	if p, err := t.parse(agent, line[:done]); err == nil && p.Complete != nil {
		return p.Complete(p.Call)
	}
	return nil
}
