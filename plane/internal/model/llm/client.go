package llm

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/tmaxmax/go-sse"

	"github.com/squadplane/squad/plane/internal/base/redact"
	"github.com/squadplane/squad/plane/internal/base/text"
)

// MinOutput is the smallest output cap that every API takes. Responses is never sent less.
const MinOutput = 16

const (
	defaultMaxOutput = 16_384
	defaultIdle      = 5 * time.Minute
	// A stream of nothing but keep-alives is given this many idle periods.
	keepAlivePeriods = 4
	// Responses repeats the prefix and the whole reply, escaped, in its closing event.
	maxEventBytes = 8 * maxReplyBytes
	maxErrorBytes = 64 << 10
	drainTimeout  = time.Second
)

var errIdle = errors.New("idle")

// Client sends threads. It is safe for concurrent use.
type Client struct {
	// Used directly, a transport follows no redirect, so a key goes only where it was addressed.
	transport http.RoundTripper
}

// NewClient returns a client that sends through transport.
func NewClient(transport http.RoundTripper) *Client { return &Client{transport: transport} }

// Send makes one attempt at a reply, which it does not append. The error is an *Error, or the cause
// of ctx if that ended.
func (c *Client) Send(ctx context.Context, t *Thread, r Request) (Reply, error) {
	if ctx.Err() != nil {
		return Reply{}, context.Cause(ctx)
	}
	if problem := t.unpaired(); problem != "" {
		return Reply{}, &Error{Class: Rejected, Free: true, Message: "the history cannot be sent: " + problem}
	}
	r.Key = strings.TrimSpace(r.Key)
	if strings.ContainsFunc(r.Key, unicode.IsControl) {
		return Reply{}, &Error{Class: Auth, Free: true, Message: "the key holds a line break or control character; set it again"}
	}
	t.prompt()

	d := &draft{request: r}
	failure := c.exchange(ctx, t, d)
	if failure == nil {
		var reply Reply
		if reply, failure = d.finish(t); failure == nil {
			return reply, nil
		}
	}
	if ctx.Err() != nil {
		return d.partial(), context.Cause(ctx)
	}
	if failure.refusesReasoning() && t.forgetReasoning() {
		failure.Class = Transient
	}
	failure.Message = withoutKey(failure.Message, r.Key)
	return d.partial(), failure
}

// withoutKey makes a provider's message fit to show.
func withoutKey(message, key string) string {
	// A placeholder such as "x" is no secret, and replacing it would garble the message.
	if len(key) > 3 {
		message = redact.New(key).Text(message)
	}
	return text.Line(message, 1000)
}

func (c *Client) exchange(ctx context.Context, t *Thread, d *draft) *Error {
	// The request outlives ctx by the moment that it takes to drain a finished stream.
	wire, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { cancel(nil) })()
	w := &idleReader{idle: cmp.Or(d.request.IdleTimeout, defaultIdle)}
	w.timer = time.AfterFunc(w.idle, func() { cancel(errIdle) })
	release := func() {
		w.timer.Stop()
		if w.body != nil {
			w.body.Close()
		}
		cancel(nil)
	}

	failure := c.stream(wire, t, d, w)
	if failure != nil || w.ended {
		release()
		return failure
	}
	w.timer.Reset(drainTimeout)
	go func() {
		defer release()
		_, _ = io.CopyN(io.Discard, w.body, maxErrorBytes)
	}()
	return nil
}

func (c *Client) stream(ctx context.Context, t *Thread, d *draft, w *idleReader) *Error {
	var sent atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}
	req, err := t.request(httptrace.WithClientTrace(ctx, trace), d.request)
	if err != nil {
		return &Error{Class: Rejected, Free: true, Message: "the provider's base_url is not usable: " + err.Error()}
	}
	resp, err := c.transport.RoundTrip(req) //nolint:bodyclose // The idleReader owns it.
	if err != nil {
		e := &Error{Class: Transient, Free: !sent.Load(), Message: "no answer from " + req.URL.Host + ": " + w.explain(ctx, err)}
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			e.Class = Rejected
		}
		return e
	}
	w.body, w.progress = resp.Body, time.Now()
	if resp.StatusCode != http.StatusOK || mentions(resp.Header.Get("Content-Type"), "application/json", "text/html") {
		body, _ := io.ReadAll(io.LimitReader(w, maxErrorBytes))
		return refusal(resp, body)
	}
	failure := w.events(ctx, d, t.proto.reader(d))
	if failure != nil {
		failure.Status = resp.StatusCode
		turnedAway := failure.Class == Billing || failure.Class == Auth || failure.Class == Overflow
		failure.Free = turnedAway && d.Generated == 0 && d.Usage == Usage{}
	}
	return failure
}

// request sends the encoded history without copying it, and then the options.
func (t *Thread) request(ctx context.Context, r Request) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimRight(t.target.BaseURL, "/")+paths[t.target.API], nil)
	if err != nil {
		return nil, err
	}
	history, tail := t.body.Bytes(), t.proto.tail(cmp.Or(r.MaxOutput, defaultMaxOutput))
	req.ContentLength = int64(len(history) + len(tail))
	req.GetBody = func() (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(bytes.NewReader(history), bytes.NewReader(tail))), nil
	}
	req.Header = t.target.API.header(r.Key)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "text/event-stream")
	req.Body, err = req.GetBody()
	return req, err
}

// idleReader reads a response under an idle deadline.
type idleReader struct {
	body  io.ReadCloser
	idle  time.Duration
	timer *time.Timer
	// progress is when the last event came that was not a keep-alive.
	progress time.Time
	ended    bool
}

func (w *idleReader) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	w.ended = err != nil
	if n > 0 && time.Since(w.progress) < (keepAlivePeriods-1)*w.idle {
		w.timer.Reset(w.idle)
	}
	return n, err
}

// events reads up to the closing event.
func (w *idleReader) events(ctx context.Context, d *draft, read eventReader) *Error {
	for event, err := range sse.Read(w, &sse.ReadConfig{MaxEventSize: maxEventBytes}) {
		switch {
		case errors.Is(err, bufio.ErrTooLong):
			return errTooLarge()
		case err != nil:
			return &Error{Class: Transient, Message: "the reply broke off: " + w.explain(ctx, err)}
		case event.Data == "" || event.Type == "ping" || event.Type == "keepalive":
			continue
		case event.Type == "error":
			return parseError([]byte(event.Data)).inStream()
		}
		w.progress = time.Now()
		w.timer.Reset(w.idle)
		if closed, failure := read([]byte(event.Data)); closed || failure != nil {
			return failure
		}
		if d.size > maxReplyBytes {
			return errTooLarge()
		}
	}
	return &Error{Class: Transient, Message: "the reply broke off before its closing event"}
}

func (w *idleReader) explain(ctx context.Context, err error) string {
	if errors.Is(context.Cause(ctx), errIdle) {
		return fmt.Sprintf("nothing came for %s", w.idle)
	}
	return err.Error()
}
