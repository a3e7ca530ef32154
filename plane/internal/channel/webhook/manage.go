package webhook

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/redact"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// ownKey names the secret that create makes for a hook.
func ownKey(name string) string {
	return "WEBHOOK_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// section returns the webhooks' part of next, adding it if need be.
func section(next *squadv1.Settings) *squadv1.WebhookSettings {
	next.Webhooks = cmp.Or(next.GetWebhooks(), &squadv1.WebhookSettings{})
	return next.GetWebhooks()
}

// create makes a hook, and returns its URL and its secret.
func (h *webhooks) create(agent, name, signing string) (url, secret string, err error) {
	if name, err = job.Name(name); err != nil {
		return "", "", err
	}
	key := ownKey(name)
	err = h.Settings.Update(func(next *squadv1.Settings) error {
		if next.GetWebhooks().GetHooks()[name] != nil {
			return fault.Exists.New("there is already a hook called %[1]s; pick another name, or /webhook remove %[1]s", name)
		}
		if h.Secrets.Source(key) != squadv1.SecretSource_SECRET_SOURCE_UNSPECIFIED {
			return fault.Exists.New("its secret would be called %[1]s, and that is taken; pick another name, or `squad key rm %[1]s`", key)
		}
		settings.Put(&section(next).Hooks, name, &squadv1.HookSettings{Agent: &agent, Scheme: new(cmp.Or(tidy(signing), github)), Key: &key})
		return nil
	})
	if err != nil {
		return "", "", err
	}
	random := make([]byte, 33)
	rand.Read(random)
	secret = "whsec_" + base64.StdEncoding.EncodeToString(random)
	return h.url(name), secret, h.Secrets.Set(key, []byte(secret))
}

// remove removes a hook, and its secret if create made it and no other hook uses it.
func (h *webhooks) remove(name string) error {
	name = tidy(name)
	own := false
	err := h.Settings.UpdateWith(func(next *squadv1.Settings) error {
		s := section(next)
		hook := s.GetHooks()[name]
		delete(s.Hooks, name)
		own = keyName(hook) == ownKey(name)
		var others []string
		for other, left := range s.GetHooks() {
			others, own = append(others, other), own && keyName(left) != ownKey(name)
		}
		if hook == nil {
			return fault.NotFound.New("there is no hook called %.60q; %s", name, show.Hint(name, others))
		}
		return nil
	}, func(tx *store.Tx) error { return deliveries.Forget(tx, store.Name(name)) })
	if err != nil || !own {
		return err
	}
	return h.Secrets.Forget(ownKey(name))
}

func (h *webhooks) url(name string) string {
	base := strings.TrimSuffix(h.settings().GetPublicUrl(), "/")
	if bound := h.bound(); base == "" && bound != "" {
		base = "http://" + bound
	}
	return base + "/hooks/" + name
}

var secretLine = regexp.MustCompile(`whsec_\S+`)

// command returns /webhook.
func (h *webhooks) command() command.Command {
	return command.Command{
		Name: "webhook", Usage: "[add name [github|standard]|remove name|listen address|off]", Summary: "the signed HTTP deliveries that wake it",
		Run: h.run, Logged: func(output string) string { return secretLine.ReplaceAllString(output, redact.Mark) },
		Complete: func(c command.Call) []*squadv1.Completion {
			switch {
			case len(c.Args) == 0:
				return command.Words("add", "remove", "listen", "off")
			case len(c.Args) == 1 && c.Arg(0) == "remove":
				return command.Words(h.namesOf(c.Agent)...)
			case len(c.Args) == 2 && c.Arg(0) == "add":
				return command.Words(github, "standard")
			}
			return nil
		},
	}
}

func (h *webhooks) run(ctx context.Context, c command.Call) (said string, err error) {
	switch verb, n := c.Arg(0), len(c.Args); {
	case n == 0 || verb == "list":
	case verb == "add" && (n == 2 || n == 3):
		url, secret, err := h.create(c.Agent, c.Arg(1), c.Arg(2))
		return fmt.Sprintf("URL     %s\nSecret  %s\nGive both to the sender; the secret is not shown again.\n%s", url, secret, h.state(ctx)), err
	case verb == "remove" && n == 2:
		return c.Arg(1) + " is removed.", h.remove(c.Arg(1))
	case verb == "listen" && n == 2:
		err = h.listen(new(c.Arg(1)))
	case verb == "off" && n == 1:
		err = h.listen(nil)
	default:
		err = command.ErrUsage
	}
	state := h.state(ctx)
	var rows []string
	for _, name := range h.namesOf(c.Agent) {
		hook := h.settings().GetHooks()[name]
		row := name + "\t" + hook.GetScheme() + "\t" + h.url(name)
		if _, err := h.Secrets.Get(keyName(hook)); err != nil {
			row += "\t" + err.Error()
		}
		rows = append(rows, row)
	}
	return cmp.Or(command.Columns(rows), c.Agent+" has no hooks; /webhook add NAME makes one.") + "\n" + state, err
}

func (h *webhooks) listen(address *string) error {
	return h.Settings.Update(func(next *squadv1.Settings) error {
		section(next).Listen = address
		return nil
	})
}

func (h *webhooks) state(ctx context.Context) string {
	err := h.rebind(ctx)
	if bound := h.bound(); bound != "" {
		return "Listening on " + bound + "."
	}
	return "Off: " + cmp.Or(err, errOff).Error() + "."
}

func (h *webhooks) CreateWebhook(_ context.Context, req *squadv1.CreateWebhookRequest) (*squadv1.CreateWebhookResponse, error) {
	url, secret, err := h.create(req.GetAgent(), req.GetName(), req.GetScheme())
	return &squadv1.CreateWebhookResponse{Url: url, Secret: secret}, err
}

func (h *webhooks) DeleteWebhook(_ context.Context, req *squadv1.DeleteWebhookRequest) (*squadv1.DeleteWebhookResponse, error) {
	return &squadv1.DeleteWebhookResponse{}, h.remove(req.GetName())
}
