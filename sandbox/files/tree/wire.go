package tree

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
)

const (
	// MaxEntries is the most names in a workspace, not counting what ignored folders contain.
	MaxEntries = 200_000
	// maxListed bounds the listings and paths of one scan together.
	maxListed  = 48 << 20
	maxPath    = 4096
	maxDepth   = 200
	digestSize = 16
	piece      = 32 << 10
)

// A request is one of these bytes, then frames: a length and that many bytes. An answer is frames.
// An empty frame ends a list, or a file's content.
const (
	opScan    = 's'
	opScanAll = 'a'
	opRead    = 'r'
	opApply   = 'w'
)

// ErrMalformed is for a message that breaks the protocol or its bounds.
var ErrMalformed = errors.New("the list of the workspace's files is malformed")

// Serve answers one request about the workspace at dir.
func Serve(ctx context.Context, dir string, body io.Reader, out io.Writer) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	in := newReader(body)
	switch op, err := in.ReadByte(); {
	case err != nil:
		return err
	case op == opScan || op == opScanAll:
		return serveScan(ctx, root, op == opScanAll, in, out)
	case op == opRead:
		return serveRead(root, in, out)
	case op == opApply:
		return serveApply(root, in, out)
	}
	return ErrMalformed
}

func writeFrames(w io.Writer, frames ...[]byte) error {
	var size [binary.MaxVarintLen64]byte
	for _, frame := range frames {
		if _, err := w.Write(binary.AppendUvarint(size[:0], uint64(len(frame)))); err != nil {
			return err
		}
		if _, err := w.Write(frame); err != nil {
			return err
		}
	}
	return nil
}

// reader keeps its first error, after which every frame is empty.
type reader struct {
	*bufio.Reader
	err error
}

func newReader(r io.Reader) *reader { return &reader{Reader: bufio.NewReader(r)} }

func (r *reader) fail(err error) {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) size(limit int) int {
	if r.err != nil {
		return 0
	}
	n, err := binary.ReadUvarint(r)
	if err == nil && n > uint64(max(limit, 0)) {
		err = ErrMalformed
	}
	if r.fail(err); err != nil {
		return 0
	}
	return int(n)
}

func (r *reader) frame(limit int) []byte {
	frame := make([]byte, r.size(limit))
	if _, err := io.ReadFull(r, frame); err != nil {
		r.fail(err)
		return nil
	}
	return frame
}

func (r *reader) text() string { return string(r.frame(maxPath)) }

// content reads frames as one stream, up to an empty one.
type content struct {
	from  *reader
	left  int
	ended bool
}

func (c *content) Read(p []byte) (int, error) {
	if c.left == 0 && !c.ended {
		c.left = c.from.size(piece)
		c.ended = c.left == 0
	}
	switch {
	case c.from.err != nil:
		return 0, c.from.err
	case c.ended:
		return 0, io.EOF
	}
	n, err := c.from.Read(p[:min(len(p), c.left)])
	c.left -= n
	c.from.fail(err)
	return n, c.from.err
}

// contentWriter writes what content reads, but for the end.
type contentWriter struct{ to io.Writer }

func (c contentWriter) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); sent += piece {
		if err := writeFrames(c.to, p[sent:min(sent+piece, len(p))]); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}
