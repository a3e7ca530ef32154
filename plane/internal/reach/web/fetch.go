package web

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/reach/grant"
)

const (
	fetchName    = "fetch_url"
	maxRedirects = 10
)

type fetchArgs struct {
	URL     string `json:"url" jsonschema:"An http or https address"`
	Private bool   `json:"private,omitempty" jsonschema:"Ask the operator to let this name lead to a private address. Only after a result said so"`
}

func (w *web) fetchTool() *tool.Tool {
	return tool.New(tool.Spec[fetchArgs]{
		Name: fetchName,
		Description: "Read a web page or text file as text. A host that is open to you or that the operator named, " +
			"and an address from a search, are read at once; for any other, the operator is asked first.",
		Summary:    func(args fetchArgs) string { return args.URL },
		AlwaysAsks: "a host that is not open", EffectsOf: w.effects,
		Question: w.question,
		Run:      w.fetch,
	})
}

func (w *web) effects(t policy.Turn, args fetchArgs) policy.Effects {
	e := policy.ConfirmIf(w.needs(t, args) != nil)
	if a, err := parseAddress(args.URL); err == nil {
		if _, private := w.Grants.Decides(t.Agent, a.url()); private || args.Private || dialer.PlainlyPrivate(a.Host) {
			e.Reads = policy.Keys
		}
	}
	return e
}

// needs returns what has to be opened for a call, or nil if nothing does.
func (w *web) needs(t policy.Turn, args fetchArgs) *grant.Opening {
	a, err := parseAddress(args.URL)
	if err != nil {
		return nil
	}
	decided, _ := w.Grants.Decides(t.Agent, a.url())
	o := grant.Opening{Agent: t.Agent, Target: a.Scheme + "://" + a.Authority(), ReadOnly: true, Private: args.Private || dialer.PlainlyPrivate(a.Host)}
	if !args.Private && (decided || w.vouched(t, a)) || w.Grants.IsOpen(o) {
		return nil
	}
	return &o
}

func (w *web) question(t policy.Turn, args fetchArgs) string {
	o := w.needs(t, args)
	if o == nil {
		return ""
	}
	a, _ := parseAddress(args.URL) // needs has read it
	host := a.Authority()
	if o.Private {
		host = "the private host " + host
	}
	return fmt.Sprintf("open %s for reading from now on, to fetch %s", host, text.Line(a.String(), 200))
}

func (w *web) fetch(ctx context.Context, call tool.Call, args fetchArgs) (tool.Result, error) {
	a, err := parseAddress(args.URL)
	if err != nil {
		return tool.Result{}, err
	}
	switch o := w.needs(call.Turn, args); {
	case o == nil:
	case call.Approved:
		_, err = w.Grants.Open(*o)
	case !call.Standing: // it was closed after the call was judged
		err = fault.Refused.New("%.200s is not open; ask again, and the operator will be asked", o.Target)
	case o.Private: // a standing approval covers public pages, and opens nothing for later
		err = fmt.Errorf("%s is private, and this turn cannot ask; the operator can open it with /reach %[1]s read private", a.Authority())
	}
	if err != nil {
		return tool.Result{}, err
	}
	l := w.limits()
	timed, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	page := ""
	resp, last, err := w.follow(timed, call, a)
	if err == nil {
		defer resp.Body.Close()
		page, err = read(resp, last, l.bytes)
		if resp.StatusCode >= http.StatusMultipleChoices {
			page, err = text.Head(page, 2<<10), fmt.Errorf("%s answered %d %s", last.Authority(), resp.StatusCode, http.StatusText(resp.StatusCode))
		}
	}
	if refusal, ok := errors.AsType[*grant.Refusal](err); ok && refusal.Reason == grant.PrivateAddress {
		err = fmt.Errorf("%s leads to a private address; fetch it with private set to true, and the operator will be asked", last)
	} else if err != nil && timed.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("%s took longer than %s (web.timeout)", last.Authority(), l.timeout)
	}
	// Even an error can quote the server, so all of it is fenced.
	return tool.Result{Text: page, Source: last.String()}, err
}

// follow gets an address, judging each redirect as if it had been asked for. It returns the last one tried.
func (w *web) follow(ctx context.Context, call tool.Call, a address) (*http.Response, address, error) {
	trusted := "" // a site that is vouched for may move its own pages
	for hop := 0; hop <= maxRedirects; hop++ {
		vouched := call.Standing || a.site() == trusted
		decided, private := w.Grants.Decides(call.Agent, a.url())
		if private && call.Withheld.Has(policy.Keys) {
			return nil, a, fmt.Errorf("the page redirects to %s, which is not public; fetch that address, and the operator will be asked", a)
		}
		if !vouched && !decided {
			if vouched = w.vouched(call.Turn, a); vouched {
				trusted = a.site()
			} else if hop > 0 {
				w.Grants.Report(call.Agent, fmt.Sprintf("denied a redirect to %s — %s", a.Authority(), grant.NoHost))
				return nil, a, fmt.Errorf("the page redirects to %s, which is not open; fetch that address, and the operator will be asked", a)
			}
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.String(), http.NoBody)
		if err != nil {
			return nil, a, err
		}
		req.Header = http.Header{"User-Agent": {userAgent}, "Accept": {"text/html, text/*;q=0.9, */*;q=0.8"}, "Accept-Encoding": {"gzip"}}
		resp, err := w.Grants.Read(call.Agent, req, vouched)
		if err != nil || resp.StatusCode/100 != 3 || resp.Header.Get("Location") == "" {
			return resp, a, err
		}
		_ = resp.Body.Close()
		next, err := a.resolve(resp.Header.Get("Location"))
		if err != nil {
			return nil, a, fmt.Errorf("the page redirects to something that cannot be fetched: %w", err)
		}
		a = next
	}
	return nil, a, fmt.Errorf("gave up after %d redirects", maxRedirects)
}

func (a address) resolve(reference string) (address, error) {
	u, err := a.url().Parse(reference)
	if err != nil {
		return a, errors.Unwrap(err)
	}
	return parseAddress(u.String())
}

// read returns the text in the first limit bytes of an answer, counted after decompression.
func read(resp *http.Response, from address, limit int) (_ string, err error) {
	var body io.Reader = resp.Body
	if strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip") {
		if body, err = gzip.NewReader(body); err != nil {
			return "", fmt.Errorf("the page's compression is broken: %w", err)
		}
	}
	raw, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if err != nil {
		return "", fmt.Errorf("the page broke off: %w", err)
	}
	page, cut, err := readable(text.Head(string(raw), limit), resp.Header.Get("Content-Type"), from.url(), limit)
	switch {
	case err != nil:
		return "", err
	case cut || len(raw) > limit:
		return fmt.Sprintf("%s\n[The page is cut here, at %d bytes (web.max_bytes).]", page, limit), nil
	case strings.TrimSpace(page) == "":
		return "[The page has no text. It may need JavaScript, which is not run.]", nil
	}
	return page, nil
}
