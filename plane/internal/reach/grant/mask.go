package grant

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// masker blots a key out of a stream. It holds back only an end that could be the key's beginning,
// so events still arrive as they are sent.
type masker struct {
	key   *Key
	from  io.Reader
	atEnd func()

	buf         []byte
	ready, held []byte // consecutive parts of buf
	err         error
}

func (m *masker) Read(p []byte) (int, error) {
	for len(m.ready) == 0 && m.err == nil && len(p) > 0 {
		if size := len(m.held) + len(p); len(m.buf) < size {
			m.buf = make([]byte, size+len(m.key.forms[0]))
		}
		kept := copy(m.buf, m.held)
		n, err := m.from.Read(m.buf[kept : kept+len(p)])
		data := m.buf[:kept+n]
		m.key.blot(data)
		cut := len(data)
		if err != io.EOF {
			cut -= m.key.begun(data)
		} else if m.atEnd != nil {
			m.atEnd()
		}
		m.ready, m.held, m.err = data[:cut], data[cut:], err
	}
	n := copy(p, m.ready)
	if m.ready = m.ready[n:]; len(m.ready) > 0 {
		return n, nil
	}
	return n, m.err
}

// begun returns the length of the longest end of data that the key begins with.
func (k *Key) begun(data []byte) int {
	for n := min(len(data), len(k.forms[0])-1); n > 0; n-- {
		for _, form := range k.forms {
			if bytes.HasPrefix(form, data[len(data)-n:]) {
				return n
			}
		}
	}
	return 0
}

// frames masks what a WebSocket server sends, frame by frame, so that the end of a message is never
// held back for the next. A server's frames are not scrambled (RFC 6455, 5.1).
type frames struct {
	key     *Key
	from    *bufio.Reader
	current *masker
	buf     []byte
}

func (f *frames) Read(p []byte) (int, error) {
	for {
		if f.current == nil {
			size, err := frameSize(f.from)
			if err != nil {
				return 0, err
			}
			f.current = &masker{key: f.key, from: io.LimitReader(f.from, size), buf: f.buf}
		}
		n, err := f.current.Read(p)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if f.buf, f.current = f.current.buf, nil; n > 0 {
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
