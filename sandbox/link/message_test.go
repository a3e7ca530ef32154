package link

import (
	"bytes"
	"testing"
)

// Whatever a guest sends, the plane keeps no more than its limit, and keeps the bytes in order.
func FuzzWhatAGuestSends(f *testing.F) {
	frames := func(pieces ...Piece) []byte {
		var b bytes.Buffer
		for _, p := range pieces {
			_ = WritePiece(&b, p)
		}
		return b.Bytes()
	}
	result := Piece{Kind: kindResult, Data: []byte(`{"Status":3,"TimedOut":true}`)}
	for _, full := range []bool{false, true} {
		f.Add(full, frames(Piece{Stdout, 0, []byte("one")}, Piece{Stderr, 3, []byte("two")}, result))
		f.Add(full, frames(Piece{Stdout, 3*MaxOutput - 2, []byte("after a gap")}, result))
		f.Add(full, frames(Piece{Stdout, half + 1, []byte("a small gap")}, result))
		f.Add(full, frames(Piece{Stdout, 1<<63 - 1, []byte("x")}))
		f.Add(full, frames(Piece{Kind: kindResult, Data: []byte(`{"Status":"x"}`)}))
		f.Add(full, []byte("\x03\xff\xff\xff\xff\x00\x00\x00\x00\x00\x00\x00\x00"))
	}
	head := make([]byte, half)
	f.Fuzz(func(t *testing.T, full bool, sent []byte) {
		var output Output
		if full {
			output.Append(head) // only then may a gap follow
		}
		var last []byte
		in := bytes.NewReader(sent)
		got, err := ReadResult(in, func(p Piece) error {
			err := output.Add(p)
			if err == nil {
				last = p.Data
			}
			return err
		})
		if text, dropped := output.Bytes(); output.Kept() > MaxOutput || len(text) > MaxOutput || dropped < 0 || output.Total() > MaxOutput && !bytes.HasSuffix(text, last) {
			t.Fatalf("it keeps %d bytes and gives %d, with %d dropped", output.Kept(), len(text), dropped)
		}
		if err != nil {
			return
		}
		var again bytes.Buffer
		_ = WriteResult(&again, got)
		if same, err := ReadResult(&again, nil); again.Len() <= maxReply && err == nil && same != got {
			t.Fatalf("%+v came back as %+v", got, same)
		}
	})
}
