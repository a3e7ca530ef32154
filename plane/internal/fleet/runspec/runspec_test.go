package runspec

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/core/policy"
)

const source = "/pkg/runspec.toml"

// The keys that each dialect has beside spec.
const (
	node      = ``
	oldPython = `"config_autonomy":null,`
	newPython = `"config_autonomy":null,"config_run_as":null,"env_owner":"ops","user":"me",`
)

func discover(dialect, spec string, files map[string]string) (*Runnable, string) {
	h := &Host{
		Bin: "/venv/bin", Name: "web-07", User: "me", Owner: "ops", Env: map[string]string{"WHO": "alice", "RUNSPEC_X_ARG_SET_THERE": ""},
		Read: func(path string) ([]byte, error) {
			if content, ok := files[path]; ok {
				return []byte(content), nil
			}
			return nil, fs.ErrPermission
		},
	}
	found, notes, err := h.Discover(fmt.Appendf(nil, "[motd] welcome\n"+`[{"source":%q,"runnable":"x",%s"spec":%s}]`, source, dialect, spec))
	if len(found) == 0 {
		return nil, fmt.Sprint(notes, err)
	}
	return found[0], strings.Join(notes, "\n")
}

func fromFile(t *testing.T, dialect, file string) *Runnable {
	t.Helper()
	r, notes := discover(dialect, "{}", map[string]string{source: file})
	if notes != "" {
		t.Fatal(notes)
	}
	return r
}

func TestALevelIsNeverGuessedLower(t *testing.T) {
	for _, c := range []struct {
		dialect, spec, file string
		want                policy.Level
	}{
		{node, `{}`, "[config]\nautonomy-default='manual'\n[x]", policy.Manual},
		{oldPython, `{"autonomy":null}`, "\ufeff[config]\r\nautonomy-default=' Supervised'\r\n[x]", policy.Supervised},
		{oldPython, `{}`, "[x]", policy.Confirm},
		{node, `{}`, "", policy.Manual},
		{newPython, `{}`, "not toml", policy.Manual},
		{node, `{"autonomy":"autonomous"}`, "", policy.Autonomous},
		{node, `{"autonomy":"whenever"}`, "", policy.Manual},
		{`"config_autonomy":"autonomous","config_run_as":"",`, `{}`, "", policy.Autonomous},
		{node, `{}`, "[config]\nautonomy-default='autonomous'\n[x]\ninclude='sub/x.toml'", policy.Supervised},
	} {
		files := map[string]string{"/pkg/sub/x.toml": "include='y.toml'", "/pkg/sub/y.toml": "autonomy='supervised'"}
		if c.file != "" {
			files[source] = c.file
		}
		if r, notes := discover(c.dialect, c.spec, files); r == nil || r.Level != c.want {
			t.Errorf("%+v: got %+v, %s", c, r, notes)
		}
	}
}

func TestWhatCannotBeUsedIsLeftOutWithItsReason(t *testing.T) {
	for file, want := range map[string]string{
		"[x]\ninclude='../x.toml'":                      "outside its package",
		"[x]\ninclude='loop.toml'":                      "circle",
		"[x]\nautonomy='confirm'\ninclude='level.toml'": "set both",
		"[x]\ninclude='gone.toml'":                      "cannot be read",
		"[x.args]\na={use='b'}":                         "no shared-args",
		"[x.args]\na={type='choice'}":                   "needs options",
		"[x.args]\nrunspec-a=1":                         "reserved",
		"[x.args]\n'a=b'=1":                             "a name has",
		"[x.args]\na={position=1}\nb={position=1}":      "has its place",
		"[x.commands.'--all']":                          "cannot be a command's name",
		"[x]\nrun_as='-s'":                              "cannot be an account",
		"[x]\nbecome_method='rm'":                       "not one of",
	} {
		files := map[string]string{source: file, "/pkg/loop.toml": "include='loop.toml'", "/pkg/level.toml": "autonomy='manual'"}
		if r, notes := discover(node, "{}", files); r != nil || !strings.Contains(notes, want) {
			t.Errorf("%q: got %+v, %s", file, r, notes)
		}
	}
	for output, fails := range map[string]bool{"No runspec-aware runnables found.\nInstall one.": false, "[]": false, "": true, `[{"a":`: true} {
		if found, _, err := new(Host).Discover([]byte(output)); len(found) > 0 || (err != nil) != fails {
			t.Errorf("%q: got %v, %v", output, found, err)
		}
	}
}

func quote(words ...string) string { return "<" + strings.Join(words, " ") + ">" }

func TestRunAs(t *testing.T) {
	for _, c := range [][3]string{
		{newPython, "[x]", "sudo -n -u ops x"},
		{oldPython, "[x]", "x"},
		{newPython, "[config]\nrun_as=''\n[x]", "x"},
		{node, "[config]\nrun_as='db'\n[x]\nbecome_method='dzdo'\nbecome_flags='-H -i'", "dzdo -H -i -u db x"},
		{node, "[config]\nrun_as='db'\n[x]\nrun_as='me'", "x"},
		{node, "[x]\nrun_as='$WHO'\nbecome_method='su'", "su -c <x> alice"},
		{node, "[x]\nrun_as='@owner'", "sudo -n -u ops x"},
		{node, "[x.run_as]\ndefault='d'\nhosts={web-07='exact'}\npatterns={'web.*'='p'}", "sudo -n -u exact x"},
		{node, "[x.run_as]\ndefault='d'\npatterns={web='part', 'web-(?!1).*'='first', '.*'='second'}", "sudo -n -u first x"},
		{node, "[x.run_as]\ndefault='d'\n[x.run_as.patterns]\n'w.*'='first'\n'.*'='second'", "sudo -n -u first x"},
		{node, "[x.run_as]\ndefault='d'\npatterns={'db.*'='p'}", "sudo -n -u d x"},
	} {
		if got := strings.Join(fromFile(t, c[0], c[1]).Become.Wrap([]string{"x"}, quote), " "); got != c[2] {
			t.Errorf("%q: got %s, want %s", c[1], got, c[2])
		}
	}
}

const rich = `
[x]
autonomy = "supervised"
[x.args]
region = "eu"
where = {position = 1, required = false}
[x.commands.go]
autonomy = "autonomous"
[x.commands.go.args]
what = {position = 2, required = false}
count = {default = 1, range = [1, 9]}
ratio = 1.0
force = {default = false, autonomy = "confirm"}
colour = true
tidy = {type = "bool", required = false}
tag = {multiple = true, delimiter = ",", required = false}
user = {pattern = '(?!root$)\w+', max-length = 8, required = false}
token = {type = "password", required = false, autonomy = "supervised"}
dry = false
set-there = {}
aliased = {env = "ALIAS"}
more = {type = "rest"}
[x.commands.go.groups]
plan = {exclusive = true, args = ["dry", "token", "force", "undeclared"]}
why = {if = "tidy", requires = ["user"]}
[x.commands.pair]
args = {a = {required = false}, b = {required = false}, c = {options = [1, 2]}}
groups = {both = {inclusive = true, args = ["a", "b"]}, one = {exactly-one = true, args = ["a", "region"]}}
`

func TestCalls(t *testing.T) {
	r := fromFile(t, oldPython, rich)
	for _, c := range [][3]string{
		{"go", `{}`, "autonomous: go"},
		{"go", `{"region":"us","count":"9","ratio":1e-2,"force":false,"user":null,"tag":[]}`, "autonomous: go|--region|us|--count|9|--ratio|1e-2"},
		{"go", `{"force":true,"set_there":"","arg_region":"-x"}`, "confirm: go|--region=-x|--force|--set-there="},
		{"go", `{"more":["-h"],"what":"b","where":"a","tag":["p,q","r"]}`, "autonomous: go|--tag=p,q|--tag|r|a|b|--|-h"},
		{"go", `{"tidy":"No","user":"bob"}`, "autonomous: go|--tidy|false|--user|bob"},
		{"", `{"region":"go"}`, "supervised: --region=go"},
		{"pair", `{"a":"1","b":"2","c":2}`, "confirm: pair|--a|1|--b|2|--c|2"},
		{"", `{"where":"go"}`, "would be read as"},
		{"go", `{"where":"--force"}`, "would be read as"},
		{"go", `{"what":"b"}`, "where comes before what"},
		{"og", `{}`, "has no command"},
		{"go", `{"cont":1}`, "did you mean"},
		{"go", `{"count":10}`, "between 1 and 9"},
		{"go", `{"count":1.5}`, "whole number"},
		{"go", `{"count":[1,2]}`, "one value"},
		{"go", `{"count":1,"count":2}`, "given once"},
		{"go", `{"ratio":"NaN"}`, "not a number"},
		{"go", `{"colour":false}`, "no way to turn"},
		{"go", `{"user":"root"}`, "does not match"},
		{"go", `{"user":"bob\n"}`, "does not match"},
		{"go", `{"user":"abcdefghi"}`, "more than 8"},
		{"go", `{"region":"a\u0000"}`, "NUL"},
		{"go", `{"region":"` + strings.Repeat("'", maxValues) + `"}`, "over 120 KiB"},
		{"go", `{"token":"hunter2"}`, "stored secret"},
		{"go", `{"dry":true,"force":true}`, "cannot be given together"},
		{"go", `{"tidy":true}`, "tidy needs user"},
		{"pair", `{}`, "c is required"},
		{"pair", `{"c":3}`, "not one of its options"},
		{"pair", `{"c":1}`, "it needs a or region"},
		{"pair", `{"c":1,"a":"1"}`, "a needs b"},
	} {
		var call *Call
		values, err := ReadValues(c[1])
		if err == nil {
			call, err = r.Prepare(c[0], values, func(string) bool { return false })
		}
		if err == nil && fmt.Sprintf("%s: %s", call.Level, strings.Join(call.words, "|")) != c[2] || err != nil && !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.100q: got %+v, %v", c, call, err)
		}
	}

	stored := func(string) bool { return true }
	if call, err := r.Prepare("go", nil, stored); err != nil || len(call.Passwords) != 1 || call.Level != policy.Supervised {
		t.Errorf("a stored password is not supplied: %+v, %v", call, err)
	}
	if call, err := r.Prepare("go", Values{"dry": {"true"}}, stored); err != nil || len(call.Passwords) != 0 {
		t.Errorf("a stored password rules out its rival: %+v, %v", call, err)
	}
	if _, err := fromFile(t, node, rich).Prepare("go", Values{"region": {"us"}}, stored); err == nil {
		t.Error("a subcommand inherited an argument under Node")
	}
}

func TestEachWrapperDeliversVariablesByteForByte(t *testing.T) {
	bin := t.TempDir()
	python, err := exec.LookPath("python3")
	if err == nil {
		err = os.WriteFile(filepath.Join(bin, "python"), fmt.Appendf(nil, "#!/bin/sh\nexec %q \"$@\"\n", python), 0o755)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(bin, "x"), []byte("#!/bin/sh\nprintf '%s|' \"$A\" \"$B\" \"$@\"\n"), 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	const secret = " '\"$(x)\\c=%s\xff\n.\n\n"
	for _, inPython := range []bool{false, true} {
		call := Call{Runnable: &Runnable{Name: "x", Bin: bin, Python: inPython}, Command: Command{Become: Become{User: "ops"}}, words: []string{"a b"}}
		argv, stdin := call.Invocation(map[string]string{"A": secret, "B": ""}, quote)
		if !slices.Equal(argv[:4], []string{"sudo", "-n", "-u", "ops"}) || strings.Contains(argv[4], "python") != inPython {
			t.Fatalf("%q", argv)
		}
		for input, want := range map[string]string{string(stdin): secret + "||a b|", string(stdin[:len(stdin)-2]): ""} {
			cmd := exec.Command(argv[4], argv[5:]...)
			cmd.Stdin = bytes.NewReader([]byte(input))
			if got, err := cmd.Output(); string(got) != want || (err != nil) != (want == "") {
				t.Errorf("%s: got %q, %v", argv[4], got, err)
			}
		}
	}
}
