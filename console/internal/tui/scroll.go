package tui

import "github.com/squadplane/squad/console/internal/render"

// block is one thing in a scroll: an entry, a shell command, a line of the feed.
type block struct {
	prev, next *block
	layout     func(width int) render.Lines
	// spaced sets it off from the block before by a blank row.
	spaced bool
	lines  render.Lines
	// laid is the scroll's edition at the time when lines was laid out. If they differ, lines is stale.
	laid int
}

// stale has the block laid out again when it is next seen.
func (b *block) stale() { b.lines = nil }

// position is a row of a block.
type position struct {
	*block
	row int
}

// scroll is a list of blocks seen through a window. Only the blocks in the window are laid out, so
// nothing here grows with the length of the list.
type scroll struct {
	first, last *block
	count       int
	// top is the first row shown. It is unset while the window follows the end.
	top position
	// still keeps a window that has reached the end from following it.
	still bool
	// area is where the last frame was drawn.
	area area
	// shown is where each row of the last frame came from.
	shown                  []position
	width, height, edition int
}

// insert puts a block before another, or with nil at the end.
func (s *scroll) insert(b, before *block) *block {
	if b.next, b.prev = before, s.last; before != nil {
		b.prev, before.prev = before.prev, b
	} else {
		s.last = b
	}
	if b.prev != nil {
		b.prev.next = b
	} else {
		s.first = b
	}
	s.count++
	return b
}

func (s *scroll) remove(b *block) {
	if s.top.block == b {
		s.top = position{block: b.next}
	}
	if b.prev != nil {
		b.prev.next = b.next
	} else {
		s.first = b.next
	}
	if b.next != nil {
		b.next.prev = b.prev
	} else {
		s.last = b.prev
	}
	b.prev, b.next = nil, nil
	s.count--
}

func (s *scroll) following() bool { return s.top.block == nil }
func (s *scroll) follow()         { s.top = position{} }

// restyle has every block laid out again when it is next seen.
func (s *scroll) restyle() { s.edition++ }

// measure lays a block out if need be, and counts its rows, of which the first gap are blank.
func (s *scroll) measure(b *block) (rows, gap int) {
	if b.lines == nil || b.laid != s.edition {
		b.lines, b.laid = b.layout(s.width), s.edition
	}
	if rows = b.lines.Len(); rows > 0 && b.spaced && b.prev != nil {
		gap = 1
	}
	return rows + gap, gap
}

func (s *scroll) length(b *block) int {
	rows, _ := s.measure(b)
	return rows
}

func (s *scroll) rowAt(p position) render.Row {
	_, gap := s.measure(p.block)
	if rows := p.lines.Rows(p.row-gap, p.row-gap+1); p.row >= gap && len(rows) > 0 {
		return rows[0]
	}
	return nil
}

// back returns the position n rows above p, or the first there is.
func (s *scroll) back(p position, n int) position {
	for n > p.row && p.prev != nil {
		n -= p.row
		p = position{p.prev, s.length(p.prev)}
	}
	return position{p.block, max(p.row-n, 0)}
}

// from lists up to n rows, starting at p.
func (s *scroll) from(p position, n int) (list []position) {
	for ; p.block != nil && len(list) < n; p = (position{block: p.next}) {
		for length := s.length(p.block); p.row < length && len(list) < n; p.row++ {
			list = append(list, p)
		}
	}
	return list
}

// window returns the rows to show in a pane of this size.
func (s *scroll) window(width, height int) []render.Row {
	if width != s.width {
		s.restyle()
	}
	s.width, s.height, s.shown = width, height, nil
	if !s.following() {
		s.top.row = min(s.top.row, s.length(s.top.block))
		if s.shown = s.from(s.top, height+1); len(s.shown) > height {
			s.shown = s.shown[:height]
		} else if !s.still {
			s.follow()
		}
	}
	if s.following() && s.last != nil {
		s.shown = s.from(s.back(position{s.last, s.length(s.last)}, height), height)
	}
	list := make([]render.Row, len(s.shown))
	for i, p := range s.shown {
		list[i] = s.rowAt(p)
	}
	return list
}

func (s *scroll) draw(a area) {
	s.area = a
	for y, row := range s.window(a.w, a.h) {
		a.put(0, y, row)
	}
}

// move scrolls down by n rows, or up if n is negative.
func (s *scroll) move(n int) {
	if s.window(s.width, s.height); len(s.shown) == 0 {
		return
	}
	if n < 0 {
		s.top = s.back(s.shown[0], -n)
	} else if ahead := s.from(s.shown[0], n+1); !s.following() {
		s.top = ahead[len(ahead)-1]
	}
}

// above reports whether there are at least n rows above the window.
func (s *scroll) above(n int) bool {
	if len(s.shown) == 0 {
		return false
	}
	p := s.shown[0]
	for b := p.prev; b != nil && p.row < n; b = b.prev {
		p.row += s.length(b)
	}
	return p.row >= n
}
