// Package webhook takes signed HTTP deliveries and hands them to agents as data. Hooks are
// settings; nothing listens until webhooks.listen is set.
package webhook

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/automation/trigger"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/seen"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/doctor"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	source         = "webhook"
	usualBytes     = 1 << 20
	mostBytes      = 25 << 20 // the most that GitHub sends
	usualPerMinute = 600
	mostPerMinute  = 1_000_000
)

var deliveries = seen.New("webhook_deliveries", 100_000)

// Deps are the parts of the plane that webhooks use.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Secrets  *secret.Vault
	Agents   *agent.Registry
	Feed     *feed.Feed
	Turns    inbox.Deliverer
	Triggers *trigger.Triggers
}

// webhooks receives the deliveries.
type webhooks struct {
	squadv1.UnimplementedWebhookServiceServer
	agent.Scoped
	Deps
	// complaints keeps a flood of refusals from filling the feed, or the disk.
	complaints *rate.Limiter

	binding sync.Mutex
	running bool
	server  *server

	mu       sync.Mutex
	limiters map[string]*rate.Limiter
}

// New returns the webhooks, and makes them a source of triggers.
func New(deps Deps) feature.Feature {
	h := &webhooks{Deps: deps, complaints: rate.NewLimiter(rate.Every(time.Minute), 10), limiters: map[string]*rate.Limiter{}}
	h.Settings.Check(h.check)
	h.Settings.OnChange(h.follow)
	h.Secrets.InUse(func() (names []string) {
		for _, hook := range h.settings().GetHooks() {
			names = append(names, keyName(hook))
		}
		return names
	})
	h.Agents.Hook(agent.Hooks{Remove: h.forget})
	h.Triggers.AddSource(trigger.Source{Name: source, Fields: []string{"hook", "event", "action", "from", "subject", "body"}, Check: h.reaches})
	return feature.Feature{
		Commands: []command.Command{h.command()}, Service: func(g *grpc.Server) { squadv1.RegisterWebhookServiceServer(g, h) },
		Checks: []doctor.Check{{Name: "webhooks", Run: h.healthCheck}}, Problem: h.rebind, Loop: h.loop,
	}
}

func (h *webhooks) settings() *squadv1.WebhookSettings { return h.Settings.Current().GetWebhooks() }

func tidy(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

func keyName(hook *squadv1.HookSettings) string {
	name, _ := secret.Name(hook.GetKey()) // checked when it was set
	return name
}

// namesOf lists an agent's hooks.
func (h *webhooks) namesOf(agent string) []string {
	hooks := h.settings().GetHooks()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(hooks)), func(name string) bool { return tidy(hooks[name].GetAgent()) != agent })
}

func (h *webhooks) reaches(agent string) error {
	switch {
	case len(h.namesOf(agent)) == 0:
		return fault.Precondition.New("%s has no webhook; make one with /webhook add NAME", agent)
	case h.settings().GetListen() == "":
		return errOff
	}
	return nil
}

var errOff = fault.Precondition.New("nothing listens until you set an address, as in /webhook listen 127.0.0.1:8787")

func (h *webhooks) check(next *squadv1.Settings) error {
	s := next.GetWebhooks()
	if n := s.GetMaxBytes(); n < 0 || n > mostBytes {
		return fmt.Errorf("webhooks.max_bytes must be from 1 to %d", mostBytes)
	}
	if u, err := url.Parse(s.GetPublicUrl()); s.GetPublicUrl() != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf(`webhooks.public_url: %.80q is not a URL such as "https://example.com"`, s.GetPublicUrl())
	}
	for _, name := range slices.Sorted(maps.Keys(s.GetHooks())) {
		if err := h.checkHook(name, s.GetHooks()[name]); err != nil {
			return fmt.Errorf("webhooks.hooks.%.60s: %w", name, err)
		}
	}
	return checkAddress(tidy(s.GetListen()), tidy(h.settings().GetListen()))
}

func (h *webhooks) checkHook(name string, hook *squadv1.HookSettings) error {
	if clean, err := job.Name(name); err != nil || clean != name {
		return cmp.Or(err, fmt.Errorf("write its name as %s", clean))
	}
	if who := tidy(hook.GetAgent()); h.Agents.Get(who) == nil {
		return fmt.Errorf("agent: no agent is called %.64q; %s", who, show.Hint(who, h.Agents.Names()))
	}
	if _, err := schemeOf(hook.GetScheme()); err != nil {
		return fmt.Errorf("scheme: %w", err)
	}
	if _, err := secret.Name(hook.GetKey()); err != nil {
		return fmt.Errorf("key must name the secret that deliveries are signed with: %w", err)
	}
	if n := hook.GetPerMinute(); n < 0 || n > mostPerMinute {
		return fmt.Errorf("per_minute must be from 1 to %d", mostPerMinute)
	}
	return nil
}

// checkAddress tries a new address, so that one that is taken is refused as it is set.
func checkAddress(address, old string) error {
	if address == "" || address == old {
		return nil
	}
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf(`webhooks.listen: %.80q is not an address and port, such as "127.0.0.1:8787"`, address)
	}
	if strings.HasSuffix(old, ":"+port) { // the plane itself has it
		return nil
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("webhooks.listen: %w; pick another address", err)
	}
	return l.Close()
}

// forget keeps a purged agent's hooks from passing to the next agent of that name.
func (h *webhooks) forget(_ context.Context, agent string, purge bool) error {
	if !purge {
		return nil
	}
	for _, name := range h.namesOf(agent) {
		if err := h.remove(name); err != nil {
			return err
		}
	}
	return nil
}

// allow takes one of a hook's deliveries for this minute.
func (h *webhooks) allow(name string, perMinute int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.limiters[name]; l == nil || l.Burst() != perMinute {
		h.limiters[name] = rate.NewLimiter(rate.Limit(perMinute)/60, perMinute)
	}
	return h.limiters[name].Allow()
}
