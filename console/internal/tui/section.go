package tui

import (
	"context"
	"slices"
	"strings"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
)

// section is a list of things on the plane, with what can be done to each.
type section struct {
	name string
	// load runs beside the event loop: on entering, and after each change made here.
	load func(context.Context) ([]item, error)
	// watch, if set, calls changed whenever load is worth running again, until its context ends.
	watch func(ctx context.Context, changed func()) error
	// searched makes typing filter the list. Its items then have no action but the one on Return.
	searched bool
}

// item is a row of a section.
type item struct {
	// cells line up with those of the items under the same heading, and state stands at the right.
	cells []string
	state string
	style render.Style
	// owner tells apart items that have the same cells.
	owner string
	// about is shown while the cursor is on it.
	about   string
	actions []action
	// paste, if set, takes text that is pasted onto it.
	paste func(string)
	kind  itemKind
}

type itemKind int

const (
	entryItem itemKind = iota
	adderItem
	headingItem
	remarkItem
)

// action is something that a key does to an item. It runs on the event loop.
type action struct {
	// key is a letter; without one, it is return.
	key   rune
	label string
	run   func()
}

func heading(text string) item { return item{kind: headingItem, cells: []string{text}} }
func remark(text string) item  { return item{kind: remarkItem, cells: []string{text}} }

// adder is the row that makes another of what a section lists.
func adder(what string, run func()) item {
	return item{kind: adderItem, cells: []string{"+ add a " + what}, actions: []action{{label: "add", run: run}}}
}

// remover is the action that removes something, after asking.
func (c *console) remover(what string, remove request) action {
	return action{key: 'd', label: "remove", run: func() { c.ask(confirmation("Remove "+what+"?", remove)) }}
}

// giveAndTake returns the actions that give something to an agent, and take it from one of those that have it.
func (c *console) giveAndTake(name string, givenTo []string, give, take func(agent string) request) []action {
	asking := func(key rune, verb string, who field, do func(agent string) request) action {
		submit := func(ctx context.Context, v answers) error { return do(v[who.label])(ctx) }
		return action{key: key, label: verb, run: func() {
			c.ask(&form{title: verb + " " + name, verb: verb, fields: []field{who}, submit: submit})
		}}
	}
	actions := []action{asking('g', "give", field{label: "agent"}, give)}
	if len(givenTo) > 0 {
		actions = append(actions, asking('t', "take", field{label: "from", value: givenTo[0], choices: givenTo}, take))
	}
	return actions
}

// change makes a call for an action, and shows the section afresh.
func (c *console) change(call request) {
	b := c.browser()
	l := b.listing()
	c.do(call, func(err error) {
		if l.failure = err; err == nil {
			b.reload()
		}
	})
}

// push opens a section over the one on screen, until pop or esc.
func (c *console) push(s section) {
	b := c.browser()
	b.stack = append(b.stack, &listing{section: s})
	b.reload()
}

func (c *console) pop() {
	if b := c.browser(); b != nil && len(b.stack) > 0 {
		b.stack = b.stack[:len(b.stack)-1]
		b.reload()
	}
}

// listing is a section as loaded, with its cursor.
type listing struct {
	section
	all, items []item
	filter     prompt.Line
	// cursor is an index of items, and top the first row drawn.
	cursor, top int
	// loads counts requests, so that an answer to an older one is dropped.
	loads int
	// busy says that a request is in flight, and behind that something changed after it was sent.
	loaded, busy, behind bool
	failure              error
}

func (l *listing) current() *item {
	if l.cursor < len(l.items) && l.items[l.cursor].selectable() {
		return &l.items[l.cursor]
	}
	return nil
}

func (it item) selectable() bool { return it.kind <= adderItem }

// narrow applies the filter, and keeps the cursor on its item if that is still there.
func (l *listing) narrow() {
	first := !slices.ContainsFunc(l.items[:l.cursor], item.selectable)
	was, words := l.current(), strings.Fields(strings.ToLower(l.filter.Text()))
	l.items = slices.DeleteFunc(slices.Clone(l.all), func(it item) bool {
		return it.kind == entryItem && !containsAll(strings.Join(it.cells, " "), words)
	})
	// A cursor on the first row stays there when rows appear above it.
	if l.searched || first {
		l.cursor = 0
	} else if i := slices.IndexFunc(l.items, func(it item) bool { return was != nil && slices.Equal(it.cells, was.cells) && it.owner == was.owner }); i >= 0 {
		l.cursor = i
	}
	l.cursor = max(min(l.cursor, len(l.items)-1), 0)
	for _, by := range []int{1, -1} {
		if l.current() == nil {
			l.move(by)
		}
	}
}

// move takes the cursor over n items, as far as there are any.
func (l *listing) move(n int) {
	step := min(max(n, -1), 1)
	for i := l.cursor + step; n != 0 && i >= 0 && i < len(l.items); i += step {
		if l.items[i].selectable() {
			l.cursor, n = i, n-step
		}
	}
}
