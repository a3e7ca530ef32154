package tui

import (
	"slices"
	"strings"
	"time"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/tview"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
)

const (
	leastWidth, leastHeight = 40, 12
	// The column is about a quarter of the screen, within these.
	leastColumn, mostColumn = 19, 30
)

// Draw implements tview.Primitive.
func (c *console) Draw(tcell.Screen) {
	c.nextFrame = 0
	whole := c.canvas.begin()
	defer c.canvas.end()
	if whole.w < leastWidth || whole.h < leastHeight {
		whole.paragraph(render.None, "This window is too small for the console. ^C quits.")
		return
	}
	main, hints := whole.splitBottom(1)
	column, pane := main.splitLeft(min(max(whole.w/4+2, leastColumn), mostColumn))
	c.columnWidth = column.w
	// Until the plane has answered, an empty column would be untrue.
	if c.view != nil {
		c.drawColumn(column.box(border, nil))
		c.view.draw(c.drawNews(pane.box(border, nil)))
		c.drawDrag()
	}
	c.drawHints(hints.grow(-1))
	if c.timer.Stop(); c.nextFrame > 0 {
		c.timer.Reset(c.nextFrame)
	}
}

func (c *console) drawHints(a area) {
	var news render.Row
	if left := time.Until(c.flash.until); left > 0 {
		news = line(span(c.flash.style, sanitize.Line(c.flash.text)))
		c.redrawIn(left)
	}
	if c.lost {
		news = line(span(render.Red, "waiting for squadd to come back"))
	}
	hints := c.hints()
	for len(hints) > 0 && hintRow(hints).Width()-2+news.Width() > a.w-min(len(news), 1)*2 {
		least := 0
		for i, h := range hints {
			if h.rank <= hints[least].rank {
				least = i
			}
		}
		hints = slices.Delete(hints, least, least+1)
	}
	a.put(0, 0, hintRow(hints))
	a.put(max(a.w-news.Width(), 0), 0, news)
}

func hintRow(hints []binding) (row render.Row) {
	for _, h := range hints {
		style := render.Accent
		if h.scope == onCard {
			style = render.Amber
		}
		row = append(row, span(style, h.label), span(render.Dim, " "+h.hint+"  "))
	}
	return row
}

// PasteHandler implements tview.Primitive.
func (c *console) PasteHandler() func(string, func(tview.Primitive)) {
	return func(text string, _ func(tview.Primitive)) {
		c.flash = flash{}
		c.endDrag()
		if it := c.item(); c.form() == nil && it != nil && it.paste != nil {
			it.paste(text)
		} else {
			c.edit(func(l *prompt.Line) { l.Insert(c.fitted(text)) }, func(p *prompt.Prompt) { p.Paste(text) })
		}
	}
}

// fitted makes one line of pasted text, unless the field takes more. A key is kept as it is.
func (c *console) fitted(text string) string {
	if f := c.form(); f != nil && (f.field().long || f.field().masked) {
		return text
	}
	return strings.ReplaceAll(strings.Trim(text, "\n"), "\n", " ")
}
