package render

import (
	"slices"
	"sort"
	"strings"
)

const (
	// columnGap parts two columns, each of which is given leastColumn cells if it needs them.
	columnGap   = 2
	leastColumn = 8
	// measuredRows is how many rows of a table decide its columns' widths.
	measuredRows = 200
)

// share narrows the widest columns until all fit in room, or returns nil if they cannot.
func share(natural []int, room int) []int {
	total := func(widest int) (sum int) {
		for _, w := range natural {
			sum += min(w, widest) + columnGap
		}
		return sum - columnGap
	}
	if len(natural) == 0 || total(leastColumn) > room {
		return nil
	}
	widest := sort.Search(room, func(w int) bool { return total(w+1) > room })
	widths := make([]int, len(natural))
	for i, w := range natural {
		widths[i] = min(w, widest)
	}
	return widths
}

type alignment uint8

const (
	left alignment = iota
	right
	centre
)

// grid is the columns of a table.
type grid struct {
	widths []int
	aligns []alignment
}

// row sets cells side by side, each cut to its column.
func (g grid) row(cells []Row) (row Row) {
	owed := 0
	for i, cell := range cells {
		cell = cell.Cut(g.widths[i])
		spare := g.widths[i] - cell.Width()
		before := [...]int{right: spare, centre: spare / 2}[g.aligns[i]]
		if owed += before; spare < g.widths[i] {
			row, owed = append(append(row, spaces(owed)), cell...), 0
		}
		owed += spare - before + columnGap
	}
	return row
}

func (g grid) rule() Row {
	cells := make([]Row, len(g.widths))
	for i, w := range g.widths {
		cells[i] = Row{{strings.Repeat("─", w), Dim}}
	}
	return g.row(cells)
}

// table is a markdown table. Its rows are buffered until the widths are known: at its end, or after measuredRows.
type table struct {
	sheet    *sheet
	lead     Row
	buffered []string
	// decided is set by the first flush. There is a header if the lines were a table after all,
	// and there are widths if its columns fit.
	decided bool
	header  []Row
	grid
}

func (t *table) add(line string) {
	if t.buffered = append(t.buffered, line); t.decided || len(t.buffered) == measuredRows {
		t.flush()
	}
}

func (t *table) flush() {
	if !t.decided {
		t.decided = true
		t.measure()
	}
	for _, line := range t.buffered {
		switch {
		case t.header == nil:
			t.sheet.prose(t.lead, t.lead, None, line)
		case t.widths == nil:
			t.stacked(t.cells(line, None))
		default:
			t.sideBySide(t.cells(line, None))
		}
	}
	t.buffered = nil
}

func (t *table) measure() {
	if len(t.buffered) < 2 || !strings.Contains(t.buffered[1], "-") || strings.Trim(t.buffered[1], "|-: \t") != "" {
		return
	}
	for _, cell := range splitCells(t.buffered[1], len(t.buffered[1])) {
		align := left
		if strings.HasSuffix(cell, ":") {
			if align = right; strings.HasPrefix(cell, ":") {
				align = centre
			}
		}
		t.aligns = append(t.aligns, align)
	}
	t.header, t.buffered = t.cells(t.buffered[0], Bold), t.buffered[2:]
	natural := slices.Repeat([]int{1}, len(t.aligns))
	widen := func(cells []Row) {
		for i, cell := range cells {
			natural[i] = max(natural[i], cell.Width())
		}
	}
	widen(t.header)
	for _, line := range t.buffered {
		widen(t.cells(line, None))
	}
	if t.widths = share(natural, t.sheet.room()-t.lead.Width()); t.widths != nil {
		t.sideBySide(t.header)
		t.sheet.add(slices.Concat(t.lead, t.rule()))
	} else if len(t.buffered) == 0 {
		t.stacked(make([]Row, len(t.header)))
	}
}

func (t *table) cells(line string, style Style) (cells []Row) {
	for _, cell := range splitCells(line, len(t.aligns)) {
		// Cells go through the same reader as other words, so that its limits apply here too.
		in := inline{sheet: newSheet(0), style: style}
		for _, r := range strings.ReplaceAll(cell, "\t", " ") {
			in.add(r)
		}
		in.end()
		cells = append(cells, in.sheet.row)
	}
	return cells
}

// splitCells parts a line into at most n cells. The last keeps any surplus, so that none is lost.
func splitCells(line string, n int) []string {
	// Clean text has no NUL.
	line = strings.ReplaceAll(strings.TrimSpace(line), `\|`, "\x00")
	cells := strings.SplitN(strings.TrimSuffix(line[1:], "|"), "|", n)
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(strings.TrimSpace(cell), "\x00", "|")
	}
	return cells
}

func (t *table) sideBySide(cells []Row) {
	wrapped, height := make([][]Row, len(cells)), 0
	for i, cell := range cells {
		// Not newSheet, since a column may be narrower than any screen.
		s := &sheet{width: t.widths[i]}
		s.begin(nil, nil)
		s.words(cell...)
		s.finish()
		wrapped[i], height = s.rows, max(height, len(s.rows))
	}
	for y := range height {
		parts := make([]Row, len(cells))
		for i, rows := range wrapped {
			if y < len(rows) {
				parts[i] = rows[y]
			}
		}
		t.sheet.add(slices.Concat(t.lead, t.row(parts)))
	}
}

// stacked writes a row of a table that is too wide, a cell to a line.
func (t *table) stacked(cells []Row) {
	for i, cell := range cells {
		t.sheet.begin(t.lead, slices.Concat(t.lead, indent))
		if i < len(t.header) {
			t.sheet.words(slices.Concat(t.header[i], Row{{": ", Dim}})...)
		}
		t.sheet.words(cell...)
	}
	t.sheet.add(nil)
}
