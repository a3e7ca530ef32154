package tty

import (
	"bytes"
	"context"
	"io"
	"time"
	"unicode/utf8"
)

const (
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	// escapeWait tells the escape key from the start of a sequence.
	escapeWait      = 40 * time.Millisecond
	longestSequence = 32
)

// Key is one press or one paste.
type Key struct {
	// Text is a character, a control character, an escape sequence, or what was pasted.
	Text   string
	Pasted bool
	// Err is ErrTooLarge for a paste that was refused, or else why no more keys will come.
	Err error
}

// readKeys sends the keys pressed until ctx is done or reading fails.
func readKeys(ctx context.Context, keys chan<- Key) {
	send := func(k Key) {
		select {
		case keys <- k:
		case <-ctx.Done():
		}
	}
	err := reading(ctx, func(in io.Reader) error {
		var d decoder
		for chunk := make([]byte, 4096); ; {
			n, err := in.Read(chunk)
			if err != nil {
				return err
			}
			d.feed(chunk[:n], send)
			if d.mayBeEscape() {
				if more, _ := typedWithin(escapeWait); !more {
					d.flush(send)
				}
			}
		}
	})
	if ctx.Err() == nil {
		send(Key{Err: err})
	}
}

// decoder parts a terminal's bytes into keys.
type decoder struct {
	buffered          []byte
	pasting, tooLarge bool
}

func (d *decoder) feed(chunk []byte, send func(Key)) {
	for _, b := range chunk {
		if b == '\x1b' && d.mayBeEscape() {
			d.flush(send)
		}
		switch d.buffered = append(d.buffered, b); {
		case d.pasting:
			d.paste(send)
		case string(d.buffered) == pasteStart:
			d.buffered, d.pasting = d.buffered[:0], true
		case whole(d.buffered):
			d.flush(send)
		}
	}
}

func (d *decoder) paste(send func(Key)) {
	if text, ended := bytes.CutSuffix(d.buffered, []byte(pasteEnd)); ended {
		if d.tooLarge {
			send(Key{Pasted: true, Err: ErrTooLarge})
		} else {
			send(Key{Pasted: true, Text: string(text)})
		}
		*d = decoder{}
	} else if len(d.buffered) >= MaxInput+len(pasteEnd) {
		d.buffered, d.tooLarge = append(d.buffered[:0], d.buffered[MaxInput:]...), true
	}
}

func (d *decoder) mayBeEscape() bool {
	return !d.pasting && len(d.buffered) > 0 && d.buffered[0] == '\x1b'
}

func (d *decoder) flush(send func(Key)) {
	send(Key{Text: string(d.buffered)})
	d.buffered = d.buffered[:0]
}

func whole(key []byte) bool {
	switch n := len(key); {
	case key[0] != '\x1b':
		return utf8.FullRune(key)
	case n > 1 && (key[1] == '[' || key[1] == 'O'):
		return n > 2 && key[n-1] >= '@' || n == longestSequence
	}
	return utf8.FullRune(key[1:])
}
