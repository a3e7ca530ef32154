package tui

import (
	"strings"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/tview"
)

const wheelRows = 3

// reader returns the scroll on screen, if there is one.
func (c *console) reader() *scroll {
	if v, ok := c.view.(interface{ reading() *scroll }); ok {
		return v.reading()
	}
	return nil
}

func (c *console) scrollBy(n int) {
	if r := c.reader(); r != nil {
		r.move(n)
	} else if b := c.browser(); b != nil && b.inside && b.form == nil {
		b.listing().move(n)
	}
	if ch := c.chat(); ch != nil && n < 0 {
		ch.loadOlder()
	}
}

// drag is a selection of rows in the making. The window stands still meanwhile.
type drag struct {
	pressed, moved bool
	from, to       int
	// followed says that the window is to follow again afterwards.
	followed bool
}

// MouseHandler implements tview.Primitive.
func (c *console) MouseHandler() func(tview.MouseAction, *tcell.EventMouse, func(tview.Primitive)) (bool, tview.Primitive) {
	return func(action tview.MouseAction, event *tcell.EventMouse, _ func(tview.Primitive)) (bool, tview.Primitive) {
		x, y := event.Position()
		return c.view != nil && c.mouse(action, x, y), nil
	}
}

func (c *console) mouse(action tview.MouseAction, x, y int) (changed bool) {
	r, inColumn := c.reader(), x < c.columnWidth
	switch {
	case action == tview.MouseScrollUp || action == tview.MouseScrollDown:
		by := 1
		if action == tview.MouseScrollUp {
			by = -1
		}
		if inColumn {
			c.walk(by)
		} else if !c.drag.pressed {
			c.scrollBy(by * wheelRows)
		}
	case action == tview.MouseLeftDown && inColumn && c.spots[y] != "":
		c.choose(c.spots[y])
	case r == nil || len(r.shown) == 0:
		return false
	case action == tview.MouseLeftDown && !inColumn && y >= r.area.y && y < r.area.y+len(r.shown):
		c.drag = drag{pressed: true, from: y - r.area.y, to: y - r.area.y, followed: r.following()}
		r.top, r.still = r.shown[0], true
	case action == tview.MouseMove && c.drag.pressed:
		c.drag.moved, c.drag.to = true, min(max(y-r.area.y, 0), len(r.shown)-1)
	case action == tview.MouseLeftUp && c.drag.pressed:
		c.release(r)
	default:
		return false
	}
	return true
}

// span returns the rows that are selected.
func (d drag) span(shown int) (from, to int) {
	return min(d.from, d.to, shown), min(max(d.from, d.to)+1, shown)
}

func (c *console) drawDrag() {
	if r := c.reader(); r != nil && c.drag.moved {
		for y, to := c.drag.span(len(r.shown)); y < to; y++ {
			r.area.highlight(y)
		}
	}
}

func (c *console) endDrag() drag {
	d := c.drag
	if r := c.reader(); d.pressed {
		if r.still = false; d.followed {
			r.follow()
		}
	}
	c.drag = drag{}
	return d
}

// release copies the rows that were dragged over. A click folds or unfolds.
func (c *console) release(r *scroll) {
	d := c.endDrag()
	from, to := d.span(len(r.shown))
	if from == to {
		return
	}
	if !d.moved {
		if ch := c.chat(); ch != nil {
			ch.fold(r.shown[from].block)
		}
		return
	}
	var lines []string
	for _, p := range r.shown[from:to] {
		lines = append(lines, strings.TrimRight(r.rowAt(p).Text(), " "))
	}
	c.copy(strings.Join(lines, "\n"))
}
