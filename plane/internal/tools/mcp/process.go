package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox"
)

const (
	// wrapper takes the server's process group with it if the server dies by itself.
	wrapper = `env "$@"; echo "(exit status $?)" >&2; kill -KILL 0`
	maxTail = 400
)

// process is a command server in a sandbox.
type process struct {
	*sandbox.Session
	output *io.PipeReader
	lines  *bufio.Scanner
	unread []byte
	ended  chan struct{}
	// Once ended is closed, quit says that it was not killed, and tail is its last complaint.
	quit bool
	tail tail
}

type tail struct{ text string }

func (t *tail) Write(p []byte) (int, error) {
	t.text = text.Tail(t.text+string(p), maxTail)
	return len(p), nil
}

// start runs a server until ctx ends, when it is killed with all that it started.
func start(ctx context.Context, in *sandbox.Box, def *squadv1.McpServerSettings) (_ *process, err error) {
	argv := []string{"bash", "-c", wrapper, "mcp", "--"}
	for _, name := range slices.Sorted(maps.Keys(def.GetEnv())) {
		argv = append(argv, name+"="+def.GetEnv()[name])
	}
	argv = append(append(argv, def.GetCommand()), def.GetArgs()...)
	r, w := io.Pipe()
	p := &process{output: r, lines: bufio.NewScanner(r), ended: make(chan struct{})}
	p.lines.Buffer(nil, maxMessage)
	if p.Session, err = in.Start(ctx, sandbox.Process{Argv: argv, Stdout: w, Stderr: &p.tail}); err != nil {
		return nil, sandboxes.Classify(err)
	}
	go func() {
		defer context.AfterFunc(ctx, func() { _ = r.Close() })()
		_, _, err := p.Wait()
		p.quit = err == nil
		close(p.ended)
		_ = w.Close()
	}()
	return p, nil
}

func (p *process) transport() sdk.Transport {
	return &sdk.IOTransport{Reader: p, Writer: p, MaxLineLength: maxMessage}
}

// Read gives the server's messages, less the banners and logs that many print among them.
func (p *process) Read(buf []byte) (int, error) {
	for len(p.unread) == 0 {
		if !p.lines.Scan() {
			if errors.Is(p.lines.Err(), bufio.ErrTooLong) {
				return 0, errTooLarge
			}
			return 0, cmp.Or(p.lines.Err(), io.EOF)
		}
		if line := bytes.TrimSpace(p.lines.Bytes()); bytes.Contains(line, []byte(`"jsonrpc"`)) && json.Valid(line) {
			p.unread = slices.Concat(line, []byte("\n"))
		}
	}
	n := copy(buf, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

// Close ends the reading. The process ends with its context.
func (p *process) Close() error { return p.output.Close() }

func (p *process) explain(err error) error {
	if p.quit {
		err = errors.New("its command ended")
	}
	if said := strings.TrimSpace(p.tail.text); said != "" {
		return fmt.Errorf("%w: %s", err, text.Line(said, maxTail))
	}
	return err
}
