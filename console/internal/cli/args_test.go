package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

// words splits at spaces, and reads _ as a space within a word.
func words(line string) []string {
	split := strings.Fields(line)
	for i := range split {
		split[i] = strings.ReplaceAll(split[i], "_", " ")
	}
	return split
}

func TestParse(t *testing.T) {
	for in, want := range map[string]string{
		"rm scout --purge":                       `squad rm ["--purge"] ["scout"]`,
		"--json --state /s key --json ls":        `squad key ls ["--json" "--state=/s" "--json"] []`,
		"new --limit -1 scout --model=m":         `squad new ["--limit=-1" "--model=m"] ["scout"]`,
		"do /limit -1":                           `squad do [] ["/limit" "-1"]`,
		"do /mcp add x npx -y pkg --port 3":      `squad do [] ["/mcp" "add" "x" "npx" "-y" "pkg" "--port" "3"]`,
		"wake scout what does ls -h do":          `squad wake [] ["scout" "what" "does" "ls" "-h" "do"]`,
		"wake -_a_list_item --detach":            `squad wake ["--detach"] ["- a list item"]`,
		"wake --force_fails,_why?":               `squad wake [] ["--force fails, why?"]`,
		"wake help me":                           `squad wake [] ["help" "me"]`,
		"wake scout -":                           `squad wake [] ["scout" "-"]`,
		"wake scout -- --detach --":              `squad wake [] ["scout" "--detach" "--"]`,
		"sh scout --state /s -- git --help -- x": `squad sh ["--state=/s"] ["scout" "git" "--help" "--" "x"]`,
	} {
		l, err := parse(commands(), words(in))
		if got := fmt.Sprintf("%s %q %q", l.command.path, l.flags, l.args); got != want || err != nil || l.help {
			t.Errorf("%s: got %s, help %v, %v; want %s", in, got, l.help, err, want)
		}
	}
}

func TestMisuse(t *testing.T) {
	t.Setenv("SQUAD_STATE", "/nonexistent")
	for in, want := range map[string]string{
		"wkae hi":                     `did you mean "wake"?`,
		"key list":                    "squad help key",
		"key":                         "needs one of: set, rm, ls",
		"rm scout --prge":             "did you mean --purge?",
		"rm scout -purge":             "did you mean --purge?",
		"rm scout --purge=maybe":      "invalid boolean",
		"wake scout hi --detatch":     "did you mean --detach?",
		"wake fix_it --model x":       "put -- before",
		"wake a_b --timeout":          "needs a value",
		"wake a_b --timeout soon":     "like 90s",
		"wake scout \xff":             "not UTF-8",
		"new":                         "usage: squad new NAME",
		"ls scout":                    "too many",
		"new a --limit 1,000":         "thousands or a fraction",
		"sh scout ls":                 "put -- before the command",
		"do scout limit 5":            "starts with a slash",
		"cp a b":                      "exactly one side",
		"cp a:x b:y":                  "exactly one side",
		"key set KEY hunter2":         "standard input",
		"key set KEY=hunter2":         "standard input",
		"key set KEY --value=hunter2": "standard input",
		"approve c1 --args=":          "--args is empty",
		"completion csh":              `did you mean "zsh"?`,
	} {
		err := dispatch(commands(), words(in))
		if e, ok := errors.AsType[*exit](err); !ok || e.status != 2 || !strings.Contains(e.text, want) || strings.Contains(e.text, "hunter2") {
			t.Errorf("%s: got %v, want a usage error with %q", in, err, want)
		}
	}
}

func TestManualNamesEveryCommandAndFlag(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for queue := []*command{commands()}; len(queue) > 0; queue = append(queue[1:], queue[0].sub...) {
		c := queue[0]
		if !strings.Contains(string(manual), c.path) {
			t.Errorf("the manual lacks %s", c.path)
		}
		for _, flag := range c.flagNames() {
			if !strings.Contains(string(manual), "--"+flag) {
				t.Errorf("the manual lacks %s --%s", c.path, flag)
			}
		}
	}
}
