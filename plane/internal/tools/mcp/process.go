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
	// quit and stderr can be read once ended is closed. quit says that it exited by itself.
	quit   bool
	stderr text.TailWriter
}

// start runs a server until ctx ends, when it is killed with all that it started.
func start(ctx context.Context, in *sandbox.Box, def *squadv1.McpServerSettings) (_ *process, err error) {
	argv := []string{"bash", "-c", wrapper, "mcp", "--"}
	for _, name := range slices.Sorted(maps.Keys(def.GetEnv())) {
		argv = append(argv, name+"="+def.GetEnv()[name])
	}
	argv = append(append(argv, def.GetCommand()), def.GetArgs()...)
	r, w := io.Pipe()
	p := &process{output: r, lines: bufio.NewScanner(r), ended: make(chan struct{}), stderr: text.TailWriter{Limit: maxTail}}
	p.lines.Buffer(nil, maxMessage)
	if p.Session, err = in.Start(ctx, sandbox.Process{Argv: argv, Stdout: w, Stderr: &p.stderr}); err != nil {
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
	if said := strings.TrimSpace(p.stderr.Text); said != "" {
		return fmt.Errorf("%w: %s", err, text.Line(said, maxTail))
	}
	return err
}
