package outlook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/proto/backoff"
)

const (
	maxAttempts = 4
	// longestWait is the longest Retry-After that a call waits for. After a longer one, it fails.
	longestWait = 30 * time.Second
	maxPages    = 20
)

type request struct {
	// method is GET if empty. path follows the API's version.
	method, path string
	body         json.RawMessage
	// token, if set, is used in place of the login's.
	token string
}

// write is a request with a JSON body.
func write[T any](method, path string, body T) request {
	encoded, _ := json.Marshal(body) // plain structs
	return request{method: method, path: path, body: encoded}
}

func (o *outlook) graphURL() string {
	return base(o.settings().GetGraphUrl(), "https://graph.microsoft.com")
}

// query encodes name and value pairs, with spaces as %20.
func query(pairs ...string) string {
	var parts []string
	for i := 0; i < len(pairs); i += 2 {
		parts = append(parts, pairs[i]+"="+strings.ReplaceAll(url.QueryEscape(pairs[i+1]), "+", "%20"))
	}
	return "?" + strings.Join(parts, "&")
}

// call makes a request, and decodes its answer into a pointer.
func (o *outlook) call(ctx context.Context, r request, into any) error {
	raw, err := o.fetch(ctx, r)
	if err == nil && json.Unmarshal(raw, into) != nil {
		err = fault.Unavailable.New("what %s answered is not from Microsoft Graph", o.graphURL())
	}
	return err
}

// fetch makes a request. It tries again after a refused token or throttling, which both mean that
// nothing was done.
func (o *outlook) fetch(ctx context.Context, r request) ([]byte, error) {
	refused := ""
	for attempt := 1; ; attempt++ {
		token := r.token
		if token == "" {
			var err error
			if token, err = o.token(ctx, refused); err != nil {
				return nil, err
			}
		}
		got, err := o.exchange(ctx, r, token)
		switch {
		case err != nil && r.method != "":
			return nil, fmt.Errorf("%w: %w", tool.ErrOutcomeUnknown, err)
		case err != nil:
			return nil, fault.Unavailable.New("Outlook can't be reached: %w", err)
		case len(got.body) > mail.MaxBytes:
			return nil, mail.TooLarge()
		case got.status < http.StatusMultipleChoices:
			return got.body, nil
		case got.status == http.StatusUnauthorized && refused == "":
			refused = token
			continue
		case got.status != http.StatusTooManyRequests || attempt >= maxAttempts || got.wait > longestWait:
			return nil, got.refusal(r)
		}
		if !backoff.Sleep(ctx, cmp.Or(got.wait, backoff.Policy{First: 2 * time.Second, Longest: longestWait}.After(attempt))) {
			return nil, context.Cause(ctx)
		}
	}
}

type response struct {
	status int
	wait   time.Duration
	body   []byte
}

func (o *outlook) exchange(ctx context.Context, r request, token string) (response, error) {
	if o.slots.Acquire(ctx, 1) != nil {
		return response{}, context.Cause(ctx)
	}
	defer o.slots.Release(1)
	req, err := http.NewRequestWithContext(ctx, r.method, o.graphURL()+"/v1.0"+r.path, bytes.NewReader(r.body))
	if err != nil {
		return response{}, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Prefer", `IdType="ImmutableId"`) // other ids change when a mail is moved
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := o.client.Do(req)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, mail.MaxBytes+1))
	return response{resp.StatusCode, backoff.RetryAfter(resp.Header), body}, err
}

func (got response) refusal(r request) error {
	var said struct {
		Error struct{ Code, Message string }
	}
	_ = json.Unmarshal(got.body, &said) // the status is enough
	words := text.Line(fmt.Sprint("Outlook says ", got.status, " ", said.Error.Code, ": ", cmp.Or(said.Error.Message, http.StatusText(got.status))), 400)
	switch {
	case got.status == http.StatusNotFound:
		return fault.NotFound.New("%s", words)
	case got.status == http.StatusBadRequest:
		return fault.Invalid.New("%s", words)
	case got.status == http.StatusUnauthorized, got.status == http.StatusForbidden:
		return fault.Precondition.New("%s; the account needs a mailbox in Exchange Online, and `/outlook login` asks for the permissions again", words)
	case got.status == http.StatusTooManyRequests:
		return fault.Unavailable.New("%s; try again in %s", words, got.wait.Round(time.Second))
	case got.status >= http.StatusInternalServerError && r.method != "":
		return fmt.Errorf("%w: %s", tool.ErrOutcomeUnknown, words)
	}
	return fault.Unavailable.New("%s", words)
}

// each calls fn for the items of a list, until it returns false or maxPages have been read.
func each[T any](ctx context.Context, o *outlook, path string, fn func(T) bool) error {
	for range maxPages {
		var page struct {
			Value []T    `json:"value"`
			Next  string `json:"@odata.nextLink"`
		}
		if err := o.call(ctx, request{path: path}, &page); err != nil {
			return err
		}
		for _, item := range page.Value {
			if !fn(item) {
				return nil
			}
		}
		if page.Next == "" {
			return nil
		}
		var ours bool
		if path, ours = strings.CutPrefix(page.Next, o.graphURL()+"/v1.0"); !ours {
			return fault.Unavailable.New("Outlook's next page is not under %s, so it was not followed", o.graphURL())
		}
	}
	return nil
}
