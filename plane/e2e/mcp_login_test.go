package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/squadplane/squad/console/consoletest"
	"github.com/squadplane/squad/plane/planetest"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// mcpConsent visits a login's page, and returns where the browser is sent next.
func mcpConsent(t *testing.T, said string) string {
	t.Helper()
	browser := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := browser.Get(regexp.MustCompile(`http\S+/authorize\?\S+`).FindString(said))
	planetest.Must(t, err)
	defer resp.Body.Close()
	return resp.Header.Get("Location")
}

func TestMCPLogin(t *testing.T) {
	t.Parallel()
	desktop := t.TempDir()
	for _, opener := range []string{"xdg-open", "open"} {
		planetest.Must(t, os.WriteFile(filepath.Join(desktop, opener), []byte("#!/bin/sh\nexec curl -sL --noproxy '*' \"$1\"\n"), 0o755))
	}
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker, planetest.Env("BROWSER=curl", "PATH="+desktop+":"+os.Getenv("PATH")))
	issuer := mcpIssue(t)
	peer, a := mcpServe(t, mcpOld, issuer.guard), mcpNewAgent(t, p, "scout")

	planetest.Contains(t, a.do("/mcp add notes "+peer.URL+"/mcp"), "It wants an account first: /mcp login notes")
	a.offered()
	planetest.Contains(t, p.LastRequest().System, "notes needs a login")
	planetest.Contains(t, p.Squad("mcp", "login", "notes"), "notes: 2 tools, logged in")
	planetest.Contains(t, a.call("mcp__notes__read", "{}"), "for Bearer ****")

	// Five agents meet a dead token at once, and the refresh is answered only when all have.
	agents := []mcpAgent{a}
	for i := range 4 {
		other := mcpNewAgent(t, p, fmt.Sprint("w", i))
		if agents = append(agents, other); i > 0 {
			other.do("/mcp notes")
			continue
		}
		tool, arguments := mcpAsk("/mcp notes")
		other.approved(tool, arguments, nil)
	}
	issuer.with(func() { issuer.access, issuer.refusals, issuer.gate = "", 0, len(agents) })
	var runs []*planetest.Run
	for _, each := range agents {
		runs = append(runs, p.Begin(nil, "wake", each.name, "call mcp__notes__read {}"))
	}
	for _, run := range runs {
		planetest.Contains(t, run.Wait().Stdout, "the note")
	}
	issuer.with(func() {
		if issuer.access, issuer.gate, issuer.lifetime = "", 0, 1; issuer.refreshes != 1 {
			t.Errorf("%d refreshes", issuer.refreshes)
		}
	})
	p.Restart(syscall.SIGKILL)
	planetest.Contains(t, a.call("mcp__notes__read", "{}"), "the note")

	// A token that is about to expire is renewed without being tried.
	issuer.with(func() { issuer.access, issuer.refusals, issuer.lifetime = "", 0, 3600 })
	planetest.Contains(t, a.call("mcp__notes__read", "{}"), "the note")
	issuer.with(func() {
		if issuer.refusals > 0 {
			t.Error("an expired token was sent")
		}
	})

	// A revoked login is asked for again, and this time the address is pasted.
	issuer.with(func() { issuer.access, issuer.refresh = "", "" })
	planetest.Contains(t, a.call("mcp__notes__read", "{}"), "It wants an account first")
	back := mcpConsent(t, a.do("/mcp login notes"))
	planetest.Contains(t, a.do("/mcp login http://127.0.0.1:1/callback?code=canary-code&state=other"), "no login is waiting")
	planetest.Contains(t, a.do("/mcp login "+back), "Logged in to notes", "2 tools")
	planetest.Contains(t, a.do("/mcp login "+back), "no login is waiting")
	mcpNoCanary(t, p, "scout")

	planetest.Contains(t, a.do("/mcp logout notes"), "Logged out")
	planetest.Lacks(t, p.Squad("key", "ls"), "MCP_")
	if names, _ := a.offered(); len(names) > 0 {
		t.Errorf("still offered %q", names)
	}
	back = mcpConsent(t, a.do("/mcp login notes"))
	planetest.Contains(t, p.Refused("mcp", "login", "notes", regexp.MustCompile(`code=[^&]+`).ReplaceAllString(back, "error=access_denied")), "not allowed: access_denied")
}

// The console is this test's own process, whose desktop it takes away.
func TestMCPLoginThatAnAgentAskedForReachesTheConsole(t *testing.T) {
	for _, name := range []string{"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} {
		t.Setenv(name, "")
	}
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	issuer := mcpIssue(t)
	peer, a := mcpServe(t, "sse", issuer.guard), mcpNewAgent(t, p, "scout")
	console := consoletest.Client(t, p)
	ctx, cancel := context.WithTimeout(t.Context(), planetest.Patience)
	defer cancel()
	told := make(chan string, 2)
	go func() { told <- fmt.Sprint(consoletest.Logins(ctx, console, func(line string) { told <- line })) }()

	tool, arguments := mcpAsk("/mcp add notes " + peer.URL + "/mcp")
	a.approved(tool, arguments, nil)
	p.Configure("mcp.notes.client_id = 'c1'")
	planetest.Lacks(t, a.call(mcpAsk("/mcp login notes")), "authorize", "failed")
	page, err := console.StartMcpLogin(ctx, &squadv1.StartMcpLoginRequest{Name: "notes"})
	planetest.Must(t, err)
	issuer.with(func() {
		if issuer.redirect != "" {
			t.Error("a client was registered, though one was given")
		}
		issuer.redirect = page.GetLogin().GetRedirectUri()
	})
	back := mcpConsent(t, page.GetLogin().GetUrl())
	planetest.Eventually(t, "the console to listen", func() bool {
		resp, err := http.Get(back)
		return err == nil && resp.Body.Close() == nil
	})
	planetest.Contains(t, <-told, "notes: 2 tools, logged in")
}
