package outlook

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feed"
)

const sealedAs = "outlook refresh token"

// attempt is a login that waits for its code to be entered.
type attempt struct {
	*oauth2.DeviceAuthResponse
	cancel context.CancelFunc
}

func (o *outlook) oauth(ctx context.Context) (context.Context, *oauth2.Config) {
	set := o.settings()
	at := base(set.GetLoginUrl(), "https://login.microsoftonline.com") + "/" + base(set.GetTenant(), "common") + "/oauth2/v2.0/"
	graph := o.graphURL() + "/"
	return context.WithValue(ctx, oauth2.HTTPClient, o.client), &oauth2.Config{
		ClientID: strings.TrimSpace(set.GetClientId()),
		Endpoint: oauth2.Endpoint{DeviceAuthURL: at + "devicecode", TokenURL: at + "token", AuthStyle: oauth2.AuthStyleInParams},
		Scopes:   []string{"offline_access", graph + "User.Read", graph + "Mail.ReadWrite", graph + "Mail.Send", graph + "Calendars.ReadWrite"},
	}
}

// explain turns a failed login into its cause and its fix.
func explain(err error) error {
	no, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return fault.Unavailable.New("Microsoft's login can't be reached: %w", err)
	}
	said, _, _ := strings.Cut(cmp.Or(no.ErrorDescription, no.ErrorCode, string(no.Body)), "Trace ID")
	has := func(code string) bool { return strings.Contains(said, "AADSTS"+code) }
	fix := "`/outlook login` begins again"
	switch {
	case no.Response.StatusCode >= http.StatusInternalServerError:
		return fault.Unavailable.New("Microsoft's login is down: %s", no.Response.Status)
	case has("7000218"), has("70002:"):
		fix = `switch on "Allow public client flows" in the app registration`
	case has("53003"), has("530036"), has("530035"):
		fix = "the organisation blocks device-code logins, and its administrator must exempt this app"
	case has("700016"), has("50059"), has("50194"):
		fix = "check outlook.client_id, and set outlook.tenant if the app is for one organisation"
	}
	return fault.Precondition.New("Microsoft says: %s; %s", strings.TrimSuffix(text.Line(said, 300), "."), fix)
}

func (o *outlook) setPending(next *attempt) {
	if old := o.pending.Swap(next); old != nil {
		old.cancel()
	}
}

// logIn begins a login, which gives the account to an agent once the code has been entered.
func (o *outlook) logIn(ctx context.Context, name string) error {
	ctx, config := o.oauth(ctx)
	if config.ClientID == "" {
		return fault.Precondition.New(`Outlook needs an app registration of your own. Make one in Microsoft Entra, switch on "Allow public client flows", ` +
			"and run `squad config set outlook.client_id ID`")
	}
	code, err := config.DeviceAuth(ctx) //nolint:forbidigo // oauth put our client in ctx
	if err != nil {
		return explain(err)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	a := &attempt{code, cancel}
	o.problem.Store(nil)
	o.setPending(a)
	o.waiting.Go(func() {
		defer cancel()
		err := o.finish(ctx, config, a, name)
		if ctx.Err() != nil {
			return
		}
		line := feed.Line{Agent: name, Label: channel, Text: "logged in as " + o.info().GetAccount()}
		if err != nil {
			line.Text, line.Failed = "the login failed: "+err.Error(), true
			o.problem.Store(&line.Text)
		}
		o.pending.CompareAndSwap(a, nil)
		o.Feed.Say(line)
	})
	return nil
}

func (o *outlook) finish(ctx context.Context, config *oauth2.Config, a *attempt, name string) error {
	token, err := config.DeviceAccessToken(ctx, a.DeviceAuthResponse) //nolint:forbidigo // oauth put our client in ctx
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("the code was not entered in time, or the organisation blocks device-code logins; `/outlook login` begins again")
	case err != nil:
		return explain(err)
	case token.RefreshToken == "":
		return errors.New("no refresh token came, so the login would not last; grant the app offline_access")
	}
	account, err := o.whoAmI(ctx, token.AccessToken)
	if err != nil {
		return err
	}
	o.tokens.Lock()
	defer o.tokens.Unlock()
	return o.DB.Update(func(tx *store.Tx) error {
		tx.OnCommit(func() { o.access, o.expires = token.AccessToken, token.Expiry })
		return errors.Join(ctx.Err(), o.Agents.Check(tx, name), o.change(tx, func(l *login) {
			*l = login{Account: account, Agent: name, Refresh: o.Secrets.Seal(sealedAs, []byte(token.RefreshToken))}
		}))
	})
}

func (o *outlook) whoAmI(ctx context.Context, token string) (string, error) {
	var me struct{ Mail, UserPrincipalName string }
	err := o.call(ctx, request{path: "/me?$select=mail,userPrincipalName", token: token}, &me)
	return text.Line(cmp.Or(me.Mail, me.UserPrincipalName), 254), err
}

// token returns an access token, other than one that Graph has just refused.
func (o *outlook) token(ctx context.Context, refused string) (string, error) {
	o.tokens.Lock()
	defer o.tokens.Unlock()
	l := o.login.Load()
	if l.Refresh == nil {
		return "", errLoggedOut
	}
	if o.access != "" && o.access != refused && time.Until(o.expires) > time.Minute {
		return o.access, nil
	}
	refresh, err := o.Secrets.Unseal(sealedAs, l.Refresh)
	if err != nil {
		return "", fault.Precondition.New("the Outlook login was kept under another key file; `/outlook login` begins again")
	}
	ctx, config := o.oauth(ctx)
	fresh, err := config.TokenSource(ctx, &oauth2.Token{RefreshToken: string(refresh)}).Token() //nolint:forbidigo // oauth put our client in ctx
	if err != nil {
		return "", explain(err)
	}
	o.access, o.expires = fresh.AccessToken, fresh.Expiry
	return o.access, o.DB.Update(func(tx *store.Tx) error {
		return o.change(tx, func(l *login) { l.Refresh = o.Secrets.Seal(sealedAs, []byte(fresh.RefreshToken)) })
	})
}
