package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	brave, tavily, searxng = "brave", "tavily", "searxng"
	maxUSDPerSearch        = 100
)

// engine is a search service, as the settings have it.
type engine struct {
	name string
	// key is the name of a secret, or empty, and header how it is attached.
	key, header string
	endpoint    *url.URL
	micros      int64
}

// engineOf returns nil if no provider is set. The other keys are checked all the same, since they
// may be set first.
func engineOf(s *squadv1.SearchSettings) (_ *engine, err error) {
	if s == nil {
		return nil, nil
	}
	e := &engine{name: strings.ToLower(strings.TrimSpace(s.GetProvider())), header: grant.Bearer}
	base, path := "", "/search"
	switch e.name {
	case brave:
		base, path = "https://api.search.brave.com", "/res/v1/web/search"
		e.key, e.header, e.micros = "BRAVE_API_KEY", "X-Subscription-Token: {key}", 5000
	case tavily:
		base, e.key, e.micros = "https://api.tavily.com", "TAVILY_API_KEY", 8000
	case searxng, "":
	default:
		return nil, fmt.Errorf("search.provider: there is no %.40q; %s", e.name, show.Hint(e.name, []string{brave, searxng, tavily}))
	}
	if s.GetKey() != "" {
		if e.key, err = secret.Name(s.GetKey()); err != nil {
			return nil, fmt.Errorf("search.key: %w", err)
		}
	}
	if usd := s.GetUsdPerSearch(); math.IsNaN(usd) || usd < 0 || usd > maxUSDPerSearch {
		return nil, fmt.Errorf("search.usd_per_search must be an amount in dollars from 0 to %d, not %v", maxUSDPerSearch, usd)
	} else if s.UsdPerSearch != nil {
		e.micros = int64(math.Round(usd * 1e6))
	}
	if base = cmp.Or(strings.TrimSpace(s.GetBaseUrl()), base); base == "" && e.name == "" {
		return nil, nil
	}
	e.endpoint, err = url.Parse(strings.TrimSuffix(strings.TrimRight(base, "/"), path) + path)
	if u := e.endpoint; err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return nil, errors.New("search.base_url: give the service's address, like http://localhost:8888, with no password or query")
	}
	if e.name == "" {
		return nil, nil
	}
	return e, nil
}

func (e *engine) request(ctx context.Context, query string, count int) (*http.Request, error) {
	u, method, body := *e.endpoint, http.MethodGet, []byte(nil)
	header := http.Header{"Accept": {"application/json"}, "User-Agent": {userAgent}}
	switch e.name {
	case brave:
		u.RawQuery = url.Values{"q": {query}, "count": {strconv.Itoa(count)}, "text_decorations": {"false"}}.Encode()
	case searxng:
		u.RawQuery = url.Values{"q": {query}, "format": {"json"}}.Encode()
	case tavily:
		method = http.MethodPost
		header.Set("Content-Type", "application/json")
		body, _ = json.Marshal(struct { // a string and a number always encode
			Query      string `json:"query"`
			MaxResults int    `json:"max_results"`
		}{query, count})
	}
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = header
	return req, nil
}

// answer fits all three services.
type answer struct {
	Web struct {
		Results []hit `json:"results"`
	} `json:"web"`
	Results []hit `json:"results"`
	// Unresponsive has SearXNG's engines that failed, each with its reason.
	Unresponsive [][]string `json:"unresponsive_engines"`
}

type hit struct {
	Title       string `json:"title"`
	URL         string `json:"url"`
	Description string `json:"description"`
	Content     string `json:"content"`
}

// advice says what lifts a refusal.
func (e *engine) advice(status int, body string) string {
	switch {
	case e.name == searxng && status == http.StatusForbidden:
		return "the operator must add json to search.formats in SearXNG's settings.yml"
	case e.key != "" && (status == http.StatusUnauthorized || status == http.StatusForbidden || strings.Contains(body, "SUBSCRIPTION_TOKEN_INVALID")):
		return "the operator can replace the key with `squad key set " + e.key + "`"
	case status == http.StatusTooManyRequests:
		return "wait before searching again"
	case status == http.StatusPaymentRequired, e.name == tavily && (status == 432 || status == 433):
		return "the account's plan is used up"
	case status/100 == 3, status == http.StatusNotFound:
		return "the operator should check search.base_url"
	}
	return "the search failed"
}
