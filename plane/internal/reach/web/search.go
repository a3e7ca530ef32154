package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"
	"golang.org/x/net/html"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	"github.com/squadplane/squad/proto/show"
)

const (
	searchName = "web_search"
	// Brave's limits, applied to every service.
	defaultHits, maxHits = 8, 20
	maxQuery, maxWords   = 400, 50
	maxAnswer            = 4 << 20
)

type searchArgs struct {
	Query string `json:"query"`
	Count int    `json:"count,omitempty" jsonschema:"How many results. Default 8"`
}

func (w *web) searchTool() *tool.Tool {
	return tool.New(tool.Spec[searchArgs]{
		Name: searchName, Description: "Search the web for titles, addresses and excerpts. A search may cost money.",
		Refine: func(s *jsonschema.Schema) {
			s.Properties["count"].Minimum, s.Properties["count"].Maximum = new(1.0), new(float64(maxHits))
		},
		Summary: func(args searchArgs) string { return args.Query },
		Run:     w.search,
	})
}

func (w *web) search(ctx context.Context, call tool.Call, args searchArgs) (tool.Result, error) {
	words := strings.Fields(args.Query)
	query, count, e := strings.Join(words, " "), cmp.Or(args.Count, defaultHits), w.engine()
	switch {
	case e == nil:
		return tool.Result{}, errors.New("the operator has turned search off")
	case len(words) == 0 || len(words) > maxWords || utf8.RuneCountInString(query) > maxQuery:
		return tool.Result{}, fmt.Errorf("a query needs from 1 to %d words, and at most %d characters", maxWords, maxQuery)
	}
	ctx, cancel := context.WithTimeout(ctx, w.limits().timeout)
	defer cancel()
	req, err := e.request(ctx, query, count)
	if err != nil {
		return tool.Result{}, err
	}
	var reserved *spend.Reservation
	err = w.DB.Update(func(tx *store.Tx) (err error) {
		reserved, err = w.Meter.Reserve(tx, call.Agent, e.name+" search", e.micros, e.micros)
		return err
	})
	if err != nil {
		return tool.Result{}, err
	}
	if reserved == nil {
		return tool.Result{}, fmt.Errorf("not searched: its %s would pass the spending ceiling, with %s spent", show.Dollars(e.micros), w.Meter.Describe(call.Agent))
	}

	result := tool.Result{Source: e.name + " search", CostMicros: e.micros}
	got, free, err := w.ask(e, req)
	if free {
		result.CostMicros = 0
	}
	if err == nil {
		w.Grants.Count(call.Agent, e.endpoint.Host)
		result.Text, err = got.list(count)
	}
	return result, errors.Join(err, w.DB.Update(func(tx *store.Tx) error { return w.Meter.Settle(tx, reserved, result.CostMicros) }))
}

// ask sends a search. free says that it certainly was not billed: it never left, or was refused.
func (w *web) ask(e *engine, req *http.Request) (got answer, free bool, err error) {
	send := w.Network.Configured()
	if e.key != "" {
		send = w.Grants.Keyed(e.key, e.header, true)
	}
	resp, err := send.RoundTrip(req)
	if err != nil {
		_, unsent := errors.AsType[*grant.Refusal](err)
		op, ok := errors.AsType[*net.OpError](err)
		return got, unsent || ok && (op.Op == "dial" || op.Op == "proxyconnect"), fmt.Errorf("%s gave no answer: %w", e.name, err)
	}
	defer resp.Body.Close()
	body := io.LimitReader(resp.Body, maxAnswer)
	if resp.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(body) // the status says enough without it
		err := fmt.Errorf("%s answered %d (%s); %s", e.name, resp.StatusCode, text.Line(string(said), 150), e.advice(resp.StatusCode, string(said)))
		return got, resp.StatusCode < http.StatusInternalServerError, err
	}
	if err := json.NewDecoder(body).Decode(&got); err != nil {
		return got, false, fmt.Errorf("%s's answer cannot be read (%w); the operator should check search.base_url", e.name, err)
	}
	return got, false, nil
}

// list formats the results. Only a result's own address stands alone on a line, which is how vouched
// tells it from one that an excerpt mentions.
func (got answer) list(count int) (string, error) {
	var entries, failed []string
	for _, h := range append(got.Web.Results, got.Results...) {
		if a, err := parseAddress(h.URL); err == nil && len(entries) < count {
			// Brave's excerpts are HTML even without highlighting.
			excerpt := cmp.Or(h.Content, html.UnescapeString(h.Description))
			entries = append(entries, fmt.Sprintf("%d. %s\n%s\n> %s", len(entries)+1, text.Line(h.Title, 200), a, text.Line(excerpt, 600)))
		}
	}
	for _, engine := range got.Unresponsive {
		failed = append(failed, strings.Join(engine, ": "))
	}
	if len(failed) > 0 {
		note := "These engines did not answer: " + text.Line(strings.Join(failed, ", "), 400)
		if len(entries) == 0 {
			return "", errors.New(note)
		}
		entries = append(entries, note)
	}
	return cmp.Or(strings.Join(entries, "\n\n"), "No results."), nil
}
