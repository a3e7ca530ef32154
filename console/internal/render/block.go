package render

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
	rows                 []lazyRow
}

// lazyRow is the row that build(index) returns.
type lazyRow struct {
	build func(i int) Row
	index int
}

// NewBlock makes a block of rows.
func NewBlock(rows ...Row) *Block {
	b := new(Block)
	b.add(rows...)
	return b
}

func (b *Block) add(rows ...Row) { b.addLazy(len(rows), func(i int) Row { return rows[i] }) }

func (b *Block) addLazy(n int, build func(i int) Row) {
	for i := range n {
		b.rows = append(b.rows, lazyRow{build, i})
	}
}

// Len returns the number of rows.
func (b *Block) Len() int { return len(b.rows) }

// Rows implements Lines.
func (b *Block) Rows(from, to int) (rows []Row) {
	for i := max(from, 0); i < min(to, b.Len()); i++ {
		rows = append(rows, b.rows[i].build(b.rows[i].index))
	}
	return rows
}
