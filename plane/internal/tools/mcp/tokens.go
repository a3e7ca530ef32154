package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/squadplane/squad/plane/internal/core/secret"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const oauthTimeout = 30 * time.Second

// account is a login, as it is stored in its secret.
type account struct {
	// Server is the address that it was made for, and the only one that it is sent to.
	Server       string           `json:"server"`
	Resource     string           `json:"resource"`
	Scopes       []string         `json:"scopes"`
	ClientID     string           `json:"client_id"`
	ClientSecret string           `json:"client_secret"`
	TokenURL     string           `json:"token_url"`
	AuthStyle    oauth2.AuthStyle `json:"auth_style"`
	Token        oauth2.Token     `json:"token"`
}

// tokens keeps the logins. All agents that have a server share its login.
type tokens struct {
	vault *secret.Vault
	spawn func(func())

	// mu orders every change of a login, and is not locked during a request.
	mu       sync.Mutex
	renewals map[string]*renewal // by server
}

// renewal is one request for a new token, shared by all who wait for it.
type renewal struct {
	done chan struct{}
	err  error
}

func (t *tokens) has(server string) bool {
	return t.vault.Source(loginSecret(server)) == squadv1.SecretSource_SECRET_SOURCE_STORE
}

// get returns the login to a server at that address, or nil.
func (t *tokens) get(server string, def *squadv1.McpServerSettings) *account {
	var a account
	if stored, err := t.vault.Get(loginSecret(server)); err != nil || json.Unmarshal([]byte(stored), &a) != nil || a.Server != def.GetUrl() {
		return nil
	}
	return &a
}

func (t *tokens) save(server string, a *account) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.saveLocked(server, a)
}

func (t *tokens) saveLocked(server string, a *account) error {
	encoded, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return t.vault.Set(loginSecret(server), encoded)
}

func (t *tokens) forget(server string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.vault.Forget(loginSecret(server))
}

// access returns the token to send, or "" if there is no login. One that has expired or is the
// refused one is renewed first: once, however many ask.
func (t *tokens) access(ctx context.Context, conn *connection, refused string) (string, error) {
	t.mu.Lock()
	a := t.get(conn.server, conn.def)
	if a == nil {
		t.mu.Unlock()
		return "", nil
	}
	if a.Token.RefreshToken == "" || a.Token.Valid() && a.Token.AccessToken != refused {
		t.mu.Unlock()
		return a.Token.AccessToken, nil
	}
	r := t.renewals[conn.server]
	if r == nil {
		r = &renewal{done: make(chan struct{})}
		t.renewals[conn.server] = r
		t.spawn(func() { t.renew(conn, *a, r) })
	}
	t.mu.Unlock()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case <-r.done:
	}
	if a = t.get(conn.server, conn.def); a == nil || r.err != nil {
		return "", r.err
	}
	return a.Token.AccessToken, nil
}

// renew goes on even if its caller gives up: a server that rotates refresh tokens has already
// revoked the old one by the time it answers.
func (t *tokens) renew(conn *connection, a account, r *renewal) {
	// Of the library's ways to ask for a token, only this one can send the resource, as MCP requires.
	request := clientcredentials.Config{
		ClientID: a.ClientID, ClientSecret: a.ClientSecret, TokenURL: a.TokenURL, AuthStyle: a.AuthStyle,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {a.Token.RefreshToken}, "resource": {a.Resource}},
	}
	token, err := request.Token(context.WithValue(context.Background(), oauth2.HTTPClient, conn.oauthClient())) //nolint:forbidigo // the context has our client

	t.mu.Lock()
	defer t.mu.Unlock()
	defer close(r.done)
	delete(t.renewals, conn.server)
	if now := t.get(conn.server, conn.def); now == nil || now.Token.AccessToken != a.Token.AccessToken {
		return // a login or a logout came meanwhile, and stands
	}
	switch refusal, _ := errors.AsType[*oauth2.RetrieveError](err); {
	case err == nil:
		token.RefreshToken = cmp.Or(token.RefreshToken, a.Token.RefreshToken)
		a.Token = *token
		r.err = t.saveLocked(conn.server, &a)
	case refusal != nil && (refusal.ErrorCode == "invalid_grant" || refusal.ErrorCode == "invalid_client"):
		r.err = t.vault.Delete(loginSecret(conn.server))
	default:
		r.err = fmt.Errorf("its login could not be renewed: %w", withoutBody(err))
	}
}

// oauthClient makes the requests of a login.
func (conn *connection) oauthClient() *http.Client {
	return &http.Client{Transport: conn.route(true), Timeout: oauthTimeout}
}

// withoutBody drops all but the code from a token endpoint's error, which can echo what was sent.
func withoutBody(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return fmt.Errorf("the authorization server answered HTTP %d %.40s", refusal.Response.StatusCode, refusal.ErrorCode)
	}
	return err
}
