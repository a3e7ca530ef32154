package e2e

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakegithub"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	reachCanary = "canary-7f3a9c1e5b2d4086"
	// The test's servers are on the plane's loopback, which the sandbox would take for its own.
	reachProxied = "export no_proxy= NO_PROXY=; "
)

// reachSite is a server outside the sandbox.
type reachSite struct {
	url, host string
	hits      atomic.Int32
	auth      atomic.Value
	// next lets /events send its second event.
	next chan struct{}
}

func reachServe(t *testing.T, start func(http.Handler) *httptest.Server) *reachSite {
	site := &reachSite{next: make(chan struct{})}
	const deb = "not really a package"
	server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		site.hits.Add(1)
		auth := r.Header.Get("Authorization")
		site.auth.Store(auth)
		switch filepath.Base(r.URL.Path) {
		case "echo":
			w.Header().Set("X-Echo", auth)
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			fmt.Fprintf(zipped, "you sent %s.", auth)
			_ = zipped.Close()
		case "401":
			w.WriteHeader(http.StatusUnauthorized)
		case "429":
			w.WriteHeader(http.StatusTooManyRequests)
		case "away":
			http.Redirect(w, r, r.FormValue("to"), http.StatusFound)
		case "events":
			fmt.Fprint(w, "data: first\n\n")
			w.(http.Flusher).Flush()
			select {
			case <-site.next:
				fmt.Fprint(w, "data: second\n\n")
			case <-r.Context().Done():
			}
		case "socket":
			if conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover}); err == nil {
				_, said, _ := conn.Read(r.Context())
				_ = conn.Write(r.Context(), websocket.MessageText, fmt.Appendf(nil, "%s %s can", auth, said))
				_, _, _ = conn.Read(r.Context())
			}
		case "count":
			n, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, "got ", n)
		case "Packages":
			fmt.Fprintf(w, "Package: demo\nVersion: 1\nArchitecture: all\nFilename: demo.deb\nSize: %d\nSHA256: %x\n", len(deb), sha256.Sum256([]byte(deb)))
		case "demo.deb":
			fmt.Fprint(w, deb)
		default:
			if strings.HasPrefix(r.URL.Path, "/debian/") {
				w.WriteHeader(http.StatusNotFound)
			}
			fmt.Fprint(w, "saw ", r.Method, " ", r.RequestURI)
		}
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	site.url, site.host = server.URL, server.Listener.Addr().String()
	return site
}

// reachBox is a plane whose agent scout has a running sandbox.
type reachBox struct {
	*planetest.Plane
	github *fakegithub.Server
}

// sh returns all that a script printed, however it ended.
func (b reachBox) sh(format string, args ...any) string {
	out := b.Try("sh", "scout", "--", "bash", "-c", reachProxied+fmt.Sprintf(format, args...))
	return out.Stdout + out.Stderr
}

func (b reachBox) feed() string { return b.Squad("logs", "--no-follow") }

func TestReach(t *testing.T) {
	t.Parallel()
	b := reachBox{planetest.Start(t, planetest.Obey), fakegithub.Start(t, reachCanary)}
	b.Squad("new", "scout")
	b.Configure(fmt.Sprintf("[web]\nca_bundle = %q", b.github.CAFile))
	b.Begin(strings.NewReader(reachCanary), "key", "set", "CANARY").Wait()
	for _, step := range []struct {
		name string
		run  func(*testing.T, reachBox)
	}{
		{"refusals", reachRefusals}, {"clients", reachClients}, {"keys", reachKeys}, {"streams", reachStreams},
		{"tunnel", reachTunnel}, {"ask", reachAsk}, {"git", repoGit}, {"api", repoAPI}, {"services", reachServices},
		{"canary", reachCanaryIsNowhere},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(t, b) })
	}
}

func reachRefusals(t *testing.T, b reachBox) {
	site := reachServe(t, httptest.NewTLSServer)
	planetest.Contains(t, b.sh("curl -si '%s/repos?sig=hush'", site.url), "403 Forbidden", "no_matching_host", "/reach "+site.host)
	planetest.Contains(t, b.sh("curl -s --noproxy '*' %s; echo exit $?; ls /sys/class/net | xargs", site.url), "exit 7\nlo\n")

	b.Configure(fmt.Sprintf("[grants.site]\nhost = %q\npaths = ['/open']\nmethods = ['get']", site.host))
	planetest.Contains(t, b.sh("curl -s %s/open", site.url), "private_address")
	b.Squad("config", "set", "grants.site.private", "true")
	for request, reason := range map[string]string{
		"%s/opened": "no_matching_path", "--path-as-is %s/open/%%2e%%2e/shut": "no_matching_path", "%s/open/..%%2fshut": "no_matching_path",
		"-d x %s/open": "no_matching_method", "-H 'X-HTTP-Method-Override: DELETE' %s/open": "no_matching_method",
		"-H 'Host: other.invalid' %s/open": "host_mismatch",
	} {
		planetest.Contains(t, b.sh("curl -s "+request, site.url), reason)
	}
	if n := site.hits.Load(); n != 0 {
		t.Errorf("%d refused requests reached the server", n)
	}
	planetest.Contains(t, b.sh("curl -s --path-as-is '%[1]s/x/../open/a%%2Fb?q=1;2' %[1]s/open/401 %[1]s/open/429", site.url), "saw GET /open/a%2Fb?q=1;2")
	feed := b.feed()
	planetest.Contains(t, feed, "✗ denied GET "+site.host+"/repos — no_matching_host", "✗ 401 GET "+site.host+"/open/401", "✗ 429 GET")
	planetest.Lacks(t, feed, "hush", "a%2Fb")
}

func reachClients(t *testing.T, b reachBox) {
	site, plain := reachServe(t, httptest.NewTLSServer), reachServe(t, httptest.NewServer)
	b.Squad("do", "/reach", site.url)
	b.Squad("do", "/reach", plain.host, "read")
	planetest.Contains(t, b.sh(`python3 -c "
import ssl, urllib.request
strict = ssl.create_default_context(); strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen('%s/python', context=strict).read())"
env -i curl -s -x $HTTPS_PROXY %[1]s/system-store; curl -sp %s/connect`, site.url, plain.url), "saw GET /python", "saw GET /system-store", "saw GET /connect")
	// The image has no Node. The file that Node is told to add must be enough by itself.
	planetest.Contains(t, b.sh(`curl -s --cacert "$NODE_EXTRA_CA_CERTS" --capath /nowhere %s/node`, site.url), "saw GET /node")
	for _, from := range []string{site.url, plain.url} {
		planetest.Contains(t, b.sh(`cd $(mktemp -d); mkdir -p lists/partial; echo 'deb [trusted=yes] %s/debian ./' >list; : >status
			apt="apt-get -q -o Dir::Etc::SourceList=$PWD/list -o Dir::Etc::SourceParts=- -o Dir::State::Lists=$PWD/lists -o Dir::State::status=$PWD/status -o Dir::Cache=$PWD"
			$apt update && $apt download demo && cat demo_1_all.deb`, from), "not really a package")
	}
	b.Squad("wake", "$ "+reachProxied+"curl -s "+site.url+"/{1,2,3}")
	planetest.Contains(t, b.feed(), site.host+" ×3")
}

func reachKeys(t *testing.T, b reachBox) {
	site, other := reachServe(t, httptest.NewTLSServer), reachServe(t, httptest.NewTLSServer)
	b.Squad("do", "/reach", other.host)
	b.Configure(fmt.Sprintf("[grants.keyed]\nhost = %q\nkey = 'CANARY'\nagents = ['scout']\nprivate = true", site.host))
	stars := strings.Repeat("*", len(reachCanary))
	planetest.Contains(t, b.Squad("wake", "$ "+reachProxied+"curl -si -H 'Authorization: Bearer placeholder' "+site.url+"/echo"), "X-Echo: Bearer "+stars, "you sent Bearer "+stars+".")
	if got := site.auth.Load(); got != "Bearer "+reachCanary {
		t.Errorf("the host got %q", got)
	}
	planetest.Contains(t, b.sh("curl -s -d x %s/write", site.url), "no_matching_method")
	if b.sh("curl -sL '%s/away?to=%s/there'", site.url, other.url); other.auth.Load() != "" {
		t.Errorf("after a redirect, the other host got %q", other.auth.Load())
	}

	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(t.TempDir(), "wsclient"), "./testdata/wsclient")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	b.Squad("cp", build.Args[5], "scout:wsclient")
	planetest.Contains(t, b.sh("./wsclient %s/socket hello; ./wsclient %s/socket hi", other.url, site.url), "hello can", "got 403")
	b.Squad("config", "set", "grants.keyed.methods", "GET,POST")
	// The message ends as the key begins, and must not be held back for that.
	planetest.Contains(t, b.sh("./wsclient %s/socket hi; rm wsclient", site.url), "Bearer "+stars+" hi can")

	b.Squad("config", "set", "grants.keyed.header", "Authorization: Basic me:{key}")
	planetest.Contains(t, b.Squad("wake", "$ "+reachProxied+"curl -s "+site.url+"/echo"), "you sent Basic *****")
	if got := site.auth.Load(); got != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+reachCanary)) {
		t.Errorf("the host got %q", got)
	}
	b.Squad("config", "set", "grants.keyed.agents", "somebody-else")
	planetest.Contains(t, b.sh("curl -s %s/echo", site.url), "no_matching_port")
}

func reachStreams(t *testing.T, b reachBox) {
	site := reachServe(t, httptest.NewTLSServer)
	b.Squad("do", "/reach", site.host)
	listen := func(version string) *planetest.Run {
		run := b.Begin(nil, "sh", "scout", "--", "curl", "-sN", "--no-alpn", version, "--noproxy", "", site.url+"/events")
		run.Await("data: first")
		return run
	}
	run := listen("--http1.1")
	site.next <- struct{}{}
	planetest.Contains(t, run.Wait().Stdout, "data: second")
	planetest.Contains(t, b.sh("head -c 30000000 /dev/zero | curl -s -T - %s/count", site.url), "got 30000000")

	chunked, unframed := listen("--http1.1"), listen("--http1.0")
	b.Squad("do", "/reach", "drop", site.host)
	if chunked.Wait().Status == 0 || unframed.Wait().Status == 0 {
		t.Error("a stream that was cut off looked complete")
	}
}

func reachTunnel(t *testing.T, b reachBox) {
	site := reachServe(t, httptest.NewTLSServer)
	b.Configure(fmt.Sprintf("[grants.tunnel]\nhost = %q\ntunnel = true", site.host))
	planetest.Contains(t, b.sh("curl -sS %s", site.url), "403")
	b.Squad("config", "set", "grants.tunnel.private", "true")
	b.Squad("cp", b.github.CAFile, "scout:site.pem")
	// Only the host's own certificate will do now.
	planetest.Contains(t, b.sh("curl -s --cacert site.pem %s/through; curl -s %[1]s; echo ' exit' $?", site.url), "saw GET /through exit 60")
}

func reachAsk(t *testing.T, b reachBox) {
	site := reachServe(t, httptest.NewTLSServer)
	ask := func(line string) string { return fmt.Sprintf(`call console_command {"command":%q}`, line) }
	run := b.Begin(nil, "wake", ask("/reach "+site.host+" read"))
	b.Squad("deny", b.AwaitCard("scout").GetId())
	planetest.Contains(t, run.Wait().Stdout+b.sh("curl -s %s", site.url), "Denied", "no_matching_port")

	run = b.Begin(nil, "wake", ask("/reach "+site.host+" read"))
	card := b.AwaitCard("scout")
	planetest.Contains(t, card.GetTitle(), site.host)
	b.Squad("approve", card.GetId())
	planetest.Contains(t, run.Wait().Stdout+b.sh("curl -s %s/now", site.url), "Open for scout", "saw GET /now")
	planetest.Contains(t, b.Squad("wake", ask("/reach "+site.host+" read")), "already open")
	for _, line := range []string{"/reach *", "/reach " + site.host + " all", "/repo " + b.github.URL + "/acme/widget"} {
		planetest.Contains(t, b.Squad("wake", ask(line)), "Refused")
	}
}

func reachServices(t *testing.T, b reachBox) {
	ctx, grants, repos := t.Context(), squadv1.NewReachServiceClient(b.Conn), squadv1.NewRepoServiceClient(b.Conn)
	b.Squad("new", "second")
	for _, agent := range []string{"scout", "second"} {
		_, err := grants.OpenGrant(ctx, &squadv1.OpenGrantRequest{Agent: agent, Target: "PyPI"})
		planetest.Must(t, err)
	}
	_, err := grants.CloseGrant(ctx, &squadv1.CloseGrantRequest{Agent: "scout", Target: "pypi"})
	planetest.Must(t, err)
	listed, err := grants.ListGrants(ctx, &squadv1.ListGrantsRequest{Agent: "second"})
	planetest.Must(t, err)
	planetest.Contains(t, listed.String(), "files.pythonhosted.org", "GET HEAD")
	planetest.Lacks(t, listed.String(), "scout")

	held, err := repos.HoldRepo(ctx, &squadv1.HoldRepoRequest{Agent: "second", Repo: b.github.URL + "/acme/widget", Branches: []string{"fix/*"}})
	planetest.Must(t, err)
	all, err := repos.ListRepos(ctx, &squadv1.ListReposRequest{})
	planetest.Must(t, err)
	if held.GetRepo().GetProblem() != "" || len(all.GetRepos()) != 2 || all.GetRepos()[1].GetSettings().GetBranches()[0] != "fix/*" {
		t.Errorf("holding gave %v, and the list is %v", held, all)
	}
	// A grant left with no agent would serve them all.
	b.Squad("rm", "second", "--purge", "--yes")
	planetest.Lacks(t, b.Squad("config", "export"), "pypi", "second")
}

func reachCanaryIsNowhere(t *testing.T, b reachBox) {
	places := map[string]string{
		"sandbox":    b.sh("env; cat /proc/[0-9]*/{environ,cmdline} /.squad-ca.pem; find ~ /tmp /etc -type f -size -1000k -exec cat {} +"),
		"transcript": b.Squad("transcript", "--json"), "feed": b.feed(), "export": b.Squad("config", "export"),
		"commands": b.Squad("do", "/reach") + b.Squad("do", "/repo") + b.Squad("do", "/info") + b.Squad("key", "ls"),
	}
	planetest.Contains(t, places["sandbox"], "HTTPS_PROXY=", "[remote \"origin\"]")
	for i, r := range b.Model.Requests() {
		places[fmt.Sprint("model request ", i)] = string(r.Body)
	}
	// The sandbox outlives the plane, and still trusts the proxy.
	b.sh("touch /tmp/same-container")
	b.Restart(syscall.SIGTERM)
	planetest.Contains(t, b.sh("ls /tmp; git -C widget ls-remote"), "same-container", "refs/heads/main")
	places["log"] = b.Log()
	planetest.Must(t, filepath.WalkDir(b.State, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var raw []byte
			raw, err = os.ReadFile(path)
			places[path] = string(raw)
		}
		return err
	}))
	for place, content := range places {
		for _, user := range []string{"", "me:", "x-access-token:"} {
			if strings.Contains(content, reachCanary) || strings.Contains(content, base64.RawStdEncoding.EncodeToString([]byte(user+reachCanary))) {
				t.Fatalf("the secret is in the %s", place)
			}
		}
	}
}
