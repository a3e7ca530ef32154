package tui

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func (c *console) modelsSection() section {
	return section{name: "models", load: func(ctx context.Context) ([]item, error) {
		settings, err := c.settings(ctx)
		if err != nil {
			return nil, err
		}
		models, err := c.plane.ListModels(ctx, &pb.ListModelsRequest{})
		if err != nil {
			return nil, err
		}
		providers, err := c.plane.ListProviders(ctx, &pb.ListProvidersRequest{})
		if err != nil {
			return nil, err
		}
		usable := canThink(models.GetModels())
		var items []item
		for _, m := range models.GetModels() {
			if _, own := settings.GetModels()[m.GetName()]; own || m.GetMissingKey() == "" {
				items = append(items, c.modelItem(m, own))
			}
		}
		if len(items) > 0 {
			items = slices.Insert(items, 0, heading("Models"))
		} else {
			items = []item{remark("Agents need a model to think with. Choose a provider and paste its key.")}
		}
		items = append(items, heading("Providers"))
		for _, p := range providers.GetProviders() {
			_, own := settings.GetProviders()[p.GetName()]
			items = append(items, c.providerItem(p, own, usable))
		}
		return append(items, adder("provider", func() { c.editProvider(&pb.Provider{Api: "openai-chat"}) })), nil
	}}
}

// canThink reports whether the default model has its key.
func canThink(models []*pb.Model) bool {
	return slices.ContainsFunc(models, func(m *pb.Model) bool { return m.GetIsDefault() && m.GetMissingKey() == "" })
}

func prices(in, out float64) string { return fmt.Sprintf("$%g in, $%g out", in, out) }

func (c *console) modelItem(m *pb.Model, own bool) item {
	it := item{
		cells: []string{m.GetName(), prices(m.GetInputUsdPerMtok(), m.GetOutputUsdPerMtok())},
		about: fmt.Sprintf("%s at %s, with %s tokens of context. Prices are per million tokens.", m.GetId(), m.GetProvider(), show.Count(m.GetContextTokens())),
	}
	if m.GetIsDefault() {
		it.state, it.style = "default", render.Green
	} else {
		it.actions = []action{{label: "make default", run: func() {
			c.change(c.merge(&pb.Settings{DefaultModel: new(m.GetName())}))
		}}}
	}
	if m.GetMissingKey() != "" {
		it.state, it.style = "no key", render.Red
	}
	if own {
		keys := []string{settingKey("models", m.GetName())}
		if m.GetIsDefault() {
			keys = append(keys, "default_model")
		}
		it.actions = append(it.actions, c.remover("the model "+m.GetName(), c.merge(nil, keys...)))
	}
	return it
}

func (c *console) providerItem(p *pb.Provider, own, usable bool) item {
	it := item{cells: []string{p.GetName(), p.GetKey()}, about: p.GetBaseUrl() + " (" + p.GetApi() + ")", state: "needs no key"}
	add := action{label: "add a model", run: func() { c.push(c.servedSection(p.GetName(), usable)) }}
	if p.GetKey() != "" {
		it.state, it.style = keySource(p.GetKeySource())
		it.paste = func(key string) { c.askKey(p.GetKey(), key, c.welcome) }
		it.actions = []action{{label: "set its key", run: func() { it.paste("") }}}
		add.key = 'a'
	}
	if p.GetKey() == "" || p.GetKeySource() != pb.SecretSource_SECRET_SOURCE_UNSPECIFIED {
		it.actions = append(it.actions, add)
	}
	it.actions = append(it.actions, action{key: 'e', label: "edit", run: func() { c.editProvider(p) }})
	if own {
		it.actions = append(it.actions, c.remover("the settings of "+p.GetName(), c.merge(nil, settingKey("providers", p.GetName()))))
	}
	return it
}

func (c *console) editProvider(p *pb.Provider) {
	c.ask(&form{
		title: cmp.Or(p.GetName(), "a new provider"),
		fields: []field{
			{label: "name", value: p.GetName(), fixed: p.GetName() != ""},
			{label: "address", value: p.GetBaseUrl(), help: "Such as http://127.0.0.1:8080/v1"},
			{label: "api", value: p.GetApi(), choices: []string{"openai-chat", "openai-responses", "anthropic"}},
			{label: "key name", value: p.GetKey(), optional: true, help: "What its key is stored as, such as LOCAL_KEY; empty if it needs none"},
		},
		submit: func(ctx context.Context, v answers) error {
			if p.GetName() == "" {
				if err := vacant(ctx, c, (*pb.Settings).GetProviders, v["name"]); err != nil {
					return err
				}
			}
			set := &pb.ProviderSettings{BaseUrl: new(v["address"]), Api: new(v["api"]), Key: new(v["key name"])}
			return c.merge(&pb.Settings{Providers: map[string]*pb.ProviderSettings{v["name"]: set}})(ctx)
		},
	})
}

// servedSection is a provider's own list, to add a model from.
func (c *console) servedSection(provider string, usable bool) section {
	return section{name: "models at " + provider, searched: true, load: func(ctx context.Context) ([]item, error) {
		served, err := c.plane.ListProviderModels(ctx, &pb.ListProviderModelsRequest{Provider: provider})
		var items []item
		for _, m := range served.GetModels() {
			it := item{cells: []string{m.GetId()}, state: "price unknown", actions: []action{{label: "add", run: func() { c.addModel(provider, m, usable) }}}}
			if m.InputUsdPerMtok != nil && m.OutputUsdPerMtok != nil {
				it.state = prices(m.GetInputUsdPerMtok(), m.GetOutputUsdPerMtok())
			}
			items = append(items, it)
		}
		return append(items, adder("model by its id", func() { c.addModel(provider, &pb.ProviderModel{}, usable) })), err
	}}
}

// addModel asks for what the catalogue does not know. The first usable model becomes the default.
func (c *console) addModel(provider string, m *pb.ProviderModel, usable bool) {
	id := m.GetId()
	fields := []field{
		{label: "id", value: id, fixed: id != ""},
		{label: "name", value: id[strings.LastIndexByte(id, '/')+1:], help: "What /model calls it"},
	}
	if !m.GetCatalogued() {
		const price = "Dollars per million tokens; 0 for a model that costs nothing"
		window := field{label: "context", optional: true, help: "Its window in tokens; empty for 128000"}
		if m.GetContextTokens() > 0 {
			window.value = strconv.FormatInt(m.GetContextTokens(), 10)
		}
		fields = append(fields, window,
			field{label: "input price", value: decimal(m.InputUsdPerMtok), help: price},
			field{label: "output price", value: decimal(m.OutputUsdPerMtok), help: price})
	}
	c.ask(&form{
		title: "a model at " + provider, fields: fields,
		submit: func(ctx context.Context, v answers) (err error) {
			if err := vacant(ctx, c, (*pb.Settings).GetModels, v["name"]); err != nil {
				return err
			}
			set := &pb.ModelSettings{Provider: &provider, Id: new(v["id"])}
			if set.InputUsdPerMtok, err = v.dollars("input price"); err != nil {
				return err
			}
			if set.OutputUsdPerMtok, err = v.dollars("output price"); err != nil {
				return err
			}
			if set.ContextTokens, err = v.count("context"); err != nil {
				return err
			}
			next := &pb.Settings{Models: map[string]*pb.ModelSettings{v["name"]: set}}
			if !usable {
				next.DefaultModel = new(v["name"])
			}
			return c.merge(next)(ctx)
		},
		done: func() { c.pop(); c.welcome() },
	})
}

func decimal(n *float64) string {
	if n == nil {
		return ""
	}
	return strconv.FormatFloat(*n, 'f', -1, 64)
}
