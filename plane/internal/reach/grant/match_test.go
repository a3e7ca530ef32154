package grant

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// The words are few and begin or end like each other, so that near misses are common.
var (
	someLabels   = rapid.SliceOfN(rapid.SampledFrom([]string{"a", "ba"}), 0, 2)
	someSegments = rapid.SliceOfN(rapid.SampledFrom([]string{"v1", "v10"}), 0, 2)
	somePort     = rapid.SampledFrom([]string{"", "", "443", "8443"})
	someMethod   = rapid.SampledFrom([]string{"GET", "POST"})
	someAgent    = rapid.SampledFrom([]string{"scout", "other"})
)

// wish is a grant as its writer means it: in whole labels and segments.
type wish struct {
	Labels, Segments, Methods, Agents []string
	Wild, Keyed                       bool
	Port                              string
}

func hostOf(labels []string, port string) string {
	return strings.TrimSuffix(strings.Join(append(slices.Clone(labels), "site.test"), ".")+":"+port, ":")
}

func (w wish) settings() *squadv1.GrantSettings {
	s := &squadv1.GrantSettings{Host: new(hostOf(w.Labels, w.Port)), Methods: w.Methods, Agents: w.Agents}
	if w.Wild {
		s.Host = new("*." + s.GetHost())
	}
	if len(w.Segments) > 0 {
		s.Paths = []string{"/" + strings.Join(w.Segments, "/")}
	}
	if w.Keyed {
		s.Key = new("KEY")
	}
	return s
}

func (w wish) allows(agent, method, scheme, port string, labels, segments []string) bool {
	among := func(list []string, word string) bool { return len(list) == 0 || slices.Contains(list, word) }
	extra := len(labels) - len(w.Labels)
	port = cmp.Or(port, map[string]string{"http": "80", "https": "443"}[scheme])
	return extra >= 0 && w.Wild == (extra > 0) && slices.Equal(labels[extra:], w.Labels) &&
		(port == w.Port || w.Port == "" && port != "8443") &&
		len(segments) >= len(w.Segments) && slices.Equal(segments[:len(w.Segments)], w.Segments) &&
		among(w.Agents, agent) && among(w.Methods, method) &&
		(!w.Keyed || scheme == "https" && (len(w.Methods) > 0 || method == "GET"))
}

func TestARequestPassesExactlyWhenAGrantMeansIt(t *testing.T) {
	wishes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) wish {
		w := wish{
			Labels: someLabels.Draw(t, "labels"), Segments: someSegments.Draw(t, "segments"), Port: somePort.Draw(t, "port"),
			Methods: rapid.SliceOfN(someMethod, 0, 1).Draw(t, "methods"), Agents: rapid.SliceOfN(someAgent, 0, 1).Draw(t, "agents"),
			Wild: rapid.Bool().Draw(t, "wild"),
		}
		w.Keyed = len(w.Agents) > 0 && rapid.Bool().Draw(t, "keyed")
		return w
	}), 1, 10)
	rapid.Check(t, func(t *rapid.T) {
		meant, s := map[string]wish{}, &squadv1.Settings{Grants: map[string]*squadv1.GrantSettings{}}
		for i, w := range wishes.Draw(t, "grants") {
			meant[fmt.Sprint(i)], s.Grants[fmt.Sprint(i)] = w, w.settings()
		}
		list, err := compileAll(s)
		if err != nil {
			t.Fatal(err)
		}
		g := &Grants{lender: func(agent string) string { return map[string]string{"worker": "scout"}[agent] }}
		g.list.Store(&list)

		for range 30 {
			agent, method, scheme := someAgent.Draw(t, "agent"), someMethod.Draw(t, "method"), rapid.SampledFrom([]string{"https", "http"}).Draw(t, "scheme")
			labels, segments, port := someLabels.Draw(t, "labels"), someSegments.Draw(t, "segments"), somePort.Draw(t, "port")
			// Each of these spells the same request.
			host := rapid.SampledFrom([]string{hostOf(labels, port), strings.ToUpper(hostOf(labels, port)), strings.Replace(hostOf(labels, port), "test", "test.", 1)}).Draw(t, "host")
			var path strings.Builder
			for _, segment := range segments {
				path.WriteString(rapid.SampledFrom([]string{"/v", "/./v", "/v1/../v", "/%76", "/v10/%2e%2E/v"}).Draw(t, "spelling") + segment[1:])
			}
			u, err := url.Parse(scheme + "://" + host + path.String())
			if err != nil {
				t.Fatal(err)
			}

			allowed, keyed := false, false
			for _, w := range meant {
				if w.allows(agent, method, scheme, port, labels, segments) {
					allowed, keyed = true, keyed || w.Keyed
				}
			}
			got, err := g.Match(agent, method, u)
			if allowed != (err == nil) || allowed && (!meant[got.Name].allows(agent, method, scheme, port, labels, segments) || keyed != (got.Key != "")) {
				t.Fatalf("%s %s %s: got %+v, %v; want allowed %t, keyed %t", agent, method, u, got, err, allowed, keyed)
			}
			if _, borrowed := g.Match("worker", method, u); agent == "scout" && (borrowed == nil) != (allowed && method == "GET") {
				t.Fatalf("%s %s: its lender is allowed %t, and a borrower got %v", method, u, allowed, borrowed)
			}
		}
	})
}
