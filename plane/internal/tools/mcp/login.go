package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feed"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const loginPatience = 10 * time.Minute

// login is an OAuth login under way.
type login struct {
	def  *squadv1.McpServerSettings
	stop context.CancelFunc
	// page and query are set under the shelf's lock, before waiting is closed.
	page    *squadv1.McpLogin
	query   url.Values
	waiting chan struct{}
	answer  chan url.Values
	// err is set before done is closed.
	done chan struct{}
	err  error
}

// startLogin contacts a server as that agent, and returns the page on which to log in to it.
func (s *shelf) startLogin(ctx context.Context, agent, server string) (*squadv1.McpLogin, error) {
	conn, err := s.connectionAs(agent, server)
	if err != nil {
		return nil, err
	}
	if conn.def.GetUrl() == "" {
		return nil, fault.Precondition.New("%s has no login: %s", conn.server, keyedGrant)
	}
	s.mu.Lock()
	pending := s.logins[conn.server]
	begin := pending == nil
	var life context.Context
	if begin {
		pending = &login{def: conn.def, waiting: make(chan struct{}), answer: make(chan url.Values, 1), done: make(chan struct{})}
		life, pending.stop = context.WithTimeout(s.tasks.Ctx, loginPatience)
		s.logins[conn.server] = pending
	}
	s.mu.Unlock()
	if begin {
		s.spawn(func() {
			defer pending.stop()
			if err := s.authorise(life, conn, pending); err != nil {
				pending.err = fault.Precondition.New("the login to %s failed: %s", conn.server, text.Line(withoutBody(err).Error(), 600))
			}
			s.mu.Lock()
			delete(s.logins, conn.server)
			s.mu.Unlock()
			close(pending.done)
			s.loginsChanged.Fire()
		})
	}
	select {
	case <-pending.waiting:
		return pending.page, nil
	case <-pending.done:
		return pending.page, pending.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// authorise takes a login from discovery to stored tokens.
func (s *shelf) authorise(ctx context.Context, conn *connection, pending *login) error {
	// The server's refusal says where to log in, and for which scopes.
	if conn.view().challenge == nil {
		conn.check(ctx)
	}
	seen := conn.view()
	if seen.state == squadv1.McpState_MCP_STATE_NEEDS_GRANT {
		return errors.New(seen.problem)
	}
	// The range lies below those from which systems pick the ports of outgoing connections.
	redirect := fmt.Sprintf("http://127.0.0.1:%d/callback", cmp.Or(conn.def.GetCallbackPort(), 20000+rand.Int64N(12000)))
	var made *account
	config := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL: redirect, Client: conn.oauthClient(), RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		ScopeFilter: func(scopes []string) []string {
			if old := s.tokens.get(conn.server, conn.def); old != nil {
				return slices.Compact(slices.Sorted(slices.Values(slices.Concat(scopes, old.Scopes))))
			}
			return scopes
		},
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			return s.awaitBrowser(ctx, pending, &squadv1.McpLogin{Server: conn.server, Url: args.URL, RedirectUri: redirect})
		},
		NewTokenSource: func(_ context.Context, c *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			made = &account{
				Server: conn.def.GetUrl(), Resource: pending.query.Get("resource"), Scopes: c.Scopes, Token: *token,
				ClientID: c.ClientID, ClientSecret: c.ClientSecret, TokenURL: c.Endpoint.TokenURL, AuthStyle: c.Endpoint.AuthStyle,
			}
			return oauth2.StaticTokenSource(token), nil
		},
	}
	if err := s.identify(config, conn.def); err != nil {
		return err
	}
	handler, err := auth.NewAuthorizationCodeHandler(config)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, conn.def.GetUrl(), nil)
	if err != nil {
		return err
	}
	req.URL.RawQuery = "" // it is no part of the server's name as a resource
	err = handler.Authorize(ctx, req, &http.Response{StatusCode: http.StatusUnauthorized, Header: http.Header{"Www-Authenticate": seen.challenge}, Body: http.NoBody})
	switch {
	case err == nil:
		if err := s.tokens.save(conn.server, made); err != nil {
			return err
		}
		s.disconnect(func(other *connection) bool { return other.server == conn.server })
		s.Feed.Say(feed.Line{Label: "mcp", Text: conn.server + ": logged in"})
		return nil
	case pending.page != nil:
		return err
	case seen.state == squadv1.McpState_MCP_STATE_FAILED:
		return errors.New(seen.problem)
	case seen.state == squadv1.McpState_MCP_STATE_READY && !s.tokens.has(conn.server):
		return errors.New("it works without one, and offers none")
	}
	return fmt.Errorf("%w; if it takes a token or a client that you registered, set mcp.%[2]s.key or mcp.%[2]s.client_id", err, conn.server)
}

// identify says which OAuth client the plane is.
func (s *shelf) identify(config *auth.AuthorizationCodeHandlerConfig, def *squadv1.McpServerSettings) error {
	if def.GetClientId() == "" {
		config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "squad", RedirectURIs: []string{config.RedirectURL}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}}
		return nil
	}
	config.PreregisteredClient = &oauthex.ClientCredentials{ClientID: def.GetClientId()}
	if def.GetClientKey() == "" {
		return nil
	}
	value, err := s.Secrets.Get(def.GetClientKey())
	config.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: value}
	return err
}

// awaitBrowser publishes a login's page to clients, and returns what the browser brings back.
func (s *shelf) awaitBrowser(ctx context.Context, pending *login, page *squadv1.McpLogin) (*auth.AuthorizationResult, error) {
	u, err := url.Parse(page.GetUrl())
	if err != nil || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("its login page is not a web address")
	}
	s.mu.Lock()
	pending.page, pending.query = page, u.Query()
	s.mu.Unlock()
	close(pending.waiting)
	s.loginsChanged.Fire()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case q := <-pending.answer:
		if q.Get("code") == "" {
			return nil, fmt.Errorf("it was not allowed: %s %s", q.Get("error"), q.Get("error_description"))
		}
		return &auth.AuthorizationResult{Code: q.Get("code"), State: q.Get("state"), Iss: q.Get("iss")}, nil
	}
}

// finishLogin ends the login that a callback answers, and checks its server.
func (s *shelf) finishLogin(ctx context.Context, callback string) (*squadv1.McpServer, error) {
	_, query, _ := strings.Cut(strings.Trim(strings.Join(strings.Fields(callback), ""), `<>"'`), "?")
	query, _, _ = strings.Cut(query, "#")
	q, _ := url.ParseQuery(query) // what it could read is judged below
	if q.Get("state") == "" || q.Get("code")+q.Get("error") == "" {
		return nil, fault.Invalid.New("that is not where the login sent the browser; copy the whole address, which is like http://127.0.0.1:PORT/callback?code=…&state=…")
	}
	var pending *login
	s.mu.Lock()
	for _, candidate := range s.logins {
		if candidate.query.Get("state") == q.Get("state") {
			pending = candidate
		}
	}
	s.mu.Unlock()
	if pending == nil {
		return nil, fault.NotFound.New("no login is waiting for that address: it has been used, or has lapsed. Start another with /mcp login NAME")
	}
	select {
	case pending.answer <- q:
	default: // the browser and a paste both brought it
	}
	<-pending.done
	if pending.err != nil {
		return nil, pending.err
	}
	return s.inspect(ctx, "", pending.page.GetServer())
}

// pendingLogins returns the logins that wait for a browser.
func (s *shelf) pendingLogins() (pages []*squadv1.McpLogin) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, server := range slices.Sorted(maps.Keys(s.logins)) {
		if page := s.logins[server].page; page != nil {
			pages = append(pages, page)
		}
	}
	return pages
}
