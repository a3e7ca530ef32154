package render

import "sort"

// Lines is anything laid out whose rows can be had a window at a time: a Block or a Stream.
type Lines interface {
	Len() int
	// Rows returns the rows from index from up to index to, within those that exist.
	Rows(from, to int) []Row
}

// All returns every row.
func All(l Lines) []Row { return l.Rows(0, l.Len()) }

// Block is something laid out at one width. The rows of a table are made only when asked for.
type Block struct {
	// Foldable says that View.Unfold makes a difference, and Structured that View.Raw does.
	Foldable, Structured bool
	runs                 []run
}

// run is a stretch of rows that ends before the block's row end.
type run struct {
	end int
	row func(i int) Row
}

// NewBlock makes a block of rows.
func NewBlock(rows ...Row) *Block {
	b := new(Block)
	b.add(rows...)
	return b
}

func (b *Block) add(rows ...Row) { b.addLazy(len(rows), func(i int) Row { return rows[i] }) }

func (b *Block) addLazy(n int, row func(i int) Row) {
	if n > 0 {
		b.runs = append(b.runs, run{b.Len() + n, row})
	}
}

// Len returns the number of rows.
func (b *Block) Len() int {
	if len(b.runs) == 0 {
		return 0
	}
	return b.runs[len(b.runs)-1].end
}

// Rows implements Lines.
func (b *Block) Rows(from, to int) (rows []Row) {
	for i := max(from, 0); i < min(to, b.Len()); i++ {
		rows = append(rows, b.row(i))
	}
	return rows
}

func (b *Block) row(i int) Row {
	at := sort.Search(len(b.runs), func(r int) bool { return b.runs[r].end > i })
	if at > 0 {
		i -= b.runs[at-1].end
	}
	return b.runs[at].row(i)
}
