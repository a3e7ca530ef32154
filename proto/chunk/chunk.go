// Package chunk carries a stream of bytes in the API's messages.
package chunk

import (
	"io"
	"slices"
)

// Size is the most that one message carries.
const Size = 256 << 10

// Writer sends copies of what it is given, each small enough for one message.
type Writer func(chunk []byte) error

func (send Writer) Write(p []byte) (n int, err error) {
	for chunk := range slices.Chunk(p, Size) {
		if err := send(slices.Clone(chunk)); err != nil {
			return n, err
		}
		n += len(chunk)
	}
	return n, nil
}

// Reader joins the chunks that Next returns, until it fails.
type Reader struct {
	Next func() ([]byte, error)
	rest []byte
	err  error
}

func (r *Reader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.rest, r.err = r.Next()
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// Err returns what broke the stream, or nil if it simply ended. Report it in place of any error that a
// reader of the bytes gave, since it is the cause.
func (r *Reader) Err() error {
	if r.err == io.EOF { //nolint:errorlint // a wrapped one is a failure
		return nil
	}
	return r.err
}
