package link

import (
	"fmt"
	"math"
	"slices"
)

// MaxOutput is how much of a command's output is kept.
const MaxOutput = 8 << 20

const half = MaxOutput / 2

// Output keeps the head and the tail of a command's output. The guest fills one from the
// command, and the plane fills its own from the guest's.
type Output struct {
	buf   []byte // the head, then a ring
	total int64
}

// index says where in buf the byte at an offset lives.
func index(offset int64) int {
	if offset < half {
		return int(offset)
	}
	return half + int(offset%half)
}

// Total is how many bytes the command has written.
func (o *Output) Total() int64 { return o.total }

// Kept is how many of those bytes are in memory.
func (o *Output) Kept() int { return len(o.buf) }

// Append adds to the end.
func (o *Output) Append(p []byte) {
	for len(p) > 0 {
		at := index(o.total)
		n := min(len(p), MaxOutput-at)
		if short := at + n - len(o.buf); short > 0 {
			o.buf = append(o.buf, make([]byte, short)...)
		}
		copy(o.buf[at:], p[:n])
		o.total += int64(n)
		p = p[n:]
	}
}

// Write is Append as an io.Writer.
func (o *Output) Write(p []byte) (int, error) {
	o.Append(p)
	return len(p), nil
}

// Add appends a piece of another Output, which may have dropped what came before it.
func (o *Output) Add(p Piece) error {
	if p.Offset != o.total {
		if p.Offset < o.total || o.total < half || p.Offset > math.MaxInt64/2 {
			return fmt.Errorf("%w: output out of order", ErrMalformed)
		}
		o.buf = append(o.buf, make([]byte, MaxOutput-len(o.buf))...)
		o.total = p.Offset
	}
	o.Append(p.Data)
	return nil
}

// Next copies out the first piece still in memory at or after an offset. It is empty at the end.
func (o *Output) Next(offset int64) Piece {
	if offset >= o.total {
		return Piece{Kind: Stdout, Offset: offset}
	}
	end := min(o.total, half)
	if offset >= half {
		offset, end = max(offset, o.total-half), o.total
	}
	at := index(offset)
	n := int(min(end-offset, Chunk, int64(MaxOutput-at)))
	return Piece{Stdout, offset, slices.Clone(o.buf[at : at+n])}
}

// Bytes returns at most MaxOutput bytes, with a marker line where any were dropped.
func (o *Output) Bytes() (text []byte, dropped int64) {
	if o.total <= MaxOutput {
		return o.buf, 0
	}
	const markerRoom = 64
	dropped = o.total - MaxOutput + markerRoom
	at := index(o.total)
	tail := slices.Concat(o.buf[at:], o.buf[half:at])[markerRoom:]
	return slices.Concat(o.buf[:half], fmt.Appendf(nil, "\n[%d bytes of output dropped]\n", dropped), tail), dropped
}
