package memory

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/command"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const listed = 30

func (m *memory) run(_ context.Context, c command.Call) (string, error) {
	verb, rest := c.Arg(0), c.AfterVerb()
	switch {
	case verb == "" || verb == "list" && rest == "":
		return m.overview(c.Agent, 0)
	case rest == "":
		return "", command.ErrUsage
	case verb == "search":
		found, err := m.search(c.Agent, rest, listed)
		if len(found) == 0 {
			return "No note matches.", err
		}
		return table(found), nil
	case verb == "add":
		note, err := m.add(c.Agent, rest, false)
		return kept(note), err
	case verb == "forget" && strings.EqualFold(rest, "strangers"):
		ids, err := m.unvetted(c.Agent)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("Forgot %d from strangers' turns.", len(ids)), m.forget(c.Agent, ids)
	}
	var ids []uint64
	for word := range strings.FieldsSeq(strings.NewReplacer(",", " ", "#", " ").Replace(rest)) {
		id, err := strconv.ParseUint(word, 10, 64)
		if err != nil {
			return "", command.ErrUsage
		}
		ids = append(ids, id)
	}
	if len(ids) == 0 {
		return "", command.ErrUsage
	}
	switch verb {
	case "list":
		return m.overview(c.Agent, ids[0]+1)
	case "show":
		list, err := m.read(c.Agent, func(b *book) ([]*squadv1.Note, error) { return b.getAll(ids) })
		var parts []string
		for _, note := range list {
			parts = append(parts, command.Columns([]string{heading(note)})+"\n"+note.GetText())
		}
		return strings.Join(parts, "\n\n"), err
	case "pin":
		return "Pinned: in the prompt from the next turn.", m.pin(c.Agent, ids, true)
	case "unpin":
		return "Unpinned: still found by a search.", m.pin(c.Agent, ids, false)
	case "forget":
		return "Forgotten.", m.forget(c.Agent, ids)
	}
	return "", command.ErrUsage
}

// overview lists a page of notes. The first page starts with all the pinned ones.
func (m *memory) overview(name string, before uint64) (string, error) {
	list, more, err := m.list(name, before, listed)
	switch {
	case len(list) == 0 && before > 0:
		return "There are no notes that old.", err
	case len(list) == 0:
		return "There are no notes; /memory add writes one.", err
	}
	footer := m.describe(name)
	if more {
		footer += fmt.Sprintf("; /memory list %d goes on", list[len(list)-1].GetId()-1)
	}
	if before == 0 {
		var pinned []*squadv1.Note
		pinned, err = m.pinned(name)
		list = slices.Concat(pinned, slices.DeleteFunc(list, (*squadv1.Note).GetPinned))
	}
	return table(list) + "\n" + footer, err
}

// describe counts an agent's notes.
func (m *memory) describe(name string) string {
	b, err := m.db.Read(func(tx *store.Tx) (*book, error) { return open(tx, name) })
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d in all, %d pinned, %d from strangers' turns", b.Own+b.Strangers, len(b.Pinned), b.Strangers)
}

func heading(note *squadv1.Note) string {
	var marks []string
	if note.GetPinned() {
		marks = append(marks, "pinned")
	}
	if origin := note.GetOrigin(); !origin.Instructs() {
		marks = append(marks, "‹"+text.Line(origin.GetChannel()+" "+origin.GetSender(), 60)+"›")
	}
	return fmt.Sprintf("%d\t%s\t%s", note.GetId(), day(note), strings.Join(marks, " "))
}

func table(list []*squadv1.Note) string {
	rows := make([]string, len(list))
	for i, note := range list {
		rows[i] = heading(note) + "\t" + text.Line(note.GetText(), 200)
	}
	return command.Columns(rows)
}

func (m *memory) complete(c command.Call) (words []*squadv1.Completion) {
	var list []*squadv1.Note
	switch c.Arg(0) {
	case "":
		return command.Words("list", "search", "add", "show", "pin", "unpin", "forget")
	case "unpin":
		list, _ = m.pinned(c.Agent)
	case "pin", "show", "forget":
		list, _, _ = m.list(c.Agent, 0, listed)
	}
	for _, note := range list {
		id := strconv.FormatUint(note.GetId(), 10)
		if !slices.Contains(c.Args, id) && (c.Arg(0) != "pin" || !note.GetPinned()) {
			words = append(words, &squadv1.Completion{Word: id, Note: text.Line(note.GetText(), 80)})
		}
	}
	if len(c.Args) == 1 && c.Arg(0) == "forget" {
		words = append(words, &squadv1.Completion{Word: "strangers", Note: "every note from a stranger's turn that you never pinned"})
	}
	return words
}
