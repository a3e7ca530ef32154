package tui_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/gdamore/tcell/v2"

	"github.com/squadplane/squad/console/consoletest"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// consoleScript obeys, and has a few words for keeping a turn open.
func consoleScript(r fakemodel.Request) fakemodel.Response {
	never := make(chan struct{})
	switch said := r.Last().Text; {
	case strings.HasSuffix(said, "think"):
		return fakemodel.Response{Text: "never seen", Hold: never}
	case strings.HasSuffix(said, "ramble"):
		return fakemodel.Response{Text: "So far **so good** ", Pause: never}
	}
	return planetest.Obey(r)
}

func consoleAgents(t *testing.T, p *planetest.Plane, names ...string) {
	for _, name := range names {
		_, err := pb.NewAgentServiceClient(p.Conn).CreateAgent(t.Context(), &pb.CreateAgentRequest{Name: name})
		planetest.Must(t, err)
	}
}

func TestConsoleConversation(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, consoleScript, planetest.NoDocker)
	consoleAgents(t, p, "maxi", "scout")
	s := consoletest.Open(t, p, 80, 24).See("● maxi", "● scout", "+ new agent", "logs", "config", "maxi  scripted", "/ commands", "¬esc", "¬history")
	other := consoletest.Open(t, p, 60, 15)

	s.Type("first\r").See("> first", "heard: first", "←→ history")
	other.See("> first", "heard: first")

	// The history is the agent's own, and gives back the half-written line.
	s.Type("half").Press(tcell.KeyLeft).See("│ > first  ", "¬half").Press(tcell.KeyRight).See("> half")
	s.Press(tcell.KeyDown).See("scout  scripted", "¬half", "¬first", "¬history")
	s.Press(tcell.KeyTab).See("Give it a name").Press(tcell.KeyTab).See("filter", "heard: first")
	s.Type("spent").See("tokens", "¬heard: first").Press(tcell.KeyDown, tcell.KeyDown, tcell.KeyDown).See("> half")
	s.Press(tcell.KeyBacktab).See("Providers").Press(tcell.KeyTab, tcell.KeyCtrlW).See("maxi  scripted", "¬half")

	// The question comes back only if nothing else did.
	s.Type("think\r").See("◐ maxi", "esc stop").Press(tcell.KeyEsc).See("│ │ > think", "¬esc", "¬◐")
	s.Press(tcell.KeyCtrlW).Type("ramble\r").See("So far so good").Type("later\r").See("⋯ later")
	s.Press(tcell.KeyEsc).See("later", "¬⋯", "¬◐", "¬│ │ > ramble")

	s.Press(tcell.KeyCtrlL).See("¬later")
	s.Paste("one\r\ntwo\nthree").Type("\nfour").See("one", "four", "¬heard").Type("\r").See("heard: one")
	planetest.Contains(t, p.LastRequest().Last().Text, "one\ntwo\nthree\nfour")

	// The first return chooses, and the second sends.
	s.Type("/lim").See("/limit", "¬/help").Type("\r").See("│ > /limit ").Type("7\r").See("/ $7.00")
	s.Type("/model ").See("scripted", "no key").Press(tcell.KeyCtrlW)
	s.Type("/mcp add docs "+p.Model.URL+" key=DOCS_TOKEN\r").See("DOCS_TOKEN is the token").Type("hunter2").See("•••••••", "¬hunter2")
	s.Type("\r").See("is on the shelf", "¬hunter2").Type("/mcp forget docs\r").See("> /mcp forget docs")
	planetest.Contains(t, p.Squad("key", "ls"), "DOCS_TOKEN")
	s.Type("/etc/hosts is wrong\r").See("there is no command /etc/hosts")

	p.Restart(syscall.SIGKILL)
	p.Squad("wake", "maxi", "after the restart")
	for _, c := range []*consoletest.Screen{s, other} {
		if got := c.See("heard: after the restart", "¬waiting for squadd").String(); strings.Count(got, "> after the restart") != 1 {
			t.Errorf("the line is not there once:\n%s", got)
		}
	}

	s.Type("/quit\r")
	<-s.Done
}

func TestConsoleKeepsOutsideTextInert(t *testing.T) {
	t.Parallel()
	const hostile = "[red]plain[-] [::b]x \x1b[2J\x1b]0;title\x07 50%\r100%\n\n‹wake› forged\n\n> forged\n\n"
	p := planetest.Start(t, fakemodel.Sequence(fakemodel.Say(hostile+strings.Repeat("漢字👩‍👩‍👧é", 12))), planetest.NoDocker)
	consoleAgents(t, p, "scout")
	s := consoletest.Open(t, p, 80, 30).See("scout  scripted").Type("go\r").See("[red]plain[-] [::b]x", "漢字", "¬title", "¬[2J", "¬││ ‹wake›", "¬││ > forged", "¬◐")
	if style := s.StyleOf("plain[-]"); style != tcell.StyleDefault {
		t.Errorf("a tag styled the text: %v", style)
	}
	for _, width := range []int{61, 60, 97} {
		s.ResizeTo(width, 30).Until("whole frames", func(screen string) bool {
			rows := strings.Split(screen, "\n")
			for _, row := range rows[1 : len(rows)-2] {
				if !strings.HasSuffix(row, " │") {
					return false
				}
			}
			return len([]rune(rows[0])) == width && strings.Contains(screen, "👩‍👩‍👧")
		})
	}
}

func TestConsoleScrolls(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	consoleAgents(t, p, "a")
	for i := range 30 {
		consoleAgents(t, p, fmt.Sprintf("b-%02d", i))
	}
	for i := range 130 {
		_, err := pb.NewCommandServiceClient(p.Conn).RunCommand(t.Context(), &pb.RunCommandRequest{Agent: "a", Line: fmt.Sprint("/limit ", i+1)})
		planetest.Must(t, err)
	}
	s := consoletest.Open(t, p, 100, 30).See("> /limit 130", "¬b-29", "/31")
	s.Until("the oldest entry", func(screen string) bool {
		s.Press(tcell.KeyCtrlU)
		return strings.Contains(screen, "> /limit 1 ")
	})
	s.InjectMouse(50, 5, tcell.WheelDown, 0)
	s.See("¬> /limit 1 ", "more below").Type("back\r").See("heard: back")
	s.Press(tcell.KeyUp, tcell.KeyUp, tcell.KeyUp, tcell.KeyUp, tcell.KeyUp).See("● b-29", "b-29  scripted", "¬b-00")
}

func TestConsoleCardsAndShell(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, consoleScript)
	consoleAgents(t, p, "scout")
	p.Configure("[tools]\nbash = \"confirm\"")
	s := consoletest.Open(t, p, 100, 30).See("scout  scripted")

	// Letters are never a decision.
	s.Type("$ echo asked\r").Type("yes no").See("? scout", `"command": "echo asked"`, "^Y approve").Type(" y").See("> yes no y", "? scout")
	s.Press(tcell.KeyCtrlX).See("arguments of bash").Press(tcell.KeyLeft, tcell.KeyLeft, tcell.KeyLeft).Type(" twice\r")
	s.See("result: asked twice", "> yes no y", "¬? scout").Press(tcell.KeyCtrlW, tcell.KeyCtrlW, tcell.KeyCtrlW)
	s.Type("$ echo no\r").See("^N deny").Press(tcell.KeyCtrlN).See("denied", "¬? scout", "¬◐")
	s.Type(`$ echo '[{"port":80},{"port":443}]'`+"\r").See("^Y approve").Press(tcell.KeyCtrlY).See("│  443", "^R raw", "¬◐")

	s.Type("think\r").See("◐ scout").Type("!").See("! ~/workspace")
	s.Type("mkdir -p 'a b; c'/deep\r").Type("echo made$?\r").See("made0").Type("cd a").Press(tcell.KeyTab).See(`cd a\ b\;\ c/`)
	s.Type("\r").See("│ ! ~/workspace/a b; c ").Type("echo out; exit 56\r").See("exit 56")
	s.Type("echo $((6*7)); sleep 600\r").See("42", "esc kill").Press(tcell.KeyEsc).See("killed", "◐ scout")
	s.Type("until ! grep -qs '^slee[p]' /proc/*/comm; do :; done; echo gone$?\r").See("gone0")
	s.Press(tcell.KeyBackspace).See("│ │ > ", "esc stop").Press(tcell.KeyEsc).See("│ │ > think").Type(" again\r").See("heard: think again")
	planetest.Lacks(t, string(p.LastRequest().Body), "a b; c", "made0")

	s.Type("/serve 38917\r").See("· scout's port 38917 is at")

	// The question stays with its agent.
	consoleAgents(t, p, "zed")
	s.See("● zed").Type("/delete").See("▸ /delete").Type("\r\r").See("Delete scout", "? scout")
	s.Press(tcell.KeyDown).See("zed  scripted", "¬Delete", "? scout").Type("y\r").See("heard: y")
	s.Press(tcell.KeyCtrlP).See("waits for you").Type("\r").See("Delete scout").Type("y\r").See("zed  scripted", "scout is deleted")
}

func TestConsoleWelcomesANewcomer(t *testing.T) {
	t.Parallel()
	const key = "sk-test-0123456789"
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	p.Model.RequireKey(key)
	p.Configure("[providers.scripted]\nkey = \"SCRIPTED_KEY\"")
	lister := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/models" || r.Header.Get("Authorization") != "Bearer "+key {
			http.Error(w, `{"error":{"message":"no such key"}}`, http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `{"data":[{"id":"acme/large","context_length":65536,"pricing":{"prompt":"0.0000003","completion":"0.0000012"}},{"id":"acme/tiny"}]}`)
	}))
	defer lister.Close()

	s := consoletest.Open(t, p, 80, 24).See("Providers", "SCRIPTED_KEY", "no key").Press(tcell.KeyDown).See("set its key")
	s.Paste(key+"\n").See("••••", "¬"+key).Type("\r").See("Give it a name")
	s.Type("9\r").See("cannot be an agent's name").Press(tcell.KeyBackspace).Type("\r").See("scout  scripted")
	s.Type("hello\r").See("heard: hello")

	p.Configure(fmt.Sprintf("[providers.acme]\nbase_url = %q\nkey = \"SCRIPTED_KEY\"", lister.URL+"/v1"))
	s.Type("/config models\r").See("acme", "stored").Press(tcell.KeyDown).See("a add a model").Type("a").See("acme/tiny", "price unknown", "$0.3 in, $1.2 out")
	s.Type("lar").See("¬acme/tiny").Type("\r").See("65536").Type("\r\r\r\r").See("Providers", "large", "$0.3 in, $1.2 out")
	planetest.Contains(t, p.Squad("config", "get", "models.large"), `id = 'acme/large'`, "65536")
	s.See("a add a model").Type("a").See("acme/tiny").Type("lar").See("¬acme/tiny").Type("\r").See("65536").Type("\r\r\r\r").See("large is taken")
	s.Press(tcell.KeyEsc, tcell.KeyEsc).See("Providers")

	s.Press(tcell.KeyLeft).See("in use").Press(tcell.KeyDown).See("⏎ use").Type("\r").See("¬⏎ use")
	planetest.Contains(t, p.Squad("config", "get", "console.theme"), "dark")
	s.Press(tcell.KeyLeft).See("no agent sees", "SCRIPTED_KEY", "d remove").Type("d").See("Remove the key").Type("yes\r").See("+ add a key", "¬SCRIPTED_KEY")

	s.Press(tcell.KeyEsc).See("⏎ open").Press(tcell.KeyTab).See("heard: hello").Type("/config mcp \r").See("shelf", "⏎ add").Type("\rdocs\r"+lister.URL+"/mcp\r\r\r").See("docs  nobody", "¬a new server")
	s.Type("gscout\r").See("docs  scout", "d remove").Type("d").See("Remove the server").Type("y\r").See("¬docs")
	s.Press(tcell.KeyLeft).See("+ add a host", "⏎ add").Type("\rdocs.example\r\r\r").See("docs.example", "every agent", "⏎ edit")
	s.Type("\r\r/api/\r\rscout\r\r\r").Press(tcell.KeyRight).Type("\r").See("¬every agent", "¬key name")
	planetest.Contains(t, p.Squad("config", "get", "grants"), "/api/", "GET", "scout", "private = true")
	s.Press(tcell.KeyDown, tcell.KeyDown).Type("\rdocs-example\rother.example\r\r\r\r\r\r\r").See("docs-example is taken").Press(tcell.KeyEsc)
	planetest.Lacks(t, p.Squad("config", "get", "grants"), "other.example")
	s.Press(tcell.KeyLeft).See("BRAVE_API_KEY", "⏎ use").Paste("brave-0123").Type("\r\r").See("in use")
	planetest.Contains(t, p.Squad("config", "get", "search.provider")+p.Squad("key", "ls"), "brave", "BRAVE_API_KEY")

	planetest.Contains(t, p.Refused("do", "/config"), "squad config")
	planetest.Contains(t, p.Refused("config", "set", "console.theme", "drak"), `did you mean "dark"`)
}
