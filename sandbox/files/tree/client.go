package tree

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
)

// Client asks one guest, and bounds what comes back. It is files.Client.Tree.
type Client func(ctx context.Context, body io.Reader, receive func(io.Reader) error) error

// Query says what a scan may leave out, and what it may not.
type Query struct {
	// Known contains the digests of folders that need not be listed again.
	Known map[string]bool
	// Pinned paths are listed even if they are ignored. With All, everything is.
	Pinned []string
	All    bool
}

// Listing is one folder. The workspace itself is ".".
type Listing struct {
	Path string
	// Digest stands for the path and the entries. It is empty if any of them is racy.
	Digest string
	// Entries are left out if the digest is known.
	Entries []Entry
}

// Scan lists every folder that is not skipped.
func (c Client) Scan(ctx context.Context, q Query) (found []Listing, err error) {
	body, known := bytes.NewBuffer([]byte{opScan}), make([]byte, 0, len(q.Known)*digestSize)
	if q.All {
		body.Bytes()[0] = opScanAll
	}
	for sum := range q.Known {
		known = append(known, sum...)
	}
	frames := [][]byte{known}
	for _, p := range q.Pinned {
		frames = append(frames, []byte(p))
	}
	_ = writeFrames(body, append(frames, nil)...) // A Buffer never fails.
	err = c(ctx, body, func(r io.Reader) error {
		in, room, count := newReader(r), maxListed, 0
		for p := in.text(); p != ""; p = in.text() {
			sum, listing := in.frame(digestSize), in.frame(room-len(p))
			entries, err := Decode(listing)
			room, count = room-len(p)-len(listing), count+len(entries)
			if err != nil || room < 0 || max(count, len(found)) > MaxEntries || len(sum)%digestSize != 0 || p != "." && !ValidPath(p) {
				return cmp.Or(in.err, ErrMalformed)
			}
			found = append(found, Listing{p, string(sum), entries})
		}
		return in.err
	})
	return found, err
}

// Wanted is a file to read, and its size when it was listed.
type Wanted struct {
	Path string
	Size int64
}

// ErrUnreadable ends the content of a file that could not be read.
var ErrUnreadable = errors.New("it could not be read")

// Read hands take each file in order, cut to its listed size. take must read to the end.
func (c Client) Read(ctx context.Context, files []Wanted, take func(i int, content io.Reader) error) error {
	body := bytes.NewBuffer([]byte{opRead})
	for _, f := range files {
		_ = writeFrames(body, []byte(f.Path), strconv.AppendInt(nil, f.Size, 10)) // A Buffer never fails.
	}
	_ = writeFrames(body, nil)
	return c(ctx, body, func(r io.Reader) error {
		in := newReader(r)
		for i, f := range files {
			if err := cmp.Or(take(i, &fileReader{content{from: in}, f.Size}), in.err); err != nil {
				return err
			}
		}
		return nil
	})
}

type fileReader struct {
	content
	room int64
}

func (f *fileReader) Read(p []byte) (int, error) {
	ended := f.ended
	n, err := f.content.Read(p)
	if f.room -= int64(n); f.room < 0 {
		return 0, ErrMalformed
	}
	if !ended && f.ended && f.from.text() != "" {
		err = ErrUnreadable
	}
	return n, err
}

// Apply takes steps in order, and returns why any failed, by path. A step fails if its path is no
// longer as From says. write supplies the content of each file.
func (c Client) Apply(ctx context.Context, steps []Step, write func(io.Writer, Entry) error) (failed map[string]string, err error) {
	body, w := io.Pipe()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		w.CloseWithError(writeSteps(bufio.NewWriterSize(w, piece), steps, write))
	}()
	failed = map[string]string{}
	err = c(ctx, body, func(r io.Reader) error {
		in := newReader(r)
		for p, n := in.text(), 0; p != ""; p, n = in.text(), n+1 {
			if n == len(steps) {
				return ErrMalformed
			}
			failed[p] = in.text()
		}
		return in.err
	})
	body.Close()
	<-sent
	return failed, err
}

func writeSteps(w *bufio.Writer, steps []Step, write func(io.Writer, Entry) error) error {
	// The writer keeps its first error for Flush.
	_ = w.WriteByte(opApply)
	for _, s := range steps {
		s.From.Name, s.To.Name = "from", "to" // They travel as a listing.
		err := writeFrames(w, []byte(s.Path), s.To.Append(s.From.Append(nil)))
		if err == nil && s.To.Kind == File {
			err = write(contentWriter{w}, s.To)
		}
		if err != nil {
			return err
		}
		_ = writeFrames(w, nil)
	}
	_ = writeFrames(w, nil)
	return w.Flush()
}
