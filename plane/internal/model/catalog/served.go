package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// ListProviderModels implements ModelService.
func (c *Catalog) ListProviderModels(ctx context.Context, req *squadv1.ListProviderModelsRequest) (*squadv1.ListProviderModelsResponse, error) {
	models, err := c.served(ctx, req.GetProvider())
	return &squadv1.ListProviderModelsResponse{Models: models}, err
}

// served asks a provider for its models, and prefers the catalogue's prices and windows to its own.
func (c *Catalog) served(ctx context.Context, name string) ([]*squadv1.ProviderModel, error) {
	p, err := findProvider(c.cfg.Current(), name)
	if err != nil {
		return nil, fault.NotFound.New("%w", err)
	}
	key, err := c.Key(&Model{KeyName: p.key})
	if err != nil {
		return nil, fault.Precondition.New("%s needs a key: %w", p.name, err)
	}
	listed, err := c.client.List(ctx, p.api, p.baseURL, key)
	if err != nil {
		return nil, fault.Precondition.New("%s did not list its models: %w", p.name, err)
	}
	models := make([]*squadv1.ProviderModel, len(listed))
	for i, l := range listed {
		m := &squadv1.ProviderModel{Id: l.ID, ContextTokens: l.Context, InputUsdPerMtok: l.Input, OutputUsdPerMtok: l.Output}
		if f, known := p.list()[strings.ToLower(l.ID)]; known {
			m.Catalogued, m.ContextTokens = true, f.context
			m.InputUsdPerMtok, m.OutputUsdPerMtok = new(float64(f.price.Input)/million), new(float64(f.price.Output)/million)
		}
		models[i] = m
	}
	slices.SortFunc(models, func(a, b *squadv1.ProviderModel) int { return strings.Compare(a.GetId(), b.GetId()) })
	return models, nil
}
