package redact

import (
	"bytes"
	"io"
)

// Reader puts stars in place of the secrets in a stream, however its reads split them. It delays
// only an end that could be the start of a secret, so events still arrive as they are sent. If the
// stream fails, that end is dropped.
type Reader struct {
	// AtEOF, if set, is called when the stream ends, before Read says so.
	AtEOF func()

	secrets        Secrets
	from           io.Reader
	buf            []byte
	ready, pending []byte // consecutive parts of buf
	err            error
}

// Reader returns a reader of from.
func (s Secrets) Reader(from io.Reader) *Reader { return &Reader{secrets: s, from: from} }

// Reset starts on another stream, and keeps the buffer.
func (r *Reader) Reset(from io.Reader) { r.from, r.ready, r.pending, r.err = from, nil, nil, nil }

func (r *Reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		if len(r.buf) < len(r.pending)+len(p) {
			r.buf = make([]byte, r.secrets.longest()+len(p))
		}
		kept := copy(r.buf, r.pending)
		n, err := r.from.Read(r.buf[kept : kept+len(p)])
		data := r.buf[:kept+n]
		r.secrets.star(data)
		cut := len(data)
		if err != io.EOF {
			cut -= r.secrets.partial(data)
		} else if r.AtEOF != nil {
			r.AtEOF()
		}
		r.ready, r.pending, r.err = data[:cut], data[cut:], err
	}
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}

func (s Secrets) longest() int {
	if len(s.forms) == 0 {
		return 0
	}
	return len(s.forms[0])
}

// partial returns the length of the longest end of data that a secret begins with.
func (s Secrets) partial(data []byte) int {
	for n := min(len(data), s.longest()-1); n > 0; n-- {
		for _, form := range s.forms {
			if bytes.HasPrefix(form, data[len(data)-n:]) {
				return n
			}
		}
	}
	return 0
}
