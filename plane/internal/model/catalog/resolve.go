package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	defaultContext   = 128_000
	defaultMaxOutput = 16_384
)

var apis = []string{string(llm.Chat), string(llm.Responses), string(llm.Anthropic)}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// spelled returns the key of m that name means, whatever its case.
func spelled[V any](m map[string]V, name string) (string, bool) {
	if _, ok := m[name]; ok {
		return name, true
	}
	for _, key := range sortedKeys(m) {
		if strings.EqualFold(key, name) {
			return key, true
		}
	}
	return name, false
}

// table is the settings key of an entry, as a person would type it.
func table(section, name string) string {
	if strings.ContainsAny(name, `./: "`) || name == "" {
		return fmt.Sprintf("%s.%q", section, name)
	}
	return section + "." + name
}

// check is the settings check. Keys may be set later, so it does not ask for them.
func check(now, s *squadv1.Settings) error {
	inUse := map[string]bool{}
	for _, name := range slices.AppendSeq(sortedKeys(now.GetModels()), maps.Values(chosenModels(now))) {
		inUse[name] = true
	}
	// An upgrade can take a model off the price list. That must not block the changes that leave it be.
	newFault := func(name string) error {
		_, err := resolve(s, name)
		if err != nil && inUse[name] {
			if _, old := resolve(now, name); old != nil && old.Error() == err.Error() {
				return nil
			}
		}
		return err
	}
	for _, name := range sortedKeys(s.GetProviders()) {
		if _, err := findProvider(s, name); err != nil {
			return err
		}
	}
	for _, name := range sortedKeys(s.GetModels()) {
		if len(strings.Fields(name)) != 1 {
			return fmt.Errorf("%s: a model's name is one word, like small", table("models", name))
		}
		if err := newFault(name); err != nil {
			return err
		}
	}
	chosen := chosenModels(s)
	for _, key := range sortedKeys(chosen) {
		if chosen[key] == "" {
			continue
		}
		if err := newFault(chosen[key]); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// chosenModels returns each setting that names a model, by its key.
func chosenModels(s *squadv1.Settings) map[string]string {
	chosen := map[string]string{"default_model": s.GetDefaultModel()}
	for agent, own := range s.GetAgents() {
		chosen["agents."+agent+".model"] = own.GetModel()
	}
	for role, own := range s.GetRoles() {
		chosen["roles."+role+".model"] = own.GetModel()
	}
	return chosen
}

// providerNames lists the configured providers, then the other well-known ones.
func providerNames(s *squadv1.Settings) []string {
	names := sortedKeys(s.GetProviders())
	for _, p := range wellKnown {
		if _, set := spelled(s.GetProviders(), p.name); !set {
			names = append(names, p.name)
		}
	}
	return names
}

// findProvider returns a provider with its defaults filled in.
func findProvider(s *squadv1.Settings, name string) (provider, error) {
	p, known := findKnown(strings.ToLower(name))
	name, isSet := spelled(s.GetProviders(), name)
	if !isSet {
		if !known {
			return p, fmt.Errorf("there is no provider called %.80q; %s", name, show.Hint(name, providerNames(s)))
		}
		return p, nil
	}
	set, at := cmp.Or(s.GetProviders()[name], &squadv1.ProviderSettings{}), table("providers", name)
	if api := strings.ToLower(set.GetApi()); api != "" {
		if !slices.Contains(apis, api) {
			return p, fmt.Errorf("%s.api: %.80q is not an API; %s", at, api, show.Hint(api, apis))
		}
		p.api = llm.API(api)
	}
	home := p.baseURL
	p.baseURL = strings.TrimRight(cmp.Or(set.GetBaseUrl(), home), "/")
	if err := checkBaseURL(p.baseURL); err != nil {
		return p, fmt.Errorf("%s.base_url %w", at, err)
	}
	switch {
	case set.GetKey() != "":
		var err error
		if p.key, err = secret.Name(set.GetKey()); err != nil {
			return p, fmt.Errorf("%s.key: %w", at, err)
		}
	case set.Key != nil:
		p.key = ""
	case p.key != "" && site(p.baseURL) != site(home):
		return p, fmt.Errorf(`%[1]s.base_url is not %[2]s's own address, so say which key goes there: set %[1]s.key to %[3]q to send that one, to another secret's name, or to "" for none`, at, p.name, p.key)
	}
	return p, nil
}

func site(baseURL string) string {
	u, _ := url.Parse(baseURL) // It has been checked.
	return u.Scheme + "://" + strings.ToLower(u.Host)
}

// checkBaseURL leaves the address out of its errors, since it may contain a password.
func checkBaseURL(baseURL string) error {
	u, err := url.Parse(baseURL)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return errors.New(`must be an http or https address, like "http://127.0.0.1:8080/v1"`)
	case u.User != nil || strings.ContainsAny(baseURL, "?#"):
		return errors.New("cannot hold a password, query or fragment; store a key with `squad key set NAME` and name it in key")
	}
	for _, path := range []string{"/chat/completions", "/responses", "/messages"} {
		if strings.HasSuffix(u.Path, path) {
			return fmt.Errorf("ends in %s, which squad adds itself; leave that off", path)
		}
	}
	return nil
}

// resolve finds a configured name, else provider/id, else an id that only one price list has.
func resolve(s *squadv1.Settings, name string) (*Model, error) {
	if name, ok := spelled(s.GetModels(), name); ok {
		return configured(s, name)
	}
	from, id, _ := strings.Cut(name, "/")
	p, err := findProvider(s, from)
	if err == nil && id != "" {
		if f, ok := p.list()[strings.ToLower(id)]; ok {
			p.flatTokens = min(p.flatTokens, f.price.window())
			return build(p.name+"/"+f.id, p, f), nil
		}
		// A vendor's name never leads to a reseller, which would get the conversation unasked.
		return nil, fmt.Errorf("the price of %.80q is not known%s; to use it, add a [models.NAME] table with provider, id, input_usd_per_mtok and output_usd_per_mtok (zero is allowed)",
			name, suggestion(name, modelNames(p.name)))
	}
	if from, err = seller(s, name); err != nil {
		return nil, err
	}
	return resolve(s, from+"/"+name)
}

// seller returns the one well-known provider that lists id.
func seller(s *squadv1.Settings, id string) (string, error) {
	var sellers []string
	for _, p := range wellKnown {
		if _, ok := p.list()[strings.ToLower(id)]; ok {
			sellers = append(sellers, p.name)
		}
	}
	switch len(sellers) {
	case 1:
		return sellers[0], nil
	case 0:
		names := sortedKeys(s.GetModels())
		for _, p := range wellKnown {
			names = append(names, sortedKeys(p.list())...)
		}
		return "", fmt.Errorf("there is no model called %.80q%s; `squad do /model` lists the choices, and a [models.NAME] table adds one", id, suggestion(id, names))
	}
	return "", fmt.Errorf("%s is served by %s; name one, like %s/%[1]s", id, strings.Join(sellers, " and "), sellers[0])
}

func suggestion(word string, names []string) string {
	if near := show.Nearest(word, names); near != "" {
		return fmt.Sprintf(" (did you mean %q?)", near)
	}
	return ""
}

// modelNames lists a provider's catalogue as provider/id.
func modelNames(from string) []string {
	p, _ := findKnown(strings.ToLower(from))
	names := sortedKeys(p.list())
	for i, id := range names {
		names[i] = p.name + "/" + id
	}
	return names
}

func build(name string, p provider, f facts) *Model {
	m := &Model{
		Name:     name,
		Provider: p.name,
		Target:   llm.Target{API: p.api, BaseURL: p.baseURL, ID: f.id, Vision: f.vision},
		KeyName:  p.key,
		Context:  min(cmp.Or(f.context, defaultContext), p.flatTokens),
		Price:    f.price,
	}
	m.MaxOutput = min(cmp.Or(f.maxOutput, defaultMaxOutput), defaultMaxOutput, m.Context/2)
	for _, home := range wellKnown {
		// A second account at a well-known provider speaks its dialect too, under any name.
		if home.name == p.name || home.key != "" && home.baseURL == p.baseURL {
			m.Target.Dialect = home.name
		}
	}
	return m
}

// configured returns the model of a [models] table, with what the table leaves out from the catalogue.
func configured(s *squadv1.Settings, name string) (*Model, error) {
	set, at := cmp.Or(s.GetModels()[name], &squadv1.ModelSettings{}), table("models", name)
	id, from := cmp.Or(set.GetId(), name), set.GetProvider()
	if from == "" {
		if from, _ = seller(s, id); from == "" {
			return nil, fmt.Errorf("%s needs a provider; give provider, id and prices together, in a file for `squad config apply`", at)
		}
	}
	p, err := findProvider(s, from)
	if err != nil {
		return nil, fmt.Errorf("%s.provider: %w", at, err)
	}
	f, priced := p.list()[strings.ToLower(id)]
	if !priced {
		if set.InputUsdPerMtok == nil || set.OutputUsdPerMtok == nil {
			return nil, fmt.Errorf("%s: the price of %.80q at %s is not known%s; give it input_usd_per_mtok and output_usd_per_mtok (zero is allowed)",
				at, id, p.name, suggestion(id, sortedKeys(p.list())))
		}
		f.id = id
	}
	if f.price, err = overridePrice(f.price, set, p.api == llm.Anthropic || writeFactor(id) > 1); err != nil {
		return nil, fmt.Errorf("%s.%w", at, err)
	}
	if set.Vision != nil {
		f.vision = set.GetVision()
	}
	p.flatTokens = min(p.flatTokens, f.price.window())
	if n := set.GetContextTokens(); set.ContextTokens != nil {
		if n < 2*llm.MinOutput || n > maxTokens {
			return nil, fmt.Errorf("%s.context_tokens: %d is not the size of a context window; write one like 200000", at, n)
		}
		f.context, p.flatTokens = n, n
	}
	m := build(name, p, f)
	if n := set.GetMaxOutputTokens(); set.MaxOutputTokens != nil {
		if n < llm.MinOutput || n >= m.Context {
			return nil, fmt.Errorf("%s.max_output_tokens must be at least %d, and less than the context window of %d", at, llm.MinOutput, m.Context)
		}
		m.MaxOutput = n
	}
	return m, nil
}

func overridePrice(p Price, set *squadv1.ModelSettings, dearWrites bool) (Price, error) {
	if usd := set.GetInputUsdPerMtok(); set.InputUsdPerMtok != nil {
		// The catalogue's cache prices went with its own input price.
		p.CachedInput, p.CacheWrite = rate(usd), rate(usd)
		if dearWrites {
			p.CacheWrite = rate(usd * claudeWriteFactor)
		}
	}
	for _, field := range []struct {
		name string
		usd  *float64
		rate *int64
	}{
		{"input", set.InputUsdPerMtok, &p.Input},
		{"cached_input", set.CachedInputUsdPerMtok, &p.CachedInput},
		{"cache_write", set.CacheWriteUsdPerMtok, &p.CacheWrite},
		{"output", set.OutputUsdPerMtok, &p.Output},
	} {
		if field.usd == nil {
			continue
		}
		if inRange := *field.usd >= 0 && *field.usd <= maxUSDPerMTok; !inRange {
			return p, fmt.Errorf("%s_usd_per_mtok: %v is not a price; write dollars per million tokens, from 0 to %d", field.name, *field.usd, maxUSDPerMTok)
		}
		*field.rate = rate(*field.usd)
	}
	return p, nil
}
