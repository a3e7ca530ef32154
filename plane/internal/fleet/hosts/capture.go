package hosts

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"sync"
)

const maxNoise = 4 << 10

// capture keeps the start and the end of what a stream carries between two marks.
type capture struct {
	mark []byte
	half int
	// begun is closed at the first mark, and done at the second or at the end of the stream. Once done
	// is closed, pending can be read without mu.
	begun, done chan struct{}

	mu     *sync.Mutex
	stream func([]byte)
	// pending is what came before the first mark. After that mark, it is what may be the start of the
	// second.
	pending, head, tail []byte
	// shell is the process id in the first mark. It does not change once begun or done is closed.
	shell    int
	dropped  int
	finished bool
}

func newCapture(mark string, c Command, mu *sync.Mutex) *capture {
	return &capture{
		mark: []byte(mark), half: cmp.Or(c.MaxOutput, DefaultOutput) / 2, stream: c.Stream, mu: mu,
		begun: make(chan struct{}), done: make(chan struct{}),
	}
}

// read drains r to its end, so that the host never waits for room.
func (c *capture) read(r io.Reader) {
	_, _ = io.Copy(c, r) // a lost connection shows as a missing exit status
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.finished && c.shell != 0 {
		c.keep(c.pending)
	}
	c.finish()
}

func (c *capture) finish() {
	if !c.finished {
		c.finished = true
		close(c.done)
	}
}

func (c *capture) Write(chunk []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return len(chunk), nil
	}
	c.pending = append(c.pending, chunk...)
	if c.shell == 0 {
		_, after, _ := bytes.Cut(c.pending, c.mark)
		id, rest, whole := bytes.Cut(after, []byte("\n"))
		// Signalling group 1 would reach every process of the account.
		if n, _ := strconv.Atoi(string(id)); whole && n > 1 {
			c.shell, c.pending = n, rest
			close(c.begun)
		} else {
			c.pending = c.pending[max(0, len(c.pending)-maxNoise):]
			return len(chunk), nil
		}
	}
	sure := len(c.pending)
	end := bytes.Index(c.pending, c.mark)
	if end >= 0 {
		sure = end
	} else if i := bytes.LastIndexByte(c.pending, c.mark[0]); i >= 0 && bytes.HasPrefix(c.mark, c.pending[i:]) {
		sure = i
	}
	c.keep(c.pending[:sure])
	if c.pending = append(c.pending[:0], c.pending[sure:]...); end >= 0 {
		c.finish()
	}
	return len(chunk), nil
}

func (c *capture) keep(chunk []byte) {
	if c.stream != nil && len(chunk) > 0 {
		c.stream(chunk)
	}
	room := min(c.half-len(c.head), len(chunk))
	c.head, c.tail = append(c.head, chunk[:room]...), append(c.tail, chunk[room:]...)
	if len(c.tail) > 2*c.half {
		c.trim()
	}
}

func (c *capture) trim() {
	over := max(0, len(c.tail)-c.half)
	c.tail, c.dropped = append(c.tail[:0], c.tail[over:]...), c.dropped+over
}

// text returns the output. mu must be locked.
func (c *capture) text() string {
	if c.trim(); c.dropped > 0 {
		return fmt.Sprintf("%s\n[%d bytes left out]\n%s", c.head, c.dropped, c.tail)
	}
	return string(c.head) + string(c.tail)
}
