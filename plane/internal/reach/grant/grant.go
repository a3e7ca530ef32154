package grant

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const maxGrants = 2000

// Grant is a grant's settings, checked and normalised. Empty lists stand for all.
type Grant struct {
	Name string
	// Key is the name of a secret, or empty.
	Key             string
	Private, Tunnel bool

	pattern
	paths, methods, agents []string
	header                 string
}

// pattern is the hosts of a grant: host is a name, an address, *.domain or *.
type pattern struct{ host, port string }

func readMethods() []string { return []string{http.MethodGet, http.MethodHead} }

func parsePattern(typed string) (p pattern, err error) {
	typed = strings.TrimSpace(typed)
	if typed == "" || strings.Contains(typed, "/") {
		return p, errors.New("give a host such as api.github.com, localhost:8080 or *.example.com, with no scheme; a path goes in paths")
	}
	p.host = strings.Trim(typed, "[]")
	if host, port, err := net.SplitHostPort(typed); err == nil {
		if p.port, err = cleanPort(port); err != nil {
			return p, err
		}
		p.host = host
	}
	if p.host == "*" {
		return p, nil
	}
	name, wild := strings.CutPrefix(p.host, "*.")
	if p.host, err = cleanHost(name); wild {
		p.host = "*." + p.host
	}
	return p, err
}

func (p pattern) hosts() string {
	return strings.TrimSuffix(net.JoinHostPort(p.host, p.port), ":")
}

func (p pattern) wild() bool { return strings.HasPrefix(p.host, "*") }

func (p pattern) hasHost(host string) bool {
	return p.host == host || p.wild() && strings.HasSuffix(host, p.host[1:])
}

func (p pattern) hasPort(port string) bool {
	return p.port == port || p.port == "" && (port == "443" || port == "80")
}

func (p pattern) hasAddress(t Target) bool { return p.hasHost(t.Host) && p.hasPort(t.Port) }

// registrable reports whether strangers can register a name that matches.
func (p pattern) registrable() bool {
	domain, wild := strings.CutPrefix(p.host, "*.")
	suffix, icann := publicsuffix.PublicSuffix(domain)
	return p.host == "*" || wild && suffix == domain && (icann || strings.Contains(domain, "."))
}

// compile checks a grant. Its error starts with the key at fault.
func compile(name string, s *squadv1.GrantSettings) (g *Grant, err error) {
	g = &Grant{Name: name, Private: s.GetPrivate(), Tunnel: s.GetTunnel()}
	if g.pattern, err = parsePattern(s.GetHost()); err != nil {
		return nil, fmt.Errorf("host: %w", err)
	}
	for _, path := range s.GetPaths() {
		u, err := url.ParseRequestURI(strings.TrimSpace(path))
		if err != nil || u.Scheme != "" || strings.ContainsAny(path, "*?#") {
			return nil, fmt.Errorf("paths: %.80q is not a prefix; write one like /repos/acme/, with no wildcard or query", path)
		}
		g.paths = append(g.paths, cleanPath(u.EscapedPath()))
	}
	known := strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS QUERY PROPFIND PROPPATCH REPORT MKCOL COPY MOVE LOCK UNLOCK")
	for _, method := range s.GetMethods() {
		if method = strings.ToUpper(strings.TrimSpace(method)); !slices.Contains(known, method) {
			return nil, fmt.Errorf("methods: %.20q is not a method; %s", method, show.Hint(method, known))
		}
		g.methods = append(g.methods, method)
	}
	for _, agent := range s.GetAgents() {
		if agent = strings.ToLower(strings.TrimSpace(agent)); agent == "" || strings.ContainsAny(agent, "*, ") {
			return nil, fmt.Errorf("agents: %.40q is not an agent's name; list each one, or leave agents out for all", agent)
		}
		g.agents = append(g.agents, agent)
	}
	if g.Tunnel && (s.GetKey() != "" || len(g.paths)+len(g.methods) > 0) {
		return nil, errors.New("tunnel: the proxy cannot see into a tunnel, so it cannot have a key, paths or methods; remove them, or tunnel")
	}
	return g, g.compileKey(s)
}

func (g *Grant) compileKey(s *squadv1.GrantSettings) (err error) {
	if s.GetKey() == "" {
		if s.GetHeader() != "" {
			return errors.New("header: it says how a key is attached, and there is none; set key to the name of a secret")
		}
		return nil
	}
	if g.Key, err = secret.Name(s.GetKey()); err != nil {
		return fmt.Errorf("key: %w", err)
	}
	g.header = cmp.Or(strings.TrimSpace(s.GetHeader()), Bearer)
	switch _, err := NewKey(g.header, "key"); {
	case err != nil:
		return fmt.Errorf("header: %w", err)
	case g.registrable():
		return fmt.Errorf("host: %s would hand the key to anybody with such a host; name the service's own", g.host)
	case len(g.agents) == 0:
		return errors.New(`agents: a grant with a key must say whose it is, as in agents = ["scout"]`)
	}
	if len(g.methods) == 0 {
		g.methods = readMethods()
	}
	return nil
}

// compileAll returns the grants by name.
func compileAll(s *squadv1.Settings) (list []*Grant, err error) {
	if len(s.GetGrants()) > maxGrants {
		return nil, fmt.Errorf("grants: a plane can have %d; remove some, or join hosts as *.domain", maxGrants)
	}
	for _, name := range slices.Sorted(maps.Keys(s.GetGrants())) {
		g, err := compile(name, s.GetGrants()[name])
		if err != nil {
			return nil, fmt.Errorf("grants.%s.%w", name, err)
		}
		list = append(list, g)
	}
	return list, nil
}

// rank orders the grants that allow a request: a key first, then the narrower host and path.
func (g *Grant) rank(t Target) []int {
	rank := []int{min(len(g.Key), 1), len(strings.TrimPrefix(g.host, "*")), 0}
	for _, prefix := range g.paths {
		if t.Under(prefix) {
			rank[2] = max(rank[2], len(prefix))
		}
	}
	return rank
}

func (g *Grant) serves(agent string) bool {
	return len(g.agents) == 0 || slices.Contains(g.agents, agent)
}

// summary says what the grant allows.
func (g *Grant) summary() string {
	parts := []string{cmp.Or(strings.Join(g.methods, " "), "any method")}
	if g.Tunnel {
		parts[0] = "tunnel"
	}
	if len(g.paths) > 0 {
		parts[0] += " under " + strings.Join(g.paths, " ")
	}
	if g.Key != "" {
		parts = append(parts, "with the key "+g.Key)
	}
	if g.Private {
		parts = append(parts, "private")
	}
	return strings.Join(parts, ", ")
}

func (g *Grant) settings() *squadv1.GrantSettings {
	s := &squadv1.GrantSettings{Host: new(g.hosts()), Paths: g.paths, Methods: g.methods, Agents: g.agents}
	if g.Key != "" {
		s.Key, s.Header = new(g.Key), new(g.header)
	}
	if g.Private {
		s.Private = new(true)
	}
	if g.Tunnel {
		s.Tunnel = new(true)
	}
	return s
}
