package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/squadplane/squad/proto/backoff"
	"github.com/squadplane/squad/sandbox/link"
)

// Run runs a command and returns when its shell exits; background processes carry on, their
// further output discarded. onOutput, if not nil, gets the output as it comes, and misses the
// middle if it falls megabytes behind. If ctx ends the command keeps running: see Kill and Collect.
func (b *Box) Run(ctx context.Context, c Command, onOutput func([]byte)) (Exit, error) {
	if err := checkScript(c.Script); err != nil {
		return Exit{}, err
	}
	if c.ID == "" {
		c.ID = rand.Text()
	}
	req := link.Request{Op: link.OpRun, ID: c.ID, Script: c.Script, Dir: c.Dir, Timeout: c.Timeout}
	b.mu.Lock()
	req.More = b.keepAwakes > 0
	b.prepared = b.prepared || req.More
	b.mu.Unlock()
	return b.follow(ctx, started, req, onOutput)
}

// Collect is Run for a command that was started earlier, perhaps by another process. The output
// is replayed from its beginning. A sleeping sandbox knows no commands, and is not woken.
func (b *Box) Collect(ctx context.Context, id string, onOutput func([]byte)) (Exit, error) {
	return b.follow(ctx, asItIs, link.Request{Op: link.OpCollect, ID: id}, onOutput)
}

// Kill ends a command and every process descended from it, and returns once they are dead.
func (b *Box) Kill(ctx context.Context, id string) (Exit, error) {
	if _, err := b.follow(ctx, asItIs, link.Request{Op: link.OpKill, ID: id}, nil); err != nil {
		return Exit{}, err
	}
	return b.Collect(ctx, id, nil)
}

func checkScript(script string) error {
	if len(script) > link.MaxScript {
		return fmt.Errorf("the command is longer than %d MiB; put it in a file and run that", link.MaxScript>>20)
	}
	if strings.ContainsRune(script, 0) {
		return errors.New(`the command holds a NUL byte, which bash cannot take; write it as \0 for printf`)
	}
	return nil
}

// maxRelinks is how many links in a row may die without bringing any output.
const maxRelinks = 5

// longestOutage is how long the engine may be away before a command's result is given up.
const longestOutage = time.Minute

// outlast links to the box once the engine is back. Commands run on while it is out of reach.
func (b *Box) outlast(ctx context.Context) (*conn, error) {
	deadline := time.Now().Add(longestOutage)
	for pause := engineRetry.First; ; pause = engineRetry.Next(pause) {
		backoff.Sleep(ctx, pause)
		if c, err := b.acquire(ctx, asItIs); !errors.Is(err, ErrUnavailable) || time.Now().After(deadline) {
			return c, err
		}
	}
}

// follow makes a request about a command, and repeats it on a new link if only the link dies.
// That is safe as long as the guest is the same one, which remembers the ID.
func (b *Box) follow(ctx context.Context, n need, req link.Request, onOutput func([]byte)) (Exit, error) {
	var output link.Output
	var boot string
	failures := 0
	onPiece := func(p link.Piece) error {
		if err := output.Add(p); err != nil {
			return err
		}
		failures = 0
		if onOutput != nil {
			onOutput(p.Data)
		}
		return nil
	}
	for first := true; ; first, n = false, asItIs {
		c, err := b.acquire(ctx, n)
		if n == asItIs && errors.Is(err, ErrUnavailable) {
			c, err = b.outlast(ctx)
		}
		if err == nil && !first && c.boot != boot {
			b.release()
			err = errAsleep
		}
		switch {
		case errors.Is(err, errAsleep), errors.Is(err, link.ErrProtocol):
			return Exit{}, fmt.Errorf("%w: it stopped before the result was read", ErrUnknownCall)
		case err != nil:
			return Exit{}, err
		}
		boot, req.From = c.boot, output.Total()
		result, err := c.ask(ctx, req, onPiece)
		b.release()
		switch {
		case err == nil && result.Unknown:
			return Exit{}, ErrUnknownCall
		case err == nil:
			text, dropped := output.Bytes()
			return Exit{Status: result.Status, TimedOut: result.TimedOut, Output: text, Dropped: dropped}, nil
		case ctx.Err() != nil:
			return Exit{}, ctx.Err()
		}
		c.close()
		if failures++; failures > maxRelinks || errors.Is(err, link.ErrMalformed) {
			return Exit{}, fmt.Errorf("lost the link to %s's sandbox: %w", b.agent, err)
		}
	}
}
