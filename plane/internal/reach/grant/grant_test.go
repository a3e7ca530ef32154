package grant

import (
	"errors"
	"io"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func parsed(toml string) ([]*Grant, error) {
	s := &squadv1.Settings{}
	if err := settings.Apply(s, []byte(toml)); err != nil {
		return nil, err
	}
	return compileAll(s)
}

// The grants have no network, so a decision that looked a name up would panic.
func TestMatch(t *testing.T) {
	list, err := parsed(`[grants]
		wide = {host = " *.Site.Test. "}
		keyed = {host = "api.site.test", paths = ["/v1/"], key = "k", agents = ["Scout"]}
		docs = {host = "bücher.test:8443", paths = ["/docs"], methods = ["get"]}
		only = {host = "only.test", key = "k", agents = ["scout"]}
		pipe = {host = "pipe.test", tunnel = true}`)
	if err != nil {
		t.Fatal(err)
	}
	g := &Grants{lender: func(agent string) string { return map[string]string{"worker": "scout"}[agent] }}
	g.list.Store(&list)
	for request, want := range map[string]string{
		"scout GET https://API.site.test./v1/x":              "keyed",
		"scout GET https://api.site.test/v1/%2E%2e/v2":       "wide",
		"scout POST https://api.site.test/v1/x":              "wide",
		"other GET https://api.site.test/v1/x":               "wide",
		"scout GET https://site.test/":                       "no_matching_host",
		"scout GET https://offsite.test/":                    "no_matching_host",
		"scout GET https://a.site.test:22/":                  "no_matching_port",
		"scout GET https://xn--bcher-kva.test:8443/%64ocs":   "docs",
		"scout GET https://bücher.test:8443/docs2":           "no_matching_path",
		"scout GET https://bücher.test:8443/docs/..;/x":      "no_matching_path",
		"scout GET https://bücher.test:8443/docs/%252e%252e": "no_matching_path",
		"scout GET https://bücher.test:8443/docs/%5c..%5cx":  "no_matching_path",
		"scout GET http://only.test/":                        "key_needs_https",
		"scout PUT https://only.test/":                       "no_matching_method",
		"scout GET http://127.1/":                            "bad_request",
		"worker GET https://only.test/":                      "only",
		"worker POST https://a.site.test/":                   "no_matching_method",
	} {
		words := strings.Fields(request)
		u, _ := url.Parse(words[2])
		grant, err := g.Match(words[0], words[1], u)
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			grant = &Grant{Name: string(refusal.Reason)}
		}
		if grant.Name != want {
			t.Errorf("%s: %s, want %s", request, grant.Name, want)
		}
	}
	if pipe := (Target{Host: "pipe.test", Port: "443"}); g.Mode("scout", pipe) != Tunnelled || g.Mode("worker", pipe) != Inspected {
		t.Error("a tunnel is for its own agents, and a borrower's traffic must be inspected")
	}
}

func TestUnsafeGrantsAreRefused(t *testing.T) {
	for grant, want := range map[string]string{
		`host = "*", key = "K", agents = ["a"]`:                     "host: * would hand the key",
		`host = "*.github.io", key = "K", agents = ["a"]`:           "would hand the key",
		`host = "a.test", key = "K"`:                                "agents: a grant with a key",
		`host = "a.test", key = "K", agents = ["a"], tunnel = true`: "tunnel:",
		`host = "a.test", key = "K", agents = ["a"], header = "X"`:  "{key}",
		`host = "https://a.test"`:                                   "no scheme",
		`host = "a.*.test"`:                                         "not a host name",
		`host = "a.test:99999"`:                                     "not a port",
		`host = "a.test", paths = ["/a/*"]`:                         "not a prefix",
		`host = "a.test", methods = ["GTE"]`:                        "not a method",
		`paths = ["/"]`:                                             "grants.g.host",
	} {
		if _, err := parsed("grants.g = {" + grant + "}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", grant, err, want)
		}
	}
}

func TestAKeySplitAcrossReadsOfAFrameIsMasked(t *testing.T) {
	key, _ := NewKey(Bearer, "secret")
	from := iotest.OneByteReader(strings.NewReader("\x81\x03sec\x81\x08a secret"))
	if got, err := io.ReadAll(newFrames(key.secrets, from)); string(got) != "\x81\x03sec\x81\x08a ******" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzFrames(f *testing.F) {
	f.Add("\x81\x06secret\x81\x03sec")
	f.Add("\x82\x7e\x00\x02ab\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff")
	key, _ := NewKey(Bearer, "secret")
	f.Fuzz(func(t *testing.T, in string) {
		out, _ := io.ReadAll(newFrames(key.secrets, strings.NewReader(in)))
		for i, c := range out {
			if c != in[i] && c != '*' {
				t.Fatalf("%q became %q", in, out)
			}
		}
	})
}

func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"https://a.test/x/../%2e%2E/y", "http://[::1]:80//a/./b%2f..", "https://A.test./a b/é", "http://0\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		u, err := url.Parse(typed)
		if err != nil {
			return
		}
		if judged, err := TargetOf(u); err == nil {
			if sent, err := TargetOf(judged.URL("")); err != nil || sent != judged {
				t.Fatalf("judged %+v, and sent %+v (%v)", judged, sent, err)
			}
		}
	})
}
