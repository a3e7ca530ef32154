package tui

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	pb "github.com/squadplane/squad/proto/squad/v1"
)

const runbookMenu = "runbooks"

// pickRunbook opens the menu of runbooks. Its last row is for a message that only starts with a $.
func (ch *chat) pickRunbook() {
	c := ch.c
	c.pick(section{name: runbookMenu, searched: true, load: func(ctx context.Context) (items []item, _ error) {
		resp, err := c.plane.GetSettings(ctx, &pb.GetSettingsRequest{})
		books := resp.GetSettings().GetRunbooks()
		for _, id := range slices.Sorted(maps.Keys(books)) {
			book := books[id]
			items = append(items, item{
				cells:   []string{id, cmp.Or(book.GetTitle(), book.GetSymptom()), strings.Join(book.GetTags(), " ")},
				actions: []action{{label: "run", run: func() { ch.askRunbook(id, book) }}},
			})
		}
		if len(items) == 0 {
			items = append(items, remark("There are no runbooks yet. Ask an agent to save one."))
		}
		plain := action{label: "type", run: func() { c.typeInstead(c.browser().listing().filter.Text()) }}
		return append(items, item{kind: adderItem, cells: []string{"go on typing a message"}, actions: []action{plain}}), err
	}})
}

// meantDollar is true once a space shows that the $ was the start of a message.
func meantDollar(c *console) bool {
	b := c.browser()
	return b != nil && b.passing && b.title == runbookMenu && b.listing().filter.Empty()
}

// typeInstead leaves the menu, with the $ and what followed it in the prompt.
func (c *console) typeInstead(rest string) {
	if c.choose(c.at); c.chat() != nil {
		c.chat().prompt.Set("$" + rest)
	}
}

// askRunbook asks for a runbook's values at the prompt, and then sends it.
func (ch *chat) askRunbook(id string, book *pb.RunbookSettings) {
	ch.c.choose(ch.name)
	var rendered *pb.RenderRunbookResponse
	f := &form{
		title: id, verb: "run", fields: runbookFields(book),
		submit: func(ctx context.Context, a answers) (err error) {
			maps.DeleteFunc(a, func(_, value string) bool { return value == "" })
			values, _ := json.Marshal(a) // strings always encode
			rendered, err = ch.c.plane.RenderRunbook(ctx, &pb.RenderRunbookRequest{Call: &pb.RunbookCall{Id: id, Arguments: string(values)}})
			return err
		},
		done: func() {
			ch.say(rendered.GetText())
			ch.log.follow()
		},
	}
	if len(f.fields) > 0 {
		ch.put(f)
		return
	}
	ch.c.do(func(ctx context.Context) error { return f.submit(ctx, answers{}) }, func(err error) {
		if ch.failed(err); err == nil {
			f.done()
		}
	})
}

// runbookFields leaves every check to the plane.
func runbookFields(book *pb.RunbookSettings) (fields []field) {
	for _, name := range slices.Sorted(maps.Keys(book.GetArgs())) {
		a := book.GetArgs()[name]
		x := field{label: name, value: a.GetDefault(), help: cmp.Or(a.GetDescription(), a.GetType()), optional: true}
		switch {
		case a.GetMultiple():
			x.help += "; several have commas between them"
		case a.GetType() == "flag" || a.GetType() == "bool":
			x.choices = []string{"false", "true"}
		case len(a.GetOptions()) > 0:
			x.choices = a.GetOptions()
		}
		if x.choices != nil && x.value == "" {
			x.choices = append([]string{""}, x.choices...)
		}
		fields = append(fields, x)
	}
	return fields
}
