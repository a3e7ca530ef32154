package tui

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gdamore/tcell/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

var update = flag.Bool("update", false, "write the key table into the manual")

func TestManualHasTheKeyTable(t *testing.T) {
	const path, start, end = "../../../docs/console.md", "<!-- keys: go test ./console/internal/tui -update -->\n", "<!-- end of keys -->"
	table := "| Where | Key | Does |\n|---|---|---|\n"
	for _, scope := range []string{anywhere, inChat, inMenu, onCard, inLine, inList, inForm} {
		where := scope
		for _, b := range keyTable() {
			if b.scope == scope && b.help != "" {
				table, where = table+fmt.Sprintf("| %s | `%s` | %s |\n", where, b.label, b.help), ""
			}
		}
	}
	manual, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, _ := strings.Cut(string(manual), start)
	listed, after, _ := strings.Cut(rest, end)
	if *update {
		err = os.WriteFile(path, []byte(before+start+table+end+after), 0o644)
	} else if listed != table {
		t.Error("the manual's keys are out of date; run go test ./console/internal/tui -update")
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestConfigHasTheSectionsThatThePlaneOffers(t *testing.T) {
	var names []string
	for _, s := range new(console).configSections() {
		names = append(names, s.name)
	}
	if !slices.Equal(names, show.ConfigSections()) {
		t.Errorf("the console has %q; the plane offers %q", names, show.ConfigSections())
	}
	t.Setenv("NO_COLOR", "")
	for _, name := range show.Themes() {
		if name != "auto" && render.ThemeNamed(name) == render.Auto {
			t.Errorf("the console has no theme %s", name)
		}
	}
}

func TestOnlyWhatIsSeenIsLaidOut(t *testing.T) {
	var s scroll
	laid := 0
	for i := range 100_000 {
		s.insert(&block{layout: func(int) render.Lines {
			laid++
			return render.NewBlock(render.Label(render.None, fmt.Sprint(i)))
		}}, nil)
	}
	top := func(width int) string { return s.window(width, 10)[0].Text() }
	expect := func(got, want string, most int) {
		t.Helper()
		if got != want || laid > most {
			t.Errorf("the top row is %s after %d layouts; want %s after at most %d", got, laid, want, most)
		}
		laid = 0
	}
	expect(top(80), "99990", 10)
	expect(top(80), "99990", 0)
	s.move(-25)
	s.insert(&block{layout: func(int) render.Lines { return render.NewBlock(nil) }}, nil)
	expect(top(80), "99965", 25)
	expect(top(40), "99965", 11)
	s.move(1000)
	expect(top(40), "99991", 30)
	if !s.following() {
		t.Error("the window does not follow once it is back at the end")
	}
}

// offline is a console of 80 by 24 with agents and no plane.
func offline(t *testing.T, agents ...*pb.Agent) *console {
	screen := tcell.NewSimulationScreen("")
	if err := screen.Init(); err != nil {
		t.Fatal(err)
	}
	screen.SetSize(80, 24)
	c := newConsole(t.Context(), nil, screen)
	c.roster.apply(&pb.WatchAgentsResponse{Restart: true, Agents: agents})
	c.at, c.view = c.rowName(0), c.chatOf(c.rowName(0))
	return c
}

func (c *console) frame() string {
	c.Draw(nil)
	var text strings.Builder
	for i, cell := range c.canvas.sent {
		if text.WriteString(cell.text); (i+1)%c.canvas.w == 0 {
			text.WriteByte('\n')
		}
	}
	return text.String()
}

func shows(t *testing.T, frame string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(frame, want) {
			t.Errorf("missing %q in:\n%s", want, frame)
		}
	}
}

func TestColumn(t *testing.T) {
	soon, limit := timestamppb.New(time.Now().Add(15*time.Minute)), new(int64(5e6))
	agents := []*pb.Agent{
		{Name: "demo", Activity: pb.Activity_ACTIVITY_PAUSED, SpentMicros: 5e6, LimitMicros: limit},
		{Name: "maxi", Awake: true, SpentMicros: 4e6, LimitMicros: limit, NextWake: soon},
		{Name: "night-watch", SpentMicros: 3_999_999, LimitMicros: limit, NextWake: soon},
		{Name: "scout", Held: true},
		{Name: "a-helper", PendingApprovals: 1, Orchestrator: "scout"},
	}
	c := offline(t, agents...)
	c.choose("a-helper")
	frame := c.frame()
	shows(t, frame, "◐ demo       $5.00", "● maxi   15m $4.00", "● night-watch  15m", "○ scout            │", "│   ? a-helper")
	if strings.Contains(frame, "│ > ") || c.roster.names[4] != "a-helper" {
		t.Errorf("a nested agent has a prompt, or is out of place:\n%s", frame)
	}
	for i, want := range []render.Style{render.Red, render.Yellow, render.Dim} {
		if got := spendStyle(agents[i]); got != want {
			t.Errorf("%s's spend has style %v, want %v", agents[i].GetName(), got, want)
		}
	}
}

func TestLargeResult(t *testing.T) {
	c := offline(t, &pb.Agent{Name: "scout"})
	var records []string
	for i := range 10_000 {
		records = append(records, fmt.Sprintf(`{"host":"web-%d","up":true}`, i))
	}
	c.chat().log.add(&pb.Entry{Seq: 1, Body: &pb.Entry_Result{Result: &pb.Result{Text: "[" + strings.Join(records, ",") + "]"}}})
	press := func(key tcell.Key) string {
		c.press(tcell.NewEventKey(key, 0, tcell.ModNone))
		return c.frame()
	}
	shows(t, c.frame(), "web-0 ", "more rows", "^O fold", "^R raw")
	shows(t, press(tcell.KeyCtrlO), "host", "web-12 ", "more below")
	shows(t, press(tcell.KeyPgDn), "web-26 ")
	shows(t, press(tcell.KeyEnd), "web-9999")
	shows(t, press(tcell.KeyCtrlR), `[{"host":"web-0"`)
	if c.nextFrame != 0 {
		t.Errorf("a still screen asks for a frame in %s", c.nextFrame)
	}
	for width := 1; width < 70; width += 3 {
		c.canvas.screen.SetSize(width, width/3+1)
		c.frame()
	}
}

func TestAQuestionWaitsForTheLineBeingTyped(t *testing.T) {
	c := offline(t, &pb.Agent{Name: "scout"})
	write := func(text string) {
		for _, r := range text {
			c.press(tcell.NewEventKey(tcell.KeyRune, r, tcell.ModNone))
		}
	}
	write("sa")
	c.chat().questions = []*form{confirmation("Delete scout?", nil)}
	c.chat().askNext()
	write("y yes")
	shows(t, c.frame(), "│ > say yes", "? scout", "A question waits")
	write("\x7f\x7f\x7f\x7f\x7f\x7f\x7f\r")
	shows(t, c.frame(), "Delete scout?", "yes or no", "⏎ answer")
}

func TestAChosenRowShowsInEveryTheme(t *testing.T) {
	c := offline(t, &pb.Agent{Name: "chosen", Awake: true}, &pb.Agent{Name: "other", Awake: true})
	for _, theme := range []render.Theme{render.Mono, render.Auto, render.Dark, render.Light} {
		c.canvas.theme = theme
		c.frame()
		if name := 3*80 + 4; c.canvas.sent[name].text != "c" || c.canvas.sent[name].style == c.canvas.sent[name+80].style {
			t.Errorf("in theme %d, the chosen row looks like the next", theme)
		}
		for _, cell := range c.canvas.sent {
			if fg, bg, _ := cell.style.Decompose(); theme == render.Mono && (fg.Valid() || bg.Valid()) {
				t.Fatalf("%q has a colour with none allowed", cell.text)
			}
		}
	}
}

func TestTheClipboardIsTheDesktopsExceptOverSSH(t *testing.T) {
	dir := t.TempDir()
	for _, program := range []string{"xclip", "pbcopy"} {
		if err := os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\n/bin/cat >\"$PATH/copied\"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for name, value := range map[string]string{"PATH": dir, "DISPLAY": ":none", "WAYLAND_DISPLAY": "", "SSH_CONNECTION": ""} {
		t.Setenv(name, value)
	}
	err := writeClipboard(t.Context(), "two\nrows")
	if got, _ := os.ReadFile(filepath.Join(dir, "copied")); err != nil || string(got) != "two\nrows" {
		t.Errorf("copied %q: %v", got, err)
	}
	t.Setenv("SSH_CONNECTION", "from afar")
	if writeClipboard(t.Context(), "text") == nil {
		t.Error("it claims the clipboard of a machine that the operator is not at")
	}
}

// faulty is a screen on which drawing panics.
type faulty struct {
	tcell.Screen
	restored bool
}

func (*faulty) Show()   { panic("drawing") }
func (f *faulty) Fini() { f.restored = true }

func TestPanicRestoresTheTerminal(t *testing.T) {
	plane, err := client.New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer plane.Close()
	screen := &faulty{Screen: tcell.NewSimulationScreen("")}
	defer func() {
		if p := recover(); p != "drawing" || !screen.restored {
			t.Errorf("panic %v, restored %t", p, screen.restored)
		}
	}()
	t.Error("it returned:", Run(t.Context(), plane, screen))
}

func TestAChosenRowIsOneBarButForItsWarnings(t *testing.T) {
	c := offline(t, &pb.Agent{Name: "builder", Awake: true, SpentMicros: 4e6, LimitMicros: new(int64(5e6))})
	c.canvas.theme = render.Auto
	c.frame()
	coloured := ""
	for _, cell := range c.canvas.sent[3*80:][:22] {
		if fg, _, _ := cell.style.Decompose(); fg.Valid() {
			coloured += cell.text
		}
	}
	if coloured != "$4.00" {
		t.Errorf("%q is in colour", coloured)
	}
	c.canvas.screen.SetSize(60, 15)
	shows(t, c.frame(), "● builder $4.00")
}

func TestTheMenuGivesItsLengthAndTheWholeSummary(t *testing.T) {
	const summary = "what it has spent today, and its ceiling"
	c := offline(t, &pb.Agent{Name: "scout"})
	var table []*pb.Command
	for i := range 20 {
		table = append(table, &pb.Command{Name: fmt.Sprint("limit", i), Usage: "[amount|off]", Summary: summary})
	}
	c.chat().prompt.SetCommands(table)
	c.chat().prompt.Type('/')
	shows(t, c.frame(), "─ "+summary+" ─", "─ 1/21")
}
