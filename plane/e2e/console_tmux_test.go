package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
)

func TestConsoleInTmux(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker, planetest.Env("SSH_CONNECTION=test", "LC_ALL=C.UTF-8", "VISUAL=sed -i s/draft/edited/"))
	p.Squad("new", "scout")
	tmux := func(args ...string) string {
		cmd := exec.Command("tmux", append([]string{"-f", "/dev/null", "-S", filepath.Join(filepath.Dir(p.State), "tmux")}, args...)...)
		cmd.Env = p.Env
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("tmux %q: %v: %s", args, err, out)
		}
		return string(out)
	}
	see := func(text string) {
		t.Helper()
		planetest.Eventually(t, text, func() bool { return strings.Contains(tmux("capture-pane", "-p"), text) })
	}
	restored := func(run string) {
		t.Helper()
		see(run + " left it as it was")
		if modes := tmux("display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}"); modes != "001\n" {
			t.Errorf("after the %s run, the alternate screen, the mouse and the cursor are %s", run, modes)
		}
	}
	pid := filepath.Join(t.TempDir(), "pid")
	tmux("new-session", "-d", "-x", "80", "-y", "24", "bash", "-c", fmt.Sprintf(`was=$(stty -g)
		for run in first second; do
			sh -c 'echo $$ >%s; exec %s/squad'
			[ "$(stty -g)" = "$was" ] && echo $run left it as it was
			read
		done`, pid, p.Bin))
	t.Cleanup(func() { tmux("kill-server") })
	tmux("set", "-g", "set-clipboard", "on")

	see("scout  scripted")
	tmux("set-buffer", "a draft\nof 漢字")
	tmux("paste-buffer", "-p")
	see("of 漢字")
	tmux("send-keys", "C-g")
	see("a edited")
	tmux("send-keys", "Enter")
	see("heard: a edited")

	tmux("send-keys", "-l", "\x1b[<0;40;4M\x1b[<32;40;5M\x1b[<0;40;5m")
	see("⧉ 2 rows sent to the terminal")
	planetest.Contains(t, tmux("show-buffer"), "> a edited\n", "of 漢字")

	tmux("resize-window", "-x", "60", "-y", "15")
	see("╭" + strings.Repeat("─", 17) + "╮╭" + strings.Repeat("─", 39) + "╮")
	tmux("send-keys", "C-c")
	restored("first")

	tmux("send-keys", "Enter")
	see("heard: a edited")
	planetest.Must(t, exec.Command("sh", "-c", `kill -TERM "$(cat "$0")"`, pid).Run())
	restored("second")
}

func TestConsoleLogsIn(t *testing.T) {
	t.Parallel()
	browser := t.TempDir()
	for _, opener := range []string{"xdg-open", "open"} {
		consoleProgram(t, filepath.Join(browser, opener), `exec curl -sL --noproxy '*' "$1"`)
	}
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker, planetest.Env("TERM=xterm-256color", "BROWSER=curl", "PATH="+browser+":"+os.Getenv("PATH")))
	peer := mcpServe(t, mcpOld, mcpIssue(t).guard)
	mcpNewAgent(t, p, "scout").do("/mcp add notes " + peer.URL + "/mcp")
	// Only the cells that change are sent, so these are words that come whole.
	s := atTerminal(t, p).see("scripted").press("/config mcp\r").see("needs a login").press("l")
	planetest.Eventually(t, "the login", func() bool { return strings.Contains(p.Squad("do", "/mcp"), "2 tools, logged in") })
	s.press("\x03").exits(0)
}

// consoleProgram has sh write a script: a file open here could be inherited by another test's fork, and be busy.
func consoleProgram(t *testing.T, path, script string) {
	planetest.Must(t, exec.Command("sh", "-c", `printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0"`, path, script).Run())
}
