package catalog

import (
	"context"
	"slices"

	"google.golang.org/grpc"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves ModelService.
func (c *Catalog) Register(g *grpc.Server) { squadv1.RegisterModelServiceServer(g, c) }

// ListModels implements ModelService.
func (c *Catalog) ListModels(context.Context, *squadv1.ListModelsRequest) (*squadv1.ListModelsResponse, error) {
	return &squadv1.ListModelsResponse{Models: c.choices()}, nil
}

// ListProviders implements ModelService.
func (c *Catalog) ListProviders(context.Context, *squadv1.ListProvidersRequest) (*squadv1.ListProvidersResponse, error) {
	return &squadv1.ListProvidersResponse{Providers: c.providers()}, nil
}

// choices returns the configured models, the default, and each well-known provider's usual model,
// followed by those named in more.
func (c *Catalog) choices(more ...string) []*squadv1.Model {
	s := c.cfg.Current()
	names, byDefault := sortedKeys(s.GetModels()), ""
	if m, err := resolve(s, c.defaultName(s)); err == nil {
		byDefault = m.Name
		names = append(names, byDefault)
	}
	for _, p := range wellKnown {
		if p.key != "" {
			names = append(names, p.name+"/"+p.usual)
		}
	}
	var models []*squadv1.Model
	for _, name := range append(names, more...) {
		m, err := resolve(s, name)
		if err != nil || slices.ContainsFunc(models, func(listed *squadv1.Model) bool { return listed.GetName() == m.Name }) {
			continue
		}
		about := &squadv1.Model{
			Name: m.Name, Provider: m.Provider, Id: m.Target.ID, ContextTokens: m.Context, IsDefault: m.Name == byDefault,
			InputUsdPerMtok: float64(m.Price.Input) / million, OutputUsdPerMtok: float64(m.Price.Output) / million,
		}
		if c.lacks(m.KeyName) {
			about.MissingKey = m.KeyName
		}
		models = append(models, about)
	}
	return models
}

func (c *Catalog) providers() []*squadv1.Provider {
	s := c.cfg.Current()
	var providers []*squadv1.Provider
	for _, name := range providerNames(s) {
		if p, err := findProvider(s, name); err == nil {
			providers = append(providers, &squadv1.Provider{
				Name: name, Api: string(p.api), BaseUrl: p.baseURL, Key: p.key, KeySource: c.secrets.Source(p.key),
			})
		}
	}
	return providers
}
