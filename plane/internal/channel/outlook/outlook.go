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

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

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

// login is the account that is logged in. The zero value is none.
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

// outlook is the one Microsoft account.
type outlook struct {
	squadv1.UnimplementedOutlookServiceServer
	agent.Scoped
	Deps
	client *http.Client
	slots  *semaphore.Weighted

	login   atomic.Pointer[login]
	problem atomic.Pointer[string]
	pending atomic.Pointer[attempt]
	waiting sync.WaitGroup

	// tokens guards access and expires. It stays locked during a renewal, which replaces the refresh
	// token too.
	tokens  sync.Mutex
	access  string
	expires time.Time
}

// New returns the calendar tools, and adds the account to the mail tools, the triggers and the outbox.
func New(deps Deps) (feature.Feature, error) {
	o := &outlook{Deps: deps, slots: semaphore.NewWeighted(maxConcurrent)}
	o.client = &http.Client{Transport: o.Transport, Timeout: 3 * time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	stored, err := o.DB.Read(func(tx *store.Tx) (*login, error) { return logins.Get(tx, key) })
	o.login.Store(cmp.Or(stored, &login{}))
	o.Settings.Check(check)
	o.Settings.OnChange(o.Triggers.Changed.Fire)
	o.Mail.Add(channel, o)
	o.Triggers.AddSource(mail.Source(channel, o.checkAgent))
	o.Outbox.Handle(channel, outbox.Channel{Send: o.draftReply, Drafts: true})
	o.Agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error {
		return o.change(tx, func(l *login) {
			if l.Agent == name {
				l.Agent = ""
			}
		})
	}})
	return feature.Feature{
		Sources:  []tool.Source{tool.When(func(name string) bool { return name != "" && o.Agent() == name }, o.listTool(), o.createTool())},
		Commands: []command.Command{o.command()}, Facts: []feature.Fact{{Label: channel, Reveals: policy.Mail, Tell: o.fact}},
		Service: func(g *grpc.Server) { squadv1.RegisterOutlookServiceServer(g, o) },
		Checks:  []doctor.Check{{Name: channel, Run: o.healthCheck}}, Loop: o.loop,
	}, err
}

func (o *outlook) settings() *squadv1.OutlookSettings { return o.Settings.Current().GetOutlook() }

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

// change edits the login, and deletes it if that leaves it with no refresh token.
func (o *outlook) change(tx *store.Tx, edit func(*login)) error {
	l, err := logins.Get(tx, key)
	if err != nil {
		return err
	}
	l = cmp.Or(l, &login{})
	before := *l
	if edit(l); l.Refresh == nil {
		l, err = &login{}, logins.Delete(tx, key)
	} else {
		err = logins.Put(tx, key, l)
	}
	tx.OnCommit(func() { o.login.Store(l) })
	if l.Refresh == nil || l.Agent != before.Agent || l.Account != before.Account {
		tx.OnCommit(o.Triggers.Changed.Fire)
		err = errors.Join(err, cursors.Delete(tx, key))
	}
	return err
}

// Agent implements mail.Account.
func (o *outlook) Agent() string { return o.login.Load().Agent }

func (o *outlook) checkAgent(name string) error {
	if o.Agent() != name {
		return fault.Precondition.New("%s does not have Outlook; see /outlook", name)
	}
	return nil
}

var errLoggedOut = fault.Precondition.New("nobody is logged in to Outlook; `/outlook login` begins")

// info says who is logged in, and what is wrong or under way.
func (o *outlook) info() *squadv1.Outlook {
	l := o.login.Load()
	about := &squadv1.Outlook{Account: l.Account, Agent: l.Agent, Problem: *cmp.Or(o.problem.Load(), new(""))}
	if a := o.pending.Load(); a != nil {
		about.LoginUrl, about.LoginCode = a.VerificationURI, a.UserCode
	}
	return about
}

// fact names the account, for the agent that has it.
func (o *outlook) fact(name string) string {
	if l := o.login.Load(); l.Agent == name {
		return l.Account
	}
	return ""
}

// give moves the account to an agent.
func (o *outlook) give(name string) error {
	if o.login.Load().Refresh == nil {
		return errLoggedOut
	}
	return o.DB.Update(func(tx *store.Tx) error {
		return errors.Join(o.Agents.Check(tx, name), o.change(tx, func(l *login) { l.Agent = name }))
	})
}

// logOut forgets the login, and one that has begun.
func (o *outlook) logOut() error {
	o.setPending(nil)
	o.tokens.Lock()
	defer o.tokens.Unlock()
	o.access = ""
	o.problem.Store(nil)
	return o.DB.Update(func(tx *store.Tx) error { return o.change(tx, func(l *login) { *l = login{} }) })
}

// healthCheck asks Graph who is logged in, for the doctor.
func (o *outlook) healthCheck(ctx context.Context) (string, error) {
	if o.login.Load().Refresh == nil {
		return "nobody is logged in", nil
	}
	account, err := o.whoAmI(ctx, "")
	return "logged in as " + account, err
}
