// Package files does an agent's file work inside its sandbox, confined to its home even through
// symlinks. The guest runs Serve; the plane uses a Client, which trusts nothing that comes back.
//
// A relative path starts at the workspace, and ~ is the home.
package files

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"path"
	"time"

	"github.com/squadplane/squad/sandbox/archive"
	"github.com/squadplane/squad/sandbox/link"
)

const (
	// patience is how long the guest has for anything but a copy, which may take as long as it needs.
	patience = 2 * time.Minute
	// maxAnswer bounds every answer whose size the caller does not choose.
	maxAnswer = 32 << 20
)

// Client works on the files of one sandbox. It is safe for concurrent use.
type Client struct {
	open func(context.Context) (net.Conn, error)
}

// New returns a client that opens one stream to Serve for each request.
func New(open func(context.Context) (net.Conn, error)) *Client { return &Client{open} }

// Read returns one page of a file.
func (c *Client) Read(ctx context.Context, path string, want Range) (Page, error) {
	return ask[Page](ctx, c, request{Op: opPage, Path: path, Range: want}, nil)
}

// ReadFile returns a whole file, or ErrTooLarge if it has more than maxBytes.
func (c *Client) ReadFile(ctx context.Context, path string, maxBytes int) ([]byte, error) {
	return c.fetch(ctx, request{Op: opRead, Path: path, Limit: maxBytes}, nil, maxBytes)
}

// ReadGlob returns the start of every readable file that matches. The patterns are those of
// path.Match and, like the results, are relative to the home; ~/ before one changes nothing.
func (c *Client) ReadGlob(ctx context.Context, patterns []string, maxFileBytes int) ([]File, error) {
	found, err := ask[[]File](ctx, c, request{Op: opGlob, Patterns: patterns, Limit: maxFileBytes}, nil)
	for i, f := range found {
		if i == maxGlobFiles || len(f.Data) > maxFileBytes || len(f.Path) > maxPath || !fs.ValidPath(f.Path) {
			return nil, fmt.Errorf("%w: it sent files that were not asked for", ErrLost)
		}
	}
	return found, err
}

// WriteFile replaces a file in one step, keeping its mode, or makes it and its folders. A symlink is
// written through.
func (c *Client) WriteFile(ctx context.Context, path string, data []byte) error {
	return c.do(ctx, request{Op: opWrite, Path: path}, bytes.NewReader(data))
}

// Replace is WriteFile, and tells what changed.
func (c *Client) Replace(ctx context.Context, path string, data []byte) (Change, error) {
	change, err := ask[Change](ctx, c, request{Op: opReplace, Path: path}, bytes.NewReader(data))
	change.After = data
	return change.bounded(), err
}

// Edit replaces text in a file of up to 16 MiB, in one step.
func (c *Client) Edit(ctx context.Context, path string, e Edit) (Change, error) {
	body, err := json.Marshal(e)
	if err != nil {
		return Change{}, err
	}
	change, err := ask[Change](ctx, c, request{Op: opEdit, Path: path}, bytes.NewReader(body))
	return change.bounded(), err
}

func (c Change) bounded() Change {
	if c.Large || max(len(c.Before), len(c.After)) > maxShown {
		c.Before, c.After, c.Large = nil, nil, true
	}
	return c
}

// WriteFrom is WriteFile for content of any size; only ctx bounds its time. If reading it fails,
// the file stays as it was, and one read may still be under way.
func (c *Client) WriteFrom(ctx context.Context, path string, content io.Reader) error {
	return c.do(ctx, request{Op: opStream, Path: path}, content)
}

// RemoveAll removes a file, a symlink or a folder, if it is there.
func (c *Client) RemoveAll(ctx context.Context, path string) error {
	return c.do(ctx, request{Op: opRemove, Path: path}, nil)
}

// List returns what a folder contains, or the entry of a file.
func (c *Client) List(ctx context.Context, path string) (Listing, error) {
	return ask[Listing](ctx, c, request{Op: opList, Path: path}, nil)
}

// Complete returns up to 1,000 words that a half-typed path could become, when typed in dir.
// Folders end in a slash.
func (c *Client) Complete(ctx context.Context, dir, word string) ([]string, error) {
	words, err := ask[[]string](ctx, c, request{Op: opComplete, Path: dir, Word: word}, nil)
	total := 0
	for i, w := range words {
		if total += len(w); i == maxEntries || total > maxPage {
			return words[:i], err
		}
	}
	return words, err
}

// Grep searches a file, or a folder without its .git, binary files, symlinks and what git ignores.
func (c *Client) Grep(ctx context.Context, path string, q Query) (Matches, error) {
	return ask[Matches](ctx, c, request{Op: opGrep, Path: path, Query: q}, nil)
}

// Upload unpacks a tar stream at path, as archive.Unpack does. After a failure, one read of tar
// may still be under way.
func (c *Client) Upload(ctx context.Context, path string, tar io.Reader) error {
	return c.do(ctx, request{Op: opUpload, Path: path}, tar)
}

// Download writes a file or a folder as a tar stream whose first entry is sure to be named for
// the path. The rest is the agent's to choose: give it to archive.Unpack.
func (c *Client) Download(ctx context.Context, source string, tar io.Writer) error {
	top := path.Base(path.Clean(absolute(link.Home, source)))
	return c.call(ctx, request{Op: opDownload, Path: source, Word: top}, nil, func(r io.Reader) error {
		var start bytes.Buffer
		got, err := archive.Top(io.TeeReader(io.LimitReader(r, maxHeader), &start))
		if errors.Is(err, archive.ErrInvalid) || err == nil && got != top {
			return fmt.Errorf("%w: it sent something other than %s", ErrLost, top)
		}
		if err == nil {
			_, err = io.Copy(tar, io.MultiReader(&start, r))
		}
		return err
	})
}

// Tree carries one exchange of package tree, about the whole workspace. Only ctx bounds its time.
func (c *Client) Tree(ctx context.Context, body io.Reader, receive func(io.Reader) error) error {
	return c.call(ctx, request{Op: opTree}, body, receive)
}

func ask[T any](ctx context.Context, c *Client, req request, body io.Reader) (result T, err error) {
	data, err := c.fetch(ctx, req, body, maxAnswer)
	if err != nil {
		return result, err
	}
	// Each item of a list costs more memory than the two bytes that it may take to send.
	if bytes.Count(data, []byte(",")) > maxCommas || json.Unmarshal(data, &result) != nil {
		return *new(T), fmt.Errorf("%w: it could not be read", ErrLost)
	}
	return result, nil
}

// maxCommas is above the number in any true answer: 1,000 names that are nothing but commas.
const maxCommas = 300_000

// do makes a request that has no answer but its error.
func (c *Client) do(ctx context.Context, req request, body io.Reader) error {
	_, err := c.fetch(ctx, req, body, 0)
	return err
}

func (c *Client) fetch(ctx context.Context, req request, body io.Reader, limit int) (data []byte, err error) {
	err = c.call(ctx, req, body, func(r io.Reader) (err error) {
		data, err = readAtMost(r, limit)
		return err
	})
	return data, err
}

func readAtMost(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err == nil && len(data) > limit {
		err = fmt.Errorf("%w: it sent more than %d bytes", ErrLost, limit)
	}
	if err != nil {
		return nil, err
	}
	return data, nil
}

// call sends req and body while receive reads the answer, so that a refusal arrives at once.
func (c *Client) call(ctx context.Context, req request, body io.Reader, receive func(io.Reader) error) error {
	header, err := req.encode()
	if err != nil {
		return err
	}
	conn, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if req.Op != opStream && req.Op != opUpload && req.Op != opDownload && req.Op != opTree {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeoutCause(ctx, patience, fmt.Errorf("%w in %v", ErrLost, patience))
		defer stop()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	context.AfterFunc(ctx, func() { conn.Close() })
	go func() {
		if err := send(conn, header, body); err != nil && !errors.Is(err, errUnsent) {
			cancel(err)
		}
	}()
	answer := readBody(conn, nil)
	defer answer.Close()
	if err = receive(answer); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
