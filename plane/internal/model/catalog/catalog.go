// Package catalog says which model an agent thinks with, where it is served and what it costs.
package catalog

import (
	"cmp"
	"net/url"
	"strings"
	"sync"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/model/llm"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Model is a model with every default filled in. It is comparable.
type Model struct {
	// Name is what settings and /model call it.
	Name     string
	Provider string
	Target   llm.Target
	// KeyName is the secret that it needs, if any.
	KeyName string
	// Context is its window, and MaxOutput the output cap of one request, in tokens.
	Context, MaxOutput int64
	Price              Price
}

// Host is the name under which requests to the model are counted.
func (m *Model) Host() string {
	if u, err := url.Parse(m.Target.BaseURL); err == nil {
		return u.Hostname()
	}
	return m.Name
}

// Catalog resolves model names against the current settings.
type Catalog struct {
	squadv1.UnimplementedModelServiceServer
	cfg     *settings.Store
	secrets *secret.Vault
	agents  *agent.Registry
	client  *llm.Client
	// publishing keeps an older answer from being published over a newer one.
	publishing sync.Mutex
}

// New returns a catalog that checks the settings for models, and publishes each agent's model.
// It asks providers for their lists through client.
func New(cfg *settings.Store, secrets *secret.Vault, agents *agent.Registry, client *llm.Client) *Catalog {
	c := &Catalog{cfg: cfg, secrets: secrets, agents: agents, client: client}
	publishAll := func() { c.publish(agents.Names()...) }
	cfg.Check(func(next *squadv1.Settings) error { return check(cfg.Current(), next) })
	cfg.OnChange(publishAll)
	secrets.OnChange(publishAll)
	secrets.MayUse(c.keyNames)
	agents.Hook(agent.Hooks{Created: func(name string) { c.publish(name) }})
	publishAll()
	return c
}

// For returns the model that an agent thinks with, or says what stands in the way.
func (c *Catalog) For(agent string) (*Model, error) {
	s := c.cfg.Current()
	return c.usable(s, s.GetAgents()[agent].GetModel())
}

// Key returns the key that m needs, or "" if it needs none.
func (c *Catalog) Key(m *Model) (string, error) {
	if m.KeyName == "" {
		return "", nil
	}
	return c.secrets.Get(m.KeyName)
}

// Problem says why the default model cannot be used, if it cannot.
func (c *Catalog) Problem() error {
	_, err := c.usable(c.cfg.Current(), "")
	return err
}

// usable returns the named model, or the default, if it has its key.
func (c *Catalog) usable(s *squadv1.Settings, name string) (*Model, error) {
	if name == "" {
		name = c.defaultName(s)
	}
	if name == "" {
		return nil, noDefault(s)
	}
	m, err := resolve(s, name)
	if err != nil {
		return nil, fault.Precondition.New("%w", err)
	}
	if c.lacks(m.KeyName) {
		_, err := c.Key(m)
		return nil, fault.Precondition.New("the model %s needs a key: %w", m.Name, err)
	}
	return m, nil
}

func (c *Catalog) lacks(key string) bool {
	return key != "" && c.secrets.Source(key) == squadv1.SecretSource_SECRET_SOURCE_UNSPECIFIED
}

// defaultName is default_model, else the usual model of the first well-known provider that has a key.
func (c *Catalog) defaultName(s *squadv1.Settings) string {
	if name := s.GetDefaultModel(); name != "" {
		return name
	}
	for _, home := range wellKnown {
		if p, err := findProvider(s, home.name); err == nil && home.key != "" && !c.lacks(p.key) {
			return p.name + "/" + p.usual
		}
	}
	return ""
}

func noDefault(s *squadv1.Settings) error {
	if names := sortedKeys(s.GetModels()); len(names) > 0 {
		return fault.Precondition.New("no model is the default; run `squad config set default_model NAME` with one of %s", strings.Join(names, ", "))
	}
	var keys []string
	for _, p := range wellKnown {
		if p.key != "" {
			keys = append(keys, p.key)
		}
	}
	return fault.Precondition.New("there is no model to think with; run `squad key set NAME` for one of %s, or export one before starting squadd", strings.Join(keys, ", "))
}

func (c *Catalog) publish(agents ...string) {
	c.publishing.Lock()
	defer c.publishing.Unlock()
	s := c.cfg.Current()
	usable := map[string]string{}
	for _, name := range agents {
		chosen := s.GetAgents()[name].GetModel()
		if _, done := usable[chosen]; !done {
			m, _ := c.usable(s, chosen)
			usable[chosen] = cmp.Or(m, &Model{}).Name
		}
		if c.agents.Get(name).GetModel() != usable[chosen] {
			c.agents.Set(name, func(a *squadv1.Agent) { a.Model = usable[chosen] })
		}
	}
}

func (c *Catalog) keyNames() []string {
	var keys []string
	for _, p := range c.providers() {
		if p.GetKey() != "" {
			keys = append(keys, p.GetKey())
		}
	}
	return keys
}
