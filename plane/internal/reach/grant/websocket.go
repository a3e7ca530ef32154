package grant

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/squadplane/squad/plane/internal/base/redact"
)

// frames masks what a WebSocket server sends, frame by frame, so that the end of a message is never
// delayed until the next. A server's frames are not scrambled (RFC 6455, 5.1).
type frames struct {
	from    *bufio.Reader
	masked  *redact.Reader
	inFrame bool
}

func newFrames(secrets redact.Secrets, from io.Reader) *frames {
	return &frames{from: bufio.NewReader(from), masked: secrets.Reader(nil)}
}

func (f *frames) Read(p []byte) (int, error) {
	for {
		if !f.inFrame {
			size, err := frameSize(f.from)
			if err != nil {
				return 0, err
			}
			f.masked.Reset(io.LimitReader(f.from, size))
			f.inFrame = true
		}
		n, err := f.masked.Read(p)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if f.inFrame = false; n > 0 {
			return n, nil
		}
	}
}

// frameSize returns the length of the next frame, header included, and consumes nothing.
func frameSize(r *bufio.Reader) (int64, error) {
	head, err := r.Peek(2)
	if err != nil {
		return 0, err
	}
	switch size := int64(head[1] & 0x7f); size {
	case 126:
		if head, err = r.Peek(4); err != nil {
			return 0, err
		}
		return 4 + int64(binary.BigEndian.Uint16(head[2:])), nil
	case 127:
		if head, err = r.Peek(10); err != nil {
			return 0, err
		}
		return 10 + int64(min(binary.BigEndian.Uint64(head[2:]), math.MaxInt64-10)), nil
	default:
		return 2 + size, nil
	}
}
