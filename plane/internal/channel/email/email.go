// Package email gives the plane one mailbox, over IMAP and SMTP, at which each agent is address+NAME.
package email

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/automation/trigger"
	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	"github.com/squadplane/squad/plane/internal/channel/pairing"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/doctor"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	channel      = "email"
	passwordName = "EMAIL_PASSWORD"
	verifyWithin = time.Minute
)

// state is all that is known of the mailbox, beyond its settings.
type state struct {
	cursor
	Phrase  pairing.Phrase    `json:"phrase,omitzero"`
	Dropped map[string]uint64 `json:"dropped,omitempty"`
	// Day is the UTC date that email_answered counts.
	Day string `json:"day,omitempty"`
}

var (
	states   = store.JSON[state]("email")
	stateKey = store.Name("state")
)

func load(tx *store.Tx) (*state, error) {
	s, err := states.Get(tx, stateKey)
	if s = cmp.Or(s, &state{}); s.Dropped == nil {
		s.Dropped = map[string]uint64{}
	}
	return s, err
}

// change reads the state, edits it and saves it.
func change(tx *store.Tx, edit func(*state)) error {
	s, err := load(tx)
	if err != nil {
		return err
	}
	edit(s)
	return states.Put(tx, stateKey, s)
}

// Deps are the parts of the plane that email uses.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Feed     *feed.Feed
	Desk     *approval.Desk
	Turns    inbox.Deliverer
	Outbox   *outbox.Outbox
	Triggers *trigger.Triggers
	Mail     *mail.Tools
	Network  *dialer.Network
	Finder   Finder
}

// mailbox is the email channel.
type mailbox struct {
	squadv1.UnimplementedEmailServiceServer
	Deps
	// changed fires when the settings or the secrets do.
	changed broadcast.Signal
	problem atomic.Pointer[string]
	// connecting keeps connect and disconnect from running at the same time.
	connecting sync.Mutex
}

// New returns the channel, and adds it to the outbox, the triggers, the desk and the mail tools.
func New(deps Deps) feature.Feature {
	b := &mailbox{Deps: deps}
	b.Settings.Check(b.check)
	b.Settings.OnChange(b.changed.Fire)
	b.Secrets.OnChange(b.changed.Fire)
	b.Secrets.InUse(func() []string {
		if b.connected() != nil {
			return nil
		}
		return []string{passwordName}
	})
	b.Outbox.Handle(channel, outbox.Channel{Send: b.send, Drafts: true, Audience: b.audience, Check: func(string, *squadv1.Destination) error { return b.connected() }})
	b.Triggers.AddSource(mail.Source(channel, func(string) error { return b.connected() }))
	b.Desk.OnRaise(b.tellOfCard)
	// Take the tools from a purged agent, so that a new agent of that name does not inherit them.
	b.Agents.Hook(agent.Hooks{Remove: func(_ context.Context, name string, purge bool) error {
		if !purge || b.settings().GetAgent() != name {
			return nil
		}
		return b.give("")
	}})
	b.Mail.Add(channel, b)
	return feature.Feature{
		Commands: []command.Command{b.command()}, Facts: []feature.Fact{{Label: channel, Reveals: policy.Mail, Tell: b.addressOf}},
		Service: func(g *grpc.Server) { squadv1.RegisterEmailServiceServer(g, b) },
		Checks:  []doctor.Check{{Name: channel, Run: b.healthCheck}}, Loop: b.loop,
	}
}

func (b *mailbox) settings() *squadv1.EmailSettings { return b.Settings.Current().GetEmail() }

func (b *mailbox) connected() error {
	if b.settings().GetAddress() == "" {
		return fault.Precondition.New("no mailbox is connected; `/email ADDRESS` connects one")
	}
	return nil
}

// addressOf returns the address at which an agent is reached, or "".
func (b *mailbox) addressOf(name string) string {
	return strings.Replace(ownAddress(b.settings()), "@", "+"+name+"@", 1)
}

// info describes the mailbox, or returns nil if there is none.
func (b *mailbox) info() (*squadv1.Mailbox, error) {
	if b.connected() != nil {
		return nil, nil
	}
	s, err := b.DB.Read(load)
	return &squadv1.Mailbox{Settings: b.settings(), Problem: *cmp.Or(b.problem.Load(), new("")), Dropped: s.Dropped}, err
}

// healthCheck logs in to both servers, for the doctor.
func (b *mailbox) healthCheck(ctx context.Context) (string, error) {
	if b.connected() != nil {
		return "no mailbox is connected", nil
	}
	l, err := b.login()
	if err == nil {
		_, err = b.verify(ctx, l)
	}
	return "both servers of " + l.address + " take the password", err
}

// plan returns the settings that a request asks for, with the servers found.
func (b *mailbox) plan(ctx context.Context, req *squadv1.ConnectMailboxRequest) (*squadv1.EmailSettings, error) {
	address, err := mail.Address(req.GetAddress())
	if err != nil {
		return nil, err
	}
	next := cmp.Or(proto.CloneOf(b.settings()), &squadv1.EmailSettings{})
	// Refuse another address, or the stored password would be sent to another provider.
	if now := ownAddress(next); now != "" && !strings.EqualFold(now, address) {
		return nil, fault.Exists.New("the plane's mailbox is %s; `/email off` comes before another, and `/email password` changes its password", now)
	}
	found := servers{IMAP: cmp.Or(req.GetImap(), next.GetImap()), SMTP: cmp.Or(req.GetSmtp(), next.GetSmtp())}
	if found.IMAP == "" || found.SMTP == "" {
		usual, err := b.Finder.find(ctx, address)
		if err != nil {
			return nil, err
		}
		found = servers{IMAP: cmp.Or(found.IMAP, usual.IMAP), SMTP: cmp.Or(found.SMTP, usual.SMTP), User: usual.User}
	}
	next.Address, next.Imap, next.Smtp = &address, &found.IMAP, &found.SMTP
	if user := cmp.Or(req.GetUser(), next.GetUser(), found.User); user != "" {
		next.User = &user
	}
	return next, nil
}

// connect keeps a mailbox only if both its servers take the password.
func (b *mailbox) connect(ctx context.Context, req *squadv1.ConnectMailboxRequest) error {
	b.connecting.Lock()
	defer b.connecting.Unlock()
	next, err := b.plan(ctx, req)
	if err != nil {
		return err
	}
	l, err := loginOf(next)
	if err != nil {
		return err
	}
	given := strings.TrimSpace(req.GetPassword())
	if l.password = given; given == "" {
		if l.password, err = b.Secrets.Get(passwordName); err != nil {
			return fault.Precondition.New("%w", &noPassword{l})
		}
	}
	at, err := b.verify(ctx, l)
	if err == nil && given != "" {
		err = b.Secrets.Set(passwordName, []byte(given))
	}
	if err != nil {
		return err
	}
	b.problem.Store(nil)
	return b.Settings.UpdateWith(func(s *squadv1.Settings) error {
		s.Email = cmp.Or(s.Email, next)
		s.Email.Address, s.Email.Imap, s.Email.Smtp, s.Email.User = next.Address, next.Imap, next.Smtp, next.User
		return nil
	}, func(tx *store.Tx) error { return change(tx, func(s *state) { s.alignWith(at) }) })
}

// noPassword is the error for a login whose password is not stored yet.
type noPassword struct{ login }

func (n *noPassword) Error() string {
	return "It needs the password of " + n.address + ", for " + n.imap.address + " and " + n.smtp.address +
		". Gmail, Fastmail, iCloud and Yahoo take only an app password."
}

// verify logs in to both servers, and returns where the inbox ends.
func (b *mailbox) verify(ctx context.Context, l login) (cursor, error) {
	ctx, cancel := context.WithTimeout(ctx, verifyWithin)
	defer cancel()
	c, err := b.dialIMAP(ctx, l, nil)
	if err != nil {
		return cursor{}, err
	}
	defer c.close()
	at, err := c.openInbox()
	if err != nil {
		return at, err
	}
	return at, b.withSMTP(ctx, l, nil)
}

// newPhrase makes a pairing phrase. Whoever first mails it becomes the operator.
func (b *mailbox) newPhrase() (string, error) {
	if err := b.connected(); err != nil {
		return "", err
	}
	kept, phrase := pairing.New()
	return phrase, b.DB.Update(func(tx *store.Tx) error { return change(tx, func(s *state) { s.Phrase = kept }) })
}

// disconnect forgets the mailbox, its password and its senders.
func (b *mailbox) disconnect() error {
	b.connecting.Lock()
	defer b.connecting.Unlock()
	err := b.Settings.UpdateWith(func(s *squadv1.Settings) error { s.Email = nil; return nil }, func(tx *store.Tx) error {
		return errors.Join(states.Delete(tx, stateKey), threads.DeleteAll(tx, nil), answered.DeleteAll(tx, nil))
	})
	return errors.Join(err, b.Secrets.Forget(passwordName))
}
