package tui

import (
	"cmp"
	"context"
	"strings"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func (c *console) searchSection() section {
	return section{name: "search", load: func(ctx context.Context) ([]item, error) {
		settings, err := c.settings(ctx)
		if err != nil {
			return nil, err
		}
		secrets, err := c.plane.ListSecrets(ctx, &pb.ListSecretsRequest{})
		sources := map[string]pb.SecretSource{}
		for _, s := range secrets.GetSecrets() {
			sources[s.GetName()] = s.GetSource()
		}
		items := []item{remark("Agents can search the web once a service is chosen. Each search counts towards the day's spend.")}
		for _, service := range [][2]string{{"brave", "BRAVE_API_KEY"}, {"tavily", "TAVILY_API_KEY"}, {"searxng", ""}} {
			items = append(items, c.searchItem(service[0], service[1], settings.GetSearch(), sources))
		}
		return items, err
	}}
}

func (c *console) searchItem(name, key string, set *pb.SearchSettings, sources map[string]pb.SecretSource) item {
	var unset []string
	if set != nil {
		unset = []string{"search"}
	}
	inUse := strings.EqualFold(strings.TrimSpace(set.GetProvider()), name)
	if !inUse {
		// Another service's key and address must not carry over.
		set = &pb.SearchSettings{}
	}
	key = strings.ToUpper(cmp.Or(set.GetKey(), key))
	keyless := key != "" && sources[key] == pb.SecretSource_SECRET_SOURCE_UNSPECIFIED

	use := func(pasted string) {
		fields := []field{{label: "address", value: set.GetBaseUrl(), help: "Your server, such as http://localhost:8888, with json among its search.formats"}}
		if key != "" {
			fields = []field{{label: "key", value: pasted, masked: true, optional: !keyless, help: "Stored as " + key + ". If that is set already, leave this empty."}}
		}
		fields = append(fields, field{label: "price", value: decimal(set.UsdPerSearch), optional: true, help: "Dollars for one search on your plan; empty for squad's estimate"})
		c.ask(&form{title: "search with " + name, fields: fields, submit: func(ctx context.Context, v answers) error {
			price, err := v.dollars("price")
			if err == nil && v["key"] != "" {
				err = c.storeKey(ctx, key, v["key"])
			}
			if err != nil {
				return err
			}
			next := &pb.SearchSettings{Provider: &name, Key: set.Key, BaseUrl: cmp.Or(v.text("address"), set.BaseUrl), UsdPerSearch: price}
			return c.merge(&pb.Settings{Search: next}, unset...)(ctx)
		}})
	}
	it := item{cells: []string{name, cmp.Or(key, set.GetBaseUrl())}, actions: []action{{label: "use", run: func() { use("") }}}, paste: use}
	if inUse {
		it.state, it.style, it.actions[0].label = "in use", render.Green, "edit"
		it.actions = append(it.actions, action{key: 'd', label: "turn off", run: func() { c.change(c.merge(nil, "search")) }})
	}
	if inUse && keyless {
		it.state, it.style = "no key", render.Red
	}
	return it
}
