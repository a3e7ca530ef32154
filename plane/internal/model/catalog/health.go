package catalog

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/model/llm"
)

// HealthCheck tries the default model and each agent's own, by asking each provider for its list of
// models, which is free.
func (c *Catalog) HealthCheck(ctx context.Context) (string, error) {
	s := c.cfg.Current()
	chosen := map[string]bool{"": true}
	for _, own := range s.GetAgents() {
		chosen[own.GetModel()] = true
	}
	var failures []error
	byProvider := map[string][]*Model{}
	for _, name := range sortedKeys(chosen) {
		m, err := c.usable(s, name)
		if err != nil {
			failures = append(failures, err)
		} else if !slices.ContainsFunc(byProvider[m.Provider], func(other *Model) bool { return other.Name == m.Name }) {
			byProvider[m.Provider] = append(byProvider[m.Provider], m)
		}
	}
	var found []string
	for _, name := range sortedKeys(byProvider) {
		said, err := c.checkProvider(ctx, byProvider[name])
		found, failures = append(found, said), append(failures, err)
	}
	return strings.Join(found, "; "), errors.Join(failures...)
}

func (c *Catalog) checkProvider(ctx context.Context, models []*Model) (string, error) {
	first := models[0]
	key, err := c.Key(first)
	if err != nil {
		return "", err
	}
	listed, err := c.client.List(ctx, first.Target.API, first.Target.BaseURL, key)
	at := table("providers", first.Provider)
	switch failed, _ := errors.AsType[*llm.Error](err); {
	case err == nil:
	case failed.Class == llm.Auth && first.KeyName == "":
		return "", fmt.Errorf("%s wants a key (%w); store one with `squad key set NAME`, and name it in %s.key", first.Provider, err, at)
	case failed.Class == llm.Auth:
		return "", fmt.Errorf("%s refuses its key (%w); run `squad key set %s`", first.Provider, err, first.KeyName)
	case failed.Class == llm.Billing:
		return "", fmt.Errorf("%s wants money (%w); add credit to the account", first.Provider, err)
	case failed.Status == http.StatusNotFound, failed.Status == http.StatusMethodNotAllowed, failed.Status == http.StatusForbidden:
		// Some servers have no list, and some keys may not read it.
		return fmt.Sprintf("%s answers, but gives no list of models (HTTP %d), so only a turn can try its key and base_url", first.Provider, failed.Status), nil
	default:
		return "", fmt.Errorf("%s does not work (%w); check that it is up, and %s.base_url", first.Provider, err, at)
	}
	names := make([]string, len(models))
	for i, m := range models {
		// Aliases are often served without being listed.
		if names[i] = m.Name; !slices.ContainsFunc(listed, func(l llm.Listed) bool { return l.ID == m.Target.ID }) {
			names[i] += " (not on its list)"
		}
	}
	return first.Provider + " answers, for " + strings.Join(names, ", "), nil
}
