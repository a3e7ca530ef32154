// Package outlook gives one agent a Microsoft account's mail and calendar, through Microsoft Graph.
package outlook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/squadplane/squad/plane/internal/automation/trigger"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/doctor"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	channel = "outlook"
	// maxConcurrent is Graph's limit for one app and mailbox.
	maxConcurrent = 4
)

type login struct {
	Account string `json:"account"`
	Agent   string `json:"agent"`
	// Refresh is the refresh token, sealed. Access tokens stay in memory.
	Refresh []byte `json:"refresh"`
}

var (
	logins = store.JSON[login]("outlook")
	key    = store.Name("login")
)

// Deps are the parts of the plane that Outlook uses.
type Deps struct {
	DB        *store.DB
	Settings  *settings.Store
	Secrets   *secret.Vault
	Agents    *agent.Registry
	Feed      *feed.Feed
	Outbox    *outbox.Outbox
	Triggers  *trigger.Triggers
	Mail      *mail.Tools
	Transport http.RoundTripper
}

// Outlook is the account.
type Outlook struct {
	Deps
	client *http.Client
	slots  chan struct{}

	login   atomic.Pointer[login]
	problem atomic.Pointer[string]
	pending atomic.Pointer[attempt]
	waiting sync.WaitGroup

	// tokens guards access, and is held while it is renewed: that replaces the refresh token too.
	tokens  sync.Mutex
	access  string
	expires time.Time
}

// New returns the calendar tools, and adds the account to the mail tools, the triggers and the outbox.
func New(deps Deps) (feature.Feature, error) {
	o := &Outlook{Deps: deps, slots: make(chan struct{}, maxConcurrent)}
	o.client = &http.Client{Transport: o.Transport, Timeout: 3 * time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	stored, err := store.Read(o.DB, func(tx *store.Tx) (*login, error) { return logins.Get(tx, key) })
	o.login.Store(stored)
	o.Settings.Check(check)
	o.Settings.OnChange(o.Triggers.Changed.Fire)
	o.Mail.Add(channel, o)
	o.Triggers.AddSource(mail.Source(channel, o.heldBy))
	o.Outbox.Handle(channel, outbox.Channel{Send: o.draftReply, Drafts: true})
	o.Agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error {
		return o.change(tx, func(l *login) *login {
			if l != nil && l.Agent == name {
				l.Agent = ""
			}
			return l
		})
	}})
	return feature.Feature{
		Sources:  []tool.Source{tool.When(func(name string) bool { return name != "" && o.Holder() == name }, o.listTool(), o.createTool())},
		Commands: []command.Command{o.Command()}, Facts: []feature.Fact{{Label: channel, Reveals: policy.Mail, Tell: o.Describe}},
		Service: o.Register, Checks: []doctor.Check{{Name: channel, Run: o.Examine}}, Loop: o.Run,
	}, err
}

func (o *Outlook) settings() *squadv1.OutlookSettings { return o.Settings.Current().GetOutlook() }

func base(given, usual string) string {
	return strings.TrimRight(cmp.Or(strings.TrimSpace(given), usual), "/")
}

func interval(set *squadv1.OutlookSettings) (time.Duration, error) {
	every, err := settings.Duration("outlook.check_every", set.GetCheckEvery(), time.Minute)
	if err == nil && every < time.Second {
		err = errors.New("outlook.check_every must be at least 1s")
	}
	return every, err
}

func check(next *squadv1.Settings) error {
	set := next.GetOutlook()
	for name, given := range map[string]string{"login_url": set.GetLoginUrl(), "graph_url": set.GetGraphUrl()} {
		u, err := url.Parse(strings.TrimSpace(given))
		if given != "" && (err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !dialer.PlainlyPrivate(u.Hostname()))) {
			return fmt.Errorf("outlook.%s must be an https:// address", name)
		}
	}
	if strings.ContainsAny(strings.TrimSpace(set.GetTenant()), "/?#% ") {
		return errors.New("outlook.tenant must be a directory's id or domain, or common, organizations or consumers")
	}
	_, err := interval(set)
	return err
}

// change rewrites the login, or with nil removes it.
func (o *Outlook) change(tx *store.Tx, edit func(*login) *login) error {
	l, err := logins.Get(tx, key)
	if err != nil {
		return err
	}
	before := *cmp.Or(l, &login{})
	l = edit(l)
	tx.OnCommit(func() { o.login.Store(l) })
	if l == nil || l.Agent != before.Agent || l.Account != before.Account {
		tx.OnCommit(o.Triggers.Changed.Fire)
		err = cursors.Delete(tx, key)
	}
	if l == nil {
		return errors.Join(err, logins.Delete(tx, key))
	}
	return errors.Join(err, logins.Put(tx, key, l))
}

// Holder implements mail.Account.
func (o *Outlook) Holder() string { return cmp.Or(o.login.Load(), &login{}).Agent }

func (o *Outlook) heldBy(name string) error {
	if o.Holder() != name {
		return fault.Precondition.New("%s does not have Outlook; see /outlook", name)
	}
	return nil
}

func errLoggedOut() error {
	return fault.Precondition.New("nobody is logged in to Outlook; `/outlook login` begins")
}

// Get says how Outlook stands.
func (o *Outlook) Get() *squadv1.Outlook {
	l := cmp.Or(o.login.Load(), &login{})
	about := &squadv1.Outlook{Account: l.Account, Agent: l.Agent, Problem: *cmp.Or(o.problem.Load(), new(""))}
	if a := o.pending.Load(); a != nil {
		about.LoginUrl, about.LoginCode = a.VerificationURI, a.UserCode
	}
	return about
}

// Describe names the account, for the agent that has it.
func (o *Outlook) Describe(name string) string {
	if about := o.Get(); about.GetAgent() == name {
		return about.GetAccount()
	}
	return ""
}

// Give moves the account to an agent.
func (o *Outlook) Give(name string) error {
	if o.login.Load() == nil {
		return errLoggedOut()
	}
	return o.DB.Update(func(tx *store.Tx) error {
		return errors.Join(o.Agents.Check(tx, name), o.change(tx, func(l *login) *login {
			if l != nil {
				l.Agent = name
			}
			return l
		}))
	})
}

// Logout forgets the login, and one that has begun.
func (o *Outlook) Logout() error {
	o.replace(nil)
	o.tokens.Lock()
	defer o.tokens.Unlock()
	o.access = ""
	o.problem.Store(nil)
	return o.DB.Update(func(tx *store.Tx) error { return o.change(tx, func(*login) *login { return nil }) })
}

// Examine asks Graph who is logged in, for the doctor.
func (o *Outlook) Examine(ctx context.Context) (string, error) {
	if o.login.Load() == nil {
		return "nobody is logged in", nil
	}
	account, err := o.whoAmI(ctx, "")
	return "logged in as " + account, err
}
