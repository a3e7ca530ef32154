package proxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/reach/grant"
)

func TestARefusalSaysWhyAndReachesNoHost(t *testing.T) {
	f := start(t, httptest.NewTLSServer, func(http.ResponseWriter, *http.Request) { t.Error("the host was reached") })
	for _, c := range []struct {
		grant string
		want  grant.Reason
	}{{"", grant.NoHost}, {"methods = ['POST']", grant.NoMethod}, {"paths = ['/open']", grant.NoPath}} {
		if c.grant != "" {
			f.grant(c.grant)
		}
		resp := f.get("1.1", true)
		_ = resp.Body.Close()
		if got := resp.Header.Get(grant.ReasonHeader); resp.StatusCode != http.StatusForbidden || got != string(c.want) {
			t.Errorf("%q: %s, %s", c.grant, resp.Status, got)
		}
	}
}

func TestTheHostGetsTheKeyAndTheClientDoesNot(t *testing.T) {
	f := start(t, httptest.NewTLSServer, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	})
	f.grant(keyed)
	resp := f.get("1.1", true)
	defer resp.Body.Close()
	if got, err := io.ReadAll(resp.Body); string(got) != "Bearer "+strings.Repeat("*", len(key)) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAHostThatIsDownIsABadGateway(t *testing.T) {
	f := start(t, httptest.NewServer, nil)
	f.grant("")
	f.host.Close()
	resp := f.get("1.1", false)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusBadGateway {
		t.Error(resp.Status)
	}
}
