package prompt

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

type fakePlane struct{ Plane }

func (fakePlane) ListCommands(context.Context, *pb.ListCommandsRequest, ...grpc.CallOption) (*pb.ListCommandsResponse, error) {
	return &pb.ListCommandsResponse{Commands: []*pb.Command{{Name: "limit"}, {Name: "model"}, {Name: "telegram", Secret: true}}}, nil
}

func (fakePlane) CompleteCommand(_ context.Context, req *pb.CompleteCommandRequest, _ ...grpc.CallOption) (*pb.CompleteCommandResponse, error) {
	return &pb.CompleteCommandResponse{Completions: map[string][]*pb.Completion{
		"/model ": {{Word: "big-one"}, {Word: "small-one", Note: "no key"}}, "/limit ": {{Word: "off"}},
	}[req.GetLine()]}, nil
}

func (fakePlane) CompletePath(_ context.Context, req *pb.CompletePathRequest, _ ...grpc.CallOption) (*pb.CompletePathResponse, error) {
	r := new(pb.CompletePathResponse)
	for _, path := range []string{"; rm -rf ~/", "my notes/", "my novel", "my\x1b[2J"} {
		if strings.HasPrefix(path, req.GetWord()) {
			r.Words = append(r.Words, path)
		}
	}
	return r, nil
}

// play types a script in which symbols stand for keys, and returns what was sent and what is left.
func play(t *testing.T, p *Prompt, script string) string {
	keys := map[rune]Key{
		'⏎': Enter, '↵': Newline, '⇥': Tab, '⎋': Escape, '⌫': Backspace, '◁': Left, '⇤': Home, '⇲': End, '⌦': DeleteWord,
		'↑': Up, '↓': Down, '←': Older, '→': Newer,
	}
	var sent string
	for _, r := range script {
		if key, ok := keys[r]; !ok {
			p.Type(r)
		} else if a := p.Press(key); a.Kind > Handled {
			sent += [...]string{Say: "say", Command: "command", Shell: "shell", Quit: "quit"}[a.Kind] + "(" + a.Shown() + ") "
		}
		if l := p.Lookup(); l != nil {
			l.Run(t.Context(), fakePlane{})
			if err := p.Resolve(l); err != nil {
				t.Fatal(err)
			}
		}
	}
	return sent + p.Text()
}

func TestKeys(t *testing.T) {
	for script, want := range map[string]string{
		"a👩\u200d💻e\u0301⌫◁x":    "ax👩\u200d💻",
		"one↵two three⌦⇤2 ⇲!":    "one\n2 two !",
		"one⏎two⏎half←←←→→→":     "say(one) say(two) half",
		"one⏎two⏎←←":             "say(one) say(two) one",
		"/lmt⏎":                  "/limit ",
		"/limit⏎⏎":               "command(/limit) ",
		"/limit 5⏎":              "command(/limit 5) ",
		"/↓⇥small⏎⏎":             "command(/model small-one) ",
		"/model ↑⏎":              "/model small-one ",
		"/model bo⏎":             "command(/model bo) ",
		"/li⎋⏎":                  "command(/li) ",
		"/etc/hosts is wrong⏎":   "command(/etc/hosts is wrong) ",
		"hi⏎/telegram 123:abc⏎←": "say(hi) command(/telegram …) hi",
		"/quit⏎":                 "quit() ",
		"hi⏎!ls⏎←⏎⌫←":            "say(hi) shell(ls) shell(ls) hi",
		"!cd \\;⇥":               `cd \;\ rm\ -rf\ \~/`,
		"!cat m⇥":                `cat my\ no`,
		"!cat 'my n⇥↓↓⏎":         `cat my\ novel `,
	} {
		if got := play(t, New("scout"), script); got != want {
			t.Errorf("%s gave %q, want %q", script, got, want)
		}
	}
}

func TestLateLookupChangesNothing(t *testing.T) {
	p := New("scout")
	play(t, p, "!cat m")
	p.Press(Tab)
	late := p.Lookup()
	p.Type('e')
	late.Run(t.Context(), fakePlane{})
	if err := p.Resolve(late); err != nil || p.Text() != "cat me" || p.MenuOpen() {
		t.Errorf("got %q, %v", p.Text(), err)
	}
}

func TestLayout(t *testing.T) {
	p := New("scout")
	p.Paste("!one\r\x1b[2Jtwo\r\n日本語日本語")
	got := p.Layout(10, 3)
	if text := (render.Printer{}).Lines(got.Rows...); text != "  two\n  日本語\n  日本語\n" || got.Row != 2 || got.Column != 8 || p.InShell() {
		t.Errorf("got %q, with the cursor at %d, %d", text, got.Row, got.Column)
	}
	secret := Line{Masked: true}
	secret.Insert("abc")
	if text := secret.Layout(nil, 20, 1).Rows[0].Text(); text != "•••" {
		t.Errorf("got %q", text)
	}
}

func FuzzCompletedPathIsOneWord(f *testing.F) {
	for _, seed := range []string{"a b", "; rm -rf ~", `it's "so"\`, "~/x", "$(a)`b`"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		for _, it := range pathItems([]string{path}) {
			if start, word := lastWord("ls " + escape(it.word)); start != 3 || word != path {
				t.Errorf("%q came back as %q, from %d", path, word, start)
			}
		}
	})
}
