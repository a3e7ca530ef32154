package tui

import (
	"slices"

	"github.com/gdamore/tcell/v2"

	"github.com/squadplane/squad/console/internal/prompt"
)

// stroke is a key as the table knows it.
type stroke struct {
	key tcell.Key
	r   rune
	alt bool
}

func strokeOf(e *tcell.EventKey) stroke {
	s := stroke{key: e.Key(), alt: e.Modifiers()&tcell.ModAlt != 0}
	switch s.key {
	case tcell.KeyRune:
		s.r = e.Rune()
	case tcell.KeyEnter, tcell.KeyLeft, tcell.KeyRight:
		// Terminals differ in which modifier they can report with these.
		s.alt = e.Modifiers() != tcell.ModNone
	case tcell.KeyEsc:
		// Pressed twice quickly, it arrives as one with alt.
		s.alt = false
	}
	return s
}

func keys(list ...tcell.Key) (strokes []stroke) {
	for _, key := range list {
		strokes = append(strokes, stroke{key: key})
	}
	return strokes
}

func letter(r rune) []stroke { return []stroke{{key: tcell.KeyRune, r: r}} }

func alt(strokes ...[]stroke) (all []stroke) {
	for _, s := range slices.Concat(strokes...) {
		all = append(all, stroke{s.key, s.r, true})
	}
	return all
}

// binding is a row of the key table.
type binding struct {
	// scope and help are its row in the manual.
	scope, label, help string
	keys               []stroke
	// hint, if set, follows the label in the hint row. Where there is no room, the lowest rank goes first.
	hint string
	rank int
	when func(*console) bool
	// run gets -1 for the first key of a pair, and 1 for the second.
	run func(c *console, by int)
}

// bindings returns the table, after the keys of the row or the form that has the cursor.
func (c *console) bindings() (own []binding) {
	if it := c.item(); it != nil {
		for _, a := range it.actions {
			b := binding{label: "⏎", keys: keys(tcell.KeyEnter), hint: a.label, rank: 8, when: always, run: func(*console, int) { a.run() }}
			if a.key != 0 {
				b.label, b.keys, b.rank = string(a.key), letter(a.key), 7
			}
			own = append(own, b)
		}
	}
	if f := c.form(); f != nil && !f.busy {
		own = append(own, f.enter())
	}
	return append(own, c.keys...)
}

// bound returns the first row that takes a key now, or -1.
func (c *console) bound(table []binding, s stroke) int {
	return slices.IndexFunc(table, func(b binding) bool { return slices.Contains(b.keys, s) && b.when(c) })
}

// hints returns the rows to name: those that a press of their key would reach.
func (c *console) hints() (live []binding) {
	table := c.bindings()
	for i, b := range table {
		if b.hint != "" && c.bound(table, b.keys[0]) == i {
			live = append(live, b)
		}
	}
	return live
}

func (c *console) press(e *tcell.EventKey) {
	c.dismissNews()
	c.endDrag()
	c.flash = flash{}
	s, table := strokeOf(e), c.bindings()
	if i := c.bound(table, s); i >= 0 {
		table[i].run(c, slices.Index(table[i].keys, s)%2*2-1)
	} else if s.key == tcell.KeyRune && !s.alt {
		c.edit(func(l *prompt.Line) { l.Insert(string(s.r)) }, func(p *prompt.Prompt) { p.Type(s.r) })
	}
}

// edit applies a change to whichever takes typing: a field, a filter or an agent's prompt.
func (c *console) edit(toLine func(*prompt.Line), toPrompt func(*prompt.Prompt)) {
	switch v := c.view.(type) {
	case nil:
	case *logs:
		toLine(&v.filter)
		v.narrow()
	default:
		if f := c.form(); f != nil && !f.busy && f.field().choices == nil {
			f.failure = nil
			toLine(&f.field().editor)
		} else if b := c.browser(); f == nil && b != nil && b.listing().searched {
			toLine(&b.listing().filter)
			b.listing().narrow()
		} else if ch := c.chat(); atPrompt(c) {
			toPrompt(ch.prompt)
			ch.lookUp()
		}
	}
}

func (c *console) editKey(key prompt.Key) {
	c.edit(func(l *prompt.Line) { l.Press(key) }, func(p *prompt.Prompt) { c.chat().act(p.Press(key)) })
}
