package tui

import (
	"github.com/gdamore/tcell/v2"
	"github.com/rivo/uniseg"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
)

type point struct{ x, y int }

// cell is a grapheme. The second half of a wide one has no text.
type cell struct {
	text  string
	style tcell.Style
}

// canvas is the frame being painted. Only the cells that differ from the last frame go to the screen.
type canvas struct {
	screen      tcell.Screen
	theme       render.Theme
	w, h        int
	cells, sent []cell
	cursor      point
}

func (c *canvas) begin() area {
	if w, h := c.screen.Size(); w != c.w || h != c.h {
		c.w, c.h, c.cells, c.sent = w, h, make([]cell, w*h), make([]cell, w*h)
	}
	for i := range c.cells {
		c.cells[i] = cell{text: " "}
	}
	c.cursor = point{-1, -1}
	return area{c, 0, 0, c.w, c.h}
}

func (c *canvas) end() {
	for i, now := range c.cells {
		if now != c.sent[i] && now.text != "" {
			c.screen.Put(i%c.w, i/c.w, now.text, now.style)
		}
	}
	c.cells, c.sent = c.sent, c.cells
	c.screen.ShowCursor(c.cursor.x, c.cursor.y)
}

// forget has the next frame sent whole, after another program has had the screen.
func (c *canvas) forget() { c.w = 0 }

// area is a rectangle of the canvas. Nothing is drawn outside it.
type area struct {
	canvas     *canvas
	x, y, w, h int
}

func (a area) cells(y int) []cell {
	if y < 0 || y >= a.h || a.w <= 0 {
		return nil
	}
	return a.canvas.cells[(a.y+y)*a.canvas.w+a.x:][:a.w]
}

// put draws a row from x, as far as whole graphemes fit.
func (a area) put(x, y int, row render.Row) {
	cells := a.cells(y)
	for _, s := range row {
		style := a.canvas.style(s.Style)
		for rest, state := s.Text, -1; rest != ""; {
			var text string
			var width int
			text, rest, width, state = uniseg.FirstGraphemeClusterInString(rest, state)
			if x+width > len(cells) {
				return
			}
			for i := range width {
				cells[x+i], text = cell{text, style}, ""
			}
			x += width
		}
	}
}

// ends draws a row's two ends.
func (a area) ends(y int, left, right render.Row) { a.put(0, y, justify(left, right, a.w)) }

// highlight marks a row as chosen.
func (a area) highlight(y int) {
	cells := a.cells(y)
	for i := range cells {
		cells[i].style = a.canvas.highlight(cells[i].style)
	}
}

// grow widens the area by n on each side.
func (a area) grow(n int) area { return area{a.canvas, a.x - n, a.y, a.w + 2*n, a.h} }

func (a area) splitBottom(n int) (top, bottom area) {
	n = min(n, a.h)
	return area{a.canvas, a.x, a.y, a.w, a.h - n}, area{a.canvas, a.x, a.y + a.h - n, a.w, n}
}

func (a area) splitLeft(n int) (left, right area) {
	return area{a.canvas, a.x, a.y, n, a.h}, area{a.canvas, a.x + n, a.y, a.w - n, a.h}
}

// header draws a title row, and returns what is under it.
func (a area) header(left, right render.Row) area {
	a.ends(0, left, right)
	taken := 1
	if a.h >= roomy {
		taken++
	}
	_, rest := a.splitBottom(a.h - taken)
	return rest
}

// roomy is the height from which a pane can spare blank rows.
const roomy = 16

// footer draws rows at the foot, and returns what is above them.
func (a area) footer(rows []render.Row) area {
	rest, foot := a.splitBottom(len(rows))
	foot.fill(rows)
	return rest
}

func (a area) fill(rows []render.Row) {
	for y, row := range rows {
		a.put(0, y, row)
	}
}

func (a area) paragraph(t render.Style, text string) { a.fill(wrap(t, text, min(a.w, 72))) }

// box draws a rounded frame, and returns its inside, less a space on each side.
func (a area) box(t render.Style, title render.Row) area {
	style := a.canvas.style(t)
	for y := range a.h {
		cells, ends := a.cells(y), [2]string{"│", "│"}
		if y == 0 || y == a.h-1 {
			for x := range cells {
				cells[x] = cell{"─", style}
			}
			if ends = [2]string{"╭", "╮"}; y > 0 {
				ends = [2]string{"╰", "╯"}
			}
		}
		cells[0], cells[a.w-1] = cell{ends[0], style}, cell{ends[1], style}
	}
	a.grow(-1).put(0, 0, title)
	return area{a.canvas, a.x + 2, a.y + 1, a.w - 4, max(a.h-2, 0)}
}

// inputBox draws a line being edited in a frame at the foot, and returns what is above it.
func (a area) inputBox(t render.Style, title render.Row, l prompt.Layout) area {
	rest, foot := a.splitBottom(len(l.Rows) + 2)
	inner := foot.box(t, title)
	top := max(l.Row-inner.h+1, 0)
	inner.fill(l.Rows[top:])
	a.canvas.cursor = point{inner.x + l.Column, inner.y + l.Row - top}
	return rest
}

func (a area) filterBox(l *prompt.Line, label string) area {
	return a.inputBox(border, nil, l.Layout(line(span(render.Dim, label)), a.w-4, 1))
}
