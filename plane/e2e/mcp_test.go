package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/planetest"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// mcpAgent is an agent whose model does as it is told.
type mcpAgent struct {
	t    *testing.T
	p    *planetest.Plane
	name string
}

func mcpNewAgent(t *testing.T, p *planetest.Plane, name string) mcpAgent {
	_, err := squadv1.NewAgentServiceClient(p.Conn).CreateAgent(t.Context(), &squadv1.CreateAgentRequest{Name: name})
	planetest.Must(t, err)
	return mcpAgent{t, p, name}
}

// do returns a command's answer, or its failure.
func (a mcpAgent) do(line string) string {
	resp, err := squadv1.NewCommandServiceClient(a.p.Conn).RunCommand(a.t.Context(), &squadv1.RunCommandRequest{Agent: a.name, Line: line})
	if err != nil {
		return err.Error()
	}
	return resp.GetOutput()
}

func (a mcpAgent) call(tool, arguments string) string {
	return a.p.Squad("wake", a.name, "call "+tool+" "+arguments)
}

// approved makes a call that must raise a card, and says yes to it once look has seen it.
func (a mcpAgent) approved(tool, arguments string, look func(*squadv1.Approval)) string {
	run := a.p.Begin(nil, "wake", a.name, "call "+tool+" "+arguments)
	card := a.p.AwaitCard(a.name)
	if look != nil {
		look(card)
	}
	a.p.Squad("approve", card.GetId())
	return run.Wait().Stdout
}

func mcpAsk(line string) (tool, arguments string) {
	return "console_command", fmt.Sprintf(`{"command":%q}`, line)
}

// offered takes a turn, and returns the MCP tools that the model was sent, and their bytes.
func (a mcpAgent) offered() (names []string, sent string) {
	a.p.Squad("wake", a.name, "hello")
	var body struct{ Tools json.RawMessage }
	planetest.Must(a.t, json.Unmarshal(a.p.LastRequest().Body, &body))
	return slices.DeleteFunc(slices.Clone(a.p.LastRequest().Tools), func(name string) bool { return !strings.Contains(name, "mcp_") }), string(body.Tools)
}

// mcpNoCanary fails if a secret of these tests shows anywhere.
func mcpNoCanary(t *testing.T, p *planetest.Plane, agent string) {
	t.Helper()
	raw, err := os.ReadFile(filepath.Join(p.State, store.FileName))
	planetest.Must(t, err)
	places := map[string]string{"store": string(raw), "log": p.Log(), "shelf": p.Squad("mcp", "ls", "--json"), "transcript": p.Squad("transcript", agent)}
	for _, r := range p.Model.Requests() {
		places["model"] += string(r.Body)
	}
	for place, content := range places {
		if strings.Contains(content, "canary") {
			t.Errorf("a secret is in the %s", place)
		}
	}
}

func TestMCPRemoteServers(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)

	for i, kind := range []string{mcpOld, mcpNew, "sse"} {
		t.Run(kind, func(t *testing.T) {
			name := fmt.Sprint("s", i)
			peer, a := mcpServe(t, kind, nil), mcpNewAgent(t, p, name)
			planetest.Contains(t, a.do("/mcp add "+name+" "+peer.URL), "2 tools", "__read   autonomous", "__write  confirm")
			planetest.Contains(t, a.call("mcp__"+name+"__read", "{}"), `source="mcp:`+name, "the note")
			planetest.Contains(t, p.LastRequest().System, "Notes are short.")

			peer.restart()
			planetest.Contains(t, a.approved("mcp__"+name+"__write", `{"text":"x"}`, nil), "wrote x")
			a.do("/tools mcp__" + name + "__write autonomous")
			planetest.Contains(t, a.call("mcp__"+name+"__write", `{"text":"and die"}`), "outcome is unknown")
			planetest.Contains(t, a.call("mcp__"+name+"__write", `{"text":"y"}`), "wrote y")
			if n := peer.writes.Load(); n != 3 {
				t.Errorf("three calls acted %d times", n)
			}
			a.do("/mcp forget " + name)
			planetest.Lacks(t, p.Squad("config", "export"), peer.URL, "mcp__")
		})
	}

	t.Run("one bad tool or server costs only itself", func(t *testing.T) {
		good, bad, a := mcpServe(t, mcpNew, nil), mcpServe(t, mcpOld, nil), mcpNewAgent(t, p, "lazy")
		long := strings.Repeat("long", 18)
		for _, name := range []string{"a.b", "a_b", long + "1", long + "2"} {
			good.add(name, `{"type":"object"}`)
		}
		good.add("circle", `{"type":"object","$ref":"#"}`)
		bad.down.Store(true)
		p.Configure(fmt.Sprintf("mcp.good.url = %q\nmcp.bad.url = %q\nagents.lazy.mcp = ['good', 'bad']", good.URL, bad.URL))
		planetest.Contains(t, a.do("/mcp"), "not contacted yet")
		if n := good.requests.Load(); n > 0 {
			t.Errorf("%d requests before any turn", n)
		}
		names, before := a.offered()
		if len(names) != 6 {
			t.Fatalf("offered %q", names)
		}
		planetest.Contains(t, p.LastRequest().System, "bad is not working")
		planetest.Contains(t, p.Squad("transcript", "lazy"), "The MCP server bad: it answered HTTP 503")
		planetest.Contains(t, p.Squad("logs", "lazy", "--no-follow"), "bad: it answered HTTP 503", `set aside "circle"`)
		planetest.Contains(t, a.call(names[0], "{}"), "ran a.b", "not shown: it is damaged")
		if n := len(p.LastRequest().Last().Images); n != 1 {
			t.Errorf("the model got %d pictures", n)
		}

		good.down.Store(true)
		p.Restart(syscall.SIGTERM)
		if _, after := a.offered(); after != before {
			t.Errorf("the tools changed from\n%s\nto\n%s", before, after)
		}
		planetest.Contains(t, a.call("mcp__good__read", "{}"), "The MCP server good failed", "503")
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }))
		defer site.Close()
		planetest.Contains(t, a.do("/mcp add site "+site.URL), "answered with a web page")
		bad.down.Store(false)
		planetest.Eventually(t, "the tools of a server that is back", func() bool {
			names, _ := a.offered()
			return slices.Contains(names, "mcp__bad__read")
		})
	})

	t.Run("dozens of tools are searched", func(t *testing.T) {
		peer, a := mcpServe(t, mcpNew, nil), mcpNewAgent(t, p, "finder")
		for i := range 50 {
			peer.add(fmt.Sprint("chore", i), `{"type":"object"}`)
		}
		a.do("/mcp add many " + peer.URL)
		if names, _ := a.offered(); fmt.Sprint(names) != "[search_mcp_tools describe_mcp_tool run_mcp_tool]" {
			t.Errorf("offered %q", names)
		}
		planetest.Contains(t, a.call("search_mcp_tools", `{"query":"write notes"}`), "mcp__many__write")
		planetest.Contains(t, a.call("run_mcp_tool", `{"id":"mcp__many__write","args":{"text":5}}`), "schema of mcp__many__write")
		answer := a.approved("run_mcp_tool", `{"id":"mcp__many__write","args":{"text":"z"}}`, func(card *squadv1.Approval) {
			planetest.Contains(t, card.GetTitle(), `run mcp__many__write: {"text":"z"}`)
		})
		planetest.Contains(t, answer, "wrote z")
		planetest.Lacks(t, answer, "edited")
	})

	t.Run("an ask is no way out", func(t *testing.T) {
		peer, a := mcpServe(t, mcpNew, nil), mcpNewAgent(t, p, "asker")
		tool, arguments := mcpAsk("/mcp add asked " + peer.URL)
		a.approved(tool, arguments, func(card *squadv1.Approval) {
			if planetest.Contains(t, card.GetTitle(), peer.URL); peer.requests.Load() > 0 {
				t.Error("it was contacted before the yes")
			}
		})
		planetest.Contains(t, a.do("/mcp asked"), "__read   confirm")

		p.Squad("config", "unset", "mcp.asked.approved")
		before := peer.requests.Load()
		a.call(mcpAsk("/mcp login asked"))
		if planetest.Contains(t, a.do("/mcp asked"), "is not contacted"); peer.requests.Load() != before {
			t.Error("it was contacted with neither a grant nor a yes")
		}
		a.do("/reach " + peer.URL)
		planetest.Contains(t, a.call(mcpAsk("/mcp add second "+peer.URL)), "Done")
		planetest.Contains(t, a.do("/mcp second"), "2 tools")

		for _, line := range []string{"add asked " + peer.URL + "/other", "add third " + peer.URL + " key=DOCS_TOKEN", `add {"mcpServers":{}}`, "logout asked", "forget asked"} {
			planetest.Contains(t, a.call(mcpAsk("/mcp "+line)), "Refused")
		}
		planetest.Lacks(t, a.do("/mcp"), "third", "/other")
		planetest.Contains(t, p.Squad("transcript", "asker"), "type: /mcp add third "+peer.URL+" key=••••")
	})

	t.Run("a file's credentials become secrets", func(t *testing.T) {
		peer, a := mcpServe(t, mcpOld, nil), mcpNewAgent(t, p, "filer")
		file := fmt.Sprintf(`{"mcpServers": {"My Notes": {"type": "http", "url": %q, "headers": {"Authorization": "Bearer canary-1"}}}}`, peer.URL)
		out := p.Begin(strings.NewReader("\ufeff// mine\r\n"+file), "mcp", "import", "-").Wait()
		planetest.Contains(t, out.Stdout+out.Stderr, "On the shelf: my-notes.", "MCP_MY_NOTES__AUTHORIZATION")
		tool, arguments := mcpAsk("/mcp my-notes")
		a.approved(tool, arguments, nil)
		planetest.Contains(t, a.do("/mcp add "+file), "filer has: my-notes")
		planetest.Contains(t, a.call("mcp__my-notes__read", "{}"), "for Bearer ********")
		planetest.Contains(t, a.do("/mcp add typo "+peer.URL+" key=canary-2"), "the name of a secret")
		planetest.Contains(t, a.do("/mcp add my-notes "+peer.URL+"/other"), "another server")
		planetest.Contains(t, p.Refused("config", "set", "mcp.my-notes.headers.X-Api-Key", "canary-3"), "looks like a secret")
		mcpNoCanary(t, p, "filer")
		a.do("/mcp forget my-notes")
		planetest.Lacks(t, p.Squad("key", "ls"), "MCP_")
	})
}

func TestMCPCommandServerRunsInTheSandbox(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "notes")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./testdata/mcpserver")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	p := planetest.Start(t, planetest.Obey, planetest.Env("DOCS_TOKEN=canary-1"))
	a := mcpNewAgent(t, p, "scout")
	p.Squad("cp", binary, "scout:")
	running := func(want int) {
		t.Helper()
		planetest.Eventually(t, fmt.Sprint(want, " helpers of servers"), func() bool {
			return strings.Count(p.Sh("scout", `cat /proc/[0-9]*/cmdline 2>/dev/null || true`), "sleep\x004242") == want
		})
	}

	planetest.Contains(t, a.do("/mcp add gone no-such-program"), "no-such-program", "exit status 127")
	planetest.Contains(t, a.do("/mcp add new ./notes "+mcpNew), "3 tools")
	planetest.Contains(t, a.call("mcp__new__env", "{}"), "HOME=/home/agent")
	a.do("/mcp drop new")
	planetest.Contains(t, a.do(`/mcp add old COLOUR="dark red" API_TOKEN=canary-2 OTHER=${DOCS_TOKEN} ./notes `+mcpOld), "env.API_TOKEN and env.OTHER was not kept", "3 tools")
	planetest.Contains(t, a.call("mcp__old__env", "{}"), "COLOUR=dark red", "API_TOKEN=set-by-the-proxy")
	mcpNoCanary(t, p, "scout")

	for range 10 {
		planetest.Contains(t, a.call("mcp__old__crash", "{}"), "out of luck", "outcome is unknown")
	}
	run := p.Begin(nil, "wake", "call mcp__old__hang {}")
	p.Sh("scout", "until [ -e hanging ]; do sleep 0.05; done")
	running(1)
	p.Squad("stop")
	run.Wait()
	running(0)
	p.Configure("mcp.old.timeout = '300ms'")
	planetest.Contains(t, a.call("mcp__old__hang", "{}"), "did not answer in ")
	running(0)
}
