// Package telegram gives each agent a bot of its own. One paired account is the operator there.
package telegram

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/channel/pairing"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/doctor"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const channel = "telegram"

type bot struct {
	user
	// Operator is the paired account, and Groups the chats in which it has spoken to the bot.
	Operator user           `json:"operator"`
	Groups   []int64        `json:"groups,omitempty"`
	Phrase   pairing.Phrase `json:"phrase,omitzero"`
}

var (
	bots       = store.JSON[bot]("telegram_bots")
	validToken = regexp.MustCompile(`^\d+:[\w-]+$`)
)

// Turns is the loop, as Telegram needs it.
type Turns interface {
	inbox.Deliverer
	Stop(ctx context.Context, agent string) (bool, error)
}

// Deps are the parts of the plane that Telegram uses.
type Deps struct {
	DB        *store.DB
	Settings  *settings.Store
	Secrets   *secret.Vault
	Agents    *agent.Registry
	Feed      *feed.Feed
	Desk      *approval.Desk
	Turns     Turns
	Outbox    *outbox.Outbox
	Transport http.RoundTripper
}

// telegram runs every agent's bot.
type telegram struct {
	squadv1.UnimplementedTelegramServiceServer
	agent.Scoped
	Deps

	mu      sync.Mutex
	ctx     context.Context // nil unless running
	pollers map[string]*poller
}

// New returns the channel, and adds it to the outbox and the desk.
func New(deps Deps) feature.Feature {
	t := &telegram{Deps: deps, pollers: map[string]*poller{}}
	t.Settings.Check(checkURL)
	t.Outbox.Handle(channel, outbox.Channel{Send: t.send, Audience: audience, Check: func(name string, _ *squadv1.Destination) error {
		_, err := t.paired(name)
		return err
	}})
	t.Desk.OnRaise(t.offer)
	t.Agents.Hook(agent.Hooks{Remove: func(_ context.Context, name string, purge bool) error {
		if !purge {
			return nil
		}
		return t.disconnect(name)
	}})
	return feature.Feature{
		Commands: []command.Command{t.command()}, Checks: []doctor.Check{{Name: channel, Run: t.healthCheck}}, Loop: t.loop,
		Service: func(g *grpc.Server) { squadv1.RegisterTelegramServiceServer(g, t) },
	}
}

func checkURL(next *squadv1.Settings) error {
	if address := next.GetTelegram().GetBaseUrl(); address != "" {
		if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("telegram.base_url must be an address like %s", usualURL)
		}
	}
	return nil
}

func secretName(name string) string {
	return "TELEGRAM_TOKEN_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

func (t *telegram) clientWith(token string) client {
	return client{t.Transport, strings.TrimRight(cmp.Or(t.Settings.Current().GetTelegram().GetBaseUrl(), usualURL), "/"), token}
}

// client refuses another bot's token, whose messages would be fetched with the wrong offset.
func (t *telegram) client(name string, id int64) (client, error) {
	token, err := t.Secrets.Get(secretName(name))
	if err == nil && (!validToken.MatchString(token) || !strings.HasPrefix(token, fmt.Sprint(id, ":"))) {
		err = fault.Precondition.New("%s is not the token of %s's bot; `/telegram token` connects it", secretName(name), name)
	}
	return t.clientWith(token), err
}

func (t *telegram) find(name string) (*bot, error) {
	return t.DB.Read(func(tx *store.Tx) (*bot, error) { return bots.Get(tx, store.Name(name)) })
}

func (t *telegram) paired(name string) (*bot, error) {
	rec, err := t.find(name)
	if err == nil && (rec == nil || rec.Operator.ID == 0) {
		err = fault.Precondition.New("no Telegram account is paired with %s; see /telegram", name)
	}
	return rec, err
}

// info describes an agent's bot, or returns nil if it has none.
func (t *telegram) info(name string) (*squadv1.Bot, error) {
	rec, err := t.find(name)
	if rec == nil {
		return nil, err
	}
	about := &squadv1.Bot{Username: rec.Username, Operator: rec.Operator.name()}
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.pollers[name]; p != nil {
		about.Problem, _ = p.problem.Load().(string)
	}
	return about, nil
}

// connect gives an agent the bot that has this token. A new token for the same bot keeps the pairing.
func (t *telegram) connect(ctx context.Context, name, token string) error {
	if token = strings.TrimSpace(token); !validToken.MatchString(token) {
		return fault.Invalid.New("that is not a bot's token; @BotFather gives one of digits, a colon and letters")
	}
	me, err := call[user](ctx, t.clientWith(token), "getMe", params{})
	if no, ok := errors.AsType[*refusal](err); ok && no.code < http.StatusTooManyRequests {
		return fault.Invalid.New("%w; check the token with @BotFather", err)
	} else if err != nil {
		return fault.Unavailable.New("%w", err)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	rec, taken := &bot{}, error(nil)
	t.stopLocked(name)
	defer t.startLocked(name)
	err = t.DB.View(func(tx *store.Tx) error {
		return bots.Scan(tx, store.Range{}, func(key store.Key, other *bot) bool {
			if other.ID == me.ID && key.FirstName() == name {
				rec = other
			} else if other.ID == me.ID {
				taken = fault.Exists.New("%s already answers on @%s; make another bot with @BotFather", key.FirstName(), me.Username)
			}
			return true
		})
	})
	if err = cmp.Or(err, taken); err != nil {
		return err
	}
	// Telegram refuses to be polled for a bot that has a webhook.
	if err := tell(ctx, t.clientWith(token), "deleteWebhook", params{}); err != nil {
		return fault.Unavailable.New("%w", err)
	}
	if err := t.Secrets.Set(secretName(name), []byte(token)); err != nil {
		return err
	}
	rec.user = me
	return t.DB.Update(func(tx *store.Tx) error {
		return errors.Join(t.Agents.Check(tx, name), bots.Put(tx, store.Name(name), rec))
	})
}

// newPhrase makes a pairing phrase. Whoever first sends it becomes the operator.
func (t *telegram) newPhrase(name string) (address, phrase string, _ error) {
	kept, phrase := pairing.New()
	err := t.DB.Update(func(tx *store.Tx) error {
		rec, err := bots.Get(tx, store.Name(name))
		if rec == nil {
			return cmp.Or(err, fault.Precondition.New("%s has no bot; `/telegram token` connects one", name))
		}
		rec.Phrase = kept
		address = "https://t.me/" + rec.Username + "?start=" + phrase
		return bots.Put(tx, store.Name(name), rec)
	})
	return address, phrase, err
}

// disconnect forgets an agent's bot, token and pairing.
func (t *telegram) disconnect(name string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopLocked(name)
	if err := t.DB.Update(func(tx *store.Tx) error { return bots.Delete(tx, store.Name(name)) }); err != nil {
		return err
	}
	return t.Secrets.Forget(secretName(name))
}
