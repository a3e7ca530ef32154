package tui

import (
	"context"
	"slices"
	"strings"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
)

// browser is a view made of sections: config has several, and a plain list has one.
type browser struct {
	pane
	c        *console
	title    string
	sections []*listing
	tab      int
	// stack contains the sections that actions opened over it.
	stack []*listing
	// inside says that the arrow keys move within it, and not in the column.
	inside bool
	// passing says that it is shown over another view.
	passing bool
	// welcoming says that the console opened here because no model is set up.
	welcoming bool
}

func (c *console) newBrowser(title string, sections ...section) *browser {
	b := &browser{c: c, title: title}
	for _, s := range sections {
		b.sections = append(b.sections, &listing{section: s})
	}
	return b
}

// browser returns the view on screen, if it is made of sections.
func (c *console) browser() *browser {
	b, _ := c.view.(*browser)
	return b
}

// item returns the row under the cursor, if the keys go to it.
func (c *console) item() *item {
	if b := c.browser(); b != nil && b.inside && b.form == nil {
		return b.listing().current()
	}
	return nil
}

func (b *browser) listing() *listing {
	if len(b.stack) > 0 {
		return b.stack[len(b.stack)-1]
	}
	return b.sections[b.tab]
}

func (b *browser) open(ctx context.Context) {
	b.inside, b.stack, b.form = false, nil, nil
	for _, l := range b.sections {
		l.cursor, l.items = 0, nil
		l.narrow()
		if l.watch != nil {
			// If the watch fails, so does the load, which says why.
			b.c.spawn(func() { _ = l.watch(ctx, func() { b.c.post(ctx, b.refresh) }) })
		}
	}
	b.reload()
}

func (b *browser) turn(by int) {
	b.tab = (b.tab + by + len(b.sections)) % len(b.sections)
	b.reload()
}

func (b *browser) back() {
	if b.passing && len(b.stack) == 0 {
		b.c.choose(b.c.at)
		return
	}
	b.inside = len(b.stack) > 0
	b.c.pop()
}

// pick shows a section in the place of the chosen row's view, until esc or an action chooses a row.
func (c *console) pick(s section) {
	b := c.newBrowser(s.name, s)
	b.open(c.ctx)
	b.inside, b.passing, c.view = true, true, b
}

func (b *browser) reload() {
	l := b.listing()
	l.loads++
	load := l.loads
	l.busy, l.behind = true, false
	fetch(b.c, l.load, func(items []item, err error) {
		if load == l.loads {
			l.all, l.failure, l.loaded, l.busy = items, err, true, false
			if l.narrow(); l.behind {
				b.reload()
			}
		}
	})
}

// refresh is reload for changes made elsewhere, which may arrive faster than a load can finish.
func (b *browser) refresh() {
	if l := b.listing(); l.busy {
		l.behind = true
	} else {
		b.reload()
	}
}

func (b *browser) draw(a area) {
	l := b.listing()
	a = a.header(b.tabs(a.w), nil)
	switch it := l.current(); {
	case b.form != nil:
		a = b.c.drawForm(a)
	case l.searched:
		a = a.filterBox(&l.filter, "find ")
	case it != nil && b.inside && a.h > 8:
		var foot area
		a, foot = a.splitBottom(3)
		_, foot = foot.splitBottom(2)
		foot.paragraph(render.Dim, it.about)
	}
	if l.failure != nil {
		a = a.footer(wrap(render.Red, "✗ "+l.failure.Error(), a.w))
	}
	if !l.loaded {
		a.paragraph(render.Dim, "asking…")
		return
	}
	lines, at := l.lines(a.w)
	// The rows above the first item come back into view with it.
	if l.top = min(max(l.top, at-a.h+1), at); !slices.ContainsFunc(l.items[:l.cursor], item.selectable) {
		l.top = at - a.h + 1
	}
	l.top = max(min(l.top, len(lines)-a.h), 0)
	for y, row := range lines[l.top:min(l.top+a.h, len(lines))] {
		if a.put(0, y, row); b.inside && l.top+y == at && l.current() != nil {
			a.grow(1).highlight(y)
		}
	}
}

// tabs names the sections, leaving off the first ones if that keeps the open one in sight.
func (b *browser) tabs(width int) render.Row {
	if len(b.stack) > 0 {
		return line(span(render.Bold, sanitize.Line(b.listing().name)))
	}
	row := line(span(render.Bold, b.title))
	if len(b.sections) == 1 {
		return row
	}
	for i, s := range b.sections {
		if row = append(row, span(render.None, "  ")); i == b.tab {
			row = append(row, span(openTab, s.name))
		} else {
			row = append(row, span(render.Dim, s.name))
		}
	}
	for open := 2*b.tab + 3; open > 1 && (row[:open].Width() > width || open == 2*b.tab+3 && row.Width() > width); open -= 2 {
		row = row[2:]
	}
	return row
}

// lines lays the items out, and says which line the cursor is on.
func (l *listing) lines(width int) (lines []render.Row, at int) {
	var widths []int
	for i, it := range l.items {
		if i == 0 || l.items[i-1].kind != entryItem {
			widths = cellWidths(l.items[i:])
		}
		if i > 0 && (it.kind == headingItem || l.items[i-1].kind == remarkItem) {
			lines = append(lines, nil)
		}
		if i == l.cursor {
			at = len(lines)
		}
		switch it.kind {
		case headingItem:
			lines = append(lines, line(span(render.Bold, sanitize.Line(it.cells[0]))))
		case remarkItem:
			lines = append(lines, wrap(render.None, it.cells[0], width)...)
		case adderItem:
			lines = append(lines, line(span(render.Accent, it.cells[0])))
		default:
			var row render.Row
			for j, cell := range it.cells {
				s := span(render.Dim, sanitize.Line(cell))
				if j == 0 {
					s = span(render.None, s.Text)
				}
				if row = append(row, s); j < len(it.cells)-1 {
					row = append(row, span(render.None, strings.Repeat(" ", widths[j]-line(s).Width()+2)))
				}
			}
			lines = append(lines, justify(row, line(span(it.style, sanitize.Line(it.state))), min(width, 72)))
		}
	}
	return lines, at
}

// cellWidths measures the columns of the run of entries that items starts with.
func cellWidths(items []item) (widths []int) {
	for _, it := range items {
		if it.kind != entryItem {
			break
		}
		for j, cell := range it.cells {
			if j == len(widths) {
				widths = append(widths, 0)
			}
			widths[j] = max(widths[j], line(span(render.None, sanitize.Line(cell))).Width())
		}
	}
	return widths
}
