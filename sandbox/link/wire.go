package link

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
)

// From the yamux specification.
const (
	muxHeaderSize = 12
	muxData       = 0
	muxPing       = 2
)

// wire sits under yamux. It sends a frame's header and body in one write, because every write
// wakes each process that the engine relays it through. It refuses pings, which a link never
// uses and which yamux would answer with a goroutine each.
type wire struct {
	in      *bufio.Reader
	unread  int64 // bytes left of the incoming frame
	out     io.WriteCloser
	pending []byte // a header waiting for its body
}

func bodySize(header []byte) int64 {
	if header[1] != muxData {
		return 0
	}
	return int64(binary.BigEndian.Uint32(header[8:]))
}

func (w *wire) Read(p []byte) (int, error) {
	if w.unread == 0 {
		header, err := w.in.Peek(muxHeaderSize)
		if err != nil {
			return 0, err
		}
		if header[1] == muxPing {
			return 0, errors.New("unexpected ping")
		}
		w.unread = muxHeaderSize + bodySize(header)
	}
	n, err := w.in.Read(p[:min(int64(len(p)), w.unread)])
	w.unread -= int64(n)
	return n, err
}

func (w *wire) Write(p []byte) (int, error) {
	awaited := len(w.pending) == 0 && len(p) == muxHeaderSize && bodySize(p) > 0
	if awaited {
		w.pending = append(w.pending, p...)
		return len(p), nil
	}
	// Copying a large body would cost more than the write that it saves.
	if len(p) > 2*Chunk {
		if _, err := w.out.Write(w.pending); err != nil {
			return 0, err
		}
		w.pending = w.pending[:0]
		return w.out.Write(p)
	}
	frame := append(w.pending, p...) //nolint:gocritic // the buffer is kept for the next frame
	w.pending = frame[:0]
	if _, err := w.out.Write(frame); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *wire) Close() error { return w.out.Close() }
