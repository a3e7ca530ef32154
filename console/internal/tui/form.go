package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gdamore/tcell/v2"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/proto/show"
)

// form asks for something, in the place of the prompt. If submit fails, it stays, with the reason.
type form struct {
	title  string
	fields []field
	// submit runs beside the event loop, and done on it afterwards.
	submit func(context.Context, answers) error
	done   func()
	// verb is what return does on the last field. The default is "save".
	verb string
	// question is drawn above the fields, and makes the frame amber.
	question string
	// standing says that the form is its view's only content, so it is never closed.
	standing bool
	// card is the id of the card that it is about. It goes when that is decided.
	card string

	at      int
	busy    bool
	failure error
}

// field is a line of a form.
type field struct {
	label, value, help string
	// A fixed one is shown but not edited. A long one takes line breaks, and the external editor.
	masked, fixed, optional, long bool
	// choices, if set, are walked with ← and →.
	choices []string
	editor  prompt.Line
}

// answers maps a form's labels to its values, without the space around them.
type answers map[string]string

// text returns a value, or nil if it was left empty.
func (a answers) text(label string) *string {
	if a[label] == "" {
		return nil
	}
	return new(a[label])
}

// dollars reads an amount, which is nil if it was left empty.
func (a answers) dollars(label string) (*float64, error) {
	if a[label] == "" {
		return nil, nil
	}
	usd, err := show.ParseLimit(a[label])
	if err != nil {
		return nil, fmt.Errorf("%s: %.40q is not an amount; write dollars like 3, 0.25 or 0", label, a[label])
	}
	return &usd, nil
}

// count reads a whole number, which is nil if it was left empty.
func (a answers) count(label string) (*int64, error) {
	if a[label] == "" {
		return nil, nil
	}
	n, err := strconv.ParseInt(a[label], 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%s: %.40q is not a whole number; write digits only", label, a[label])
	}
	return &n, nil
}

// list reads words split at commas or spaces.
func (a answers) list(label string) []string {
	return strings.Fields(strings.ReplaceAll(a[label], ",", " "))
}

// confirmation is a form that acts only on a yes.
func confirmation(question string, yes request) *form {
	const label = "yes or no"
	return &form{
		question: question, verb: "answer", fields: []field{{label: label}},
		submit: func(ctx context.Context, a answers) error {
			switch strings.ToLower(a[label]) {
			case "y", "yes":
				return yes(ctx)
			case "n", "no":
				return nil
			}
			return errors.New("answer yes or no")
		},
	}
}

// ask puts a form in the view on screen.
func (c *console) ask(f *form) { c.view.shared().put(f) }

func (p *pane) put(f *form) {
	for i := range f.fields {
		f.fields[i].editor = prompt.Line{Masked: f.fields[i].masked}
		f.fields[i].editor.Set(f.fields[i].value)
	}
	f.at = slices.IndexFunc(f.fields, func(x field) bool { return !x.fixed })
	p.form = f
}

// form returns the form on screen, if there is one.
func (c *console) form() *form {
	if c.view == nil {
		return nil
	}
	return c.view.shared().form
}

func (f *form) field() *field { return &f.fields[f.at] }

// next returns the next open field in a direction, or -1.
func (f *form) next(by int) int {
	for i := f.at + by; i >= 0 && i < len(f.fields); i += by {
		if !f.fields[i].fixed {
			return i
		}
	}
	return -1
}

func (f *form) several() bool { return f.next(1) >= 0 || f.next(-1) >= 0 }

func (f *form) choosing() bool { return len(f.field().choices) > 1 }
func (f *form) passing() bool  { return !f.standing }

// enter is what return does: the next field, and on the last the form's own verb.
func (f *form) enter() binding {
	b := binding{label: "⏎", keys: keys(tcell.KeyEnter), hint: "next", rank: 9, when: always, run: func(*console, int) { f.move(1) }}
	if f.next(1) < 0 {
		b.hint, b.run = cmp.Or(f.verb, "save"), func(c *console, _ int) { c.submit() }
	}
	return b
}

func (f *form) move(by int) {
	if i := f.next(by); i >= 0 {
		f.at = i
	}
}

func (x *field) cycle(by int) {
	x.editor.Set(x.choices[(slices.Index(x.choices, x.editor.Text())+by+len(x.choices))%len(x.choices)])
}

func (c *console) submit() {
	p := c.view.shared()
	f, values := p.form, answers{}
	for i, x := range f.fields {
		if values[x.label] = strings.TrimSpace(x.editor.Text()); values[x.label] == "" && !x.optional {
			f.at, f.failure = i, errors.New(cmp.Or(x.label, f.title)+" cannot be empty")
			return
		}
	}
	f.busy, f.failure = true, nil
	b := c.browser()
	c.do(func(ctx context.Context) error { return f.submit(ctx, values) }, func(err error) {
		if f.busy, f.failure = false, err; err != nil {
			if c.form() != f {
				c.notify(render.Red, "✗ "+err.Error())
			}
			return
		}
		if p.form == f {
			p.form = nil
		}
		if f.done != nil {
			f.done()
		}
		if b != nil {
			b.reload()
		}
	})
}

// drawForm draws the form at the foot of a, and returns what is left.
func (c *console) drawForm(a area) area {
	f := c.form()
	inner := a.w - 4
	var above []render.Row
	switch x := f.field(); {
	case f.busy:
		above = []render.Row{line(span(render.Dim, "working…"))}
	case f.failure != nil:
		above = wrap(render.Red, "✗ "+f.failure.Error(), a.w)
	default:
		above = wrap(render.Dim, x.help, a.w)
	}
	frame, body := border, wrap(render.Bold, f.question, inner)
	if f.question != "" {
		frame = render.Amber
	}
	labels := 0
	for _, x := range f.fields {
		labels = max(labels, len(x.label))
	}
	var cursor prompt.Layout
	for i := range f.fields {
		x, ink := &f.fields[i], render.Dim
		if i == f.at {
			ink = render.Accent
		}
		lead, height := line(span(ink, fmt.Sprintf("%-*s  ", labels, x.label))), 3
		if x.long {
			lead, height = line(span(ink, "> ")), a.h/2
		}
		at := x.editor.Layout(lead, inner, height)
		if (i != f.at || x.masked) && !x.long {
			at = x.summary(lead, inner)
		}
		lines := at.Rows
		if len(x.choices) > 0 && i == f.at {
			lines[0] = append(lines[0], span(render.Dim, "  ←→"))
		}
		if i == f.at {
			cursor = prompt.Layout{Row: len(body) + at.Row, Column: at.Column}
		}
		body = append(body, lines...)
	}
	above = above[:min(len(above), a.h/3)]
	var title render.Row
	if f.title != "" {
		title = line(span(render.Bold, " "+sanitize.Line(f.title)+" "))
	}
	cursor.Rows = body
	return a.inputBox(frame, title, cursor).footer(above)
}

// summary lays a field out in one row: its start, or for a key only that there is one.
func (x *field) summary(lead render.Row, width int) prompt.Layout {
	text := sanitize.Line(x.editor.Text())
	if x.masked {
		text = strings.Repeat("•", min(len(text), max(width-lead.Width()-1, 0)))
	}
	row := append(lead, span(render.None, text)).Cut(width)
	return prompt.Layout{Rows: []render.Row{row}, Column: row.Width()}
}
