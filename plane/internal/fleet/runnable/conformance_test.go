//go:build conformance

package runnable

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"

	"github.com/squadplane/squad/plane/internal/fleet/runspec"
)

const composed = "bash-scripts europe find-nodes=autonomous, bash-scripts europe delete-nodes=confirm, disk-usage=confirm"

// wanted has every command of each sample that an agent is offered, with its level.
var wanted = map[string]string{
	"simple":        "greet=autonomous",
	"complex":       "pipeline=confirm, pipeline run=confirm, pipeline validate=autonomous",
	"chat":          "runspec-chat=confirm, setup-keys=confirm",
	"form-controls": "db backup=confirm, db vacuum=autonomous, deploy=confirm",
	"webops":        "cert-chain=autonomous, cert-check=autonomous, http-check=autonomous, tls-info=autonomous",
	"composed_flat": composed,
	"composed":      composed,
	"linux": "backup-files=confirm, check-memory=autonomous, check-port=autonomous, check-service=autonomous, container-logs=autonomous, " +
		"disk-usage=autonomous, find-large-files=autonomous, journalctl=autonomous, last-logins=autonomous, list-containers=autonomous, " +
		"list-processes=autonomous, list-services=autonomous, nc-command=autonomous, ping-host=autonomous, restart-container=confirm, " +
		"restart-service=confirm, search-log=autonomous, show-connections=autonomous, system-info=autonomous, tail-log=autonomous, " +
		"who=autonomous",
}

func sample(t *testing.T, name string) []byte {
	content, err := os.ReadFile(filepath.Join(os.Getenv("SQUAD_SHARED"), "data", "runspec", name))
	if err != nil {
		t.Fatalf("%v; set SQUAD_SHARED to the absolute path of the folder that holds data/runspec", err)
	}
	return content
}

func discover(t *testing.T, listing []byte, read func(path string) ([]byte, error)) []*runspec.Runnable {
	found, notes, err := (&runspec.Host{Bin: "/opt/venvs/ops/bin", Read: read}).Discover(listing)
	if err != nil || len(found) == 0 || len(notes) > 0 && !strings.Contains(notes[0], fs.ErrPermission.Error()) {
		t.Fatalf("%v, %q", err, notes)
	}
	return found
}

// fromFile reads a TOML sample through a listing that only names its runnables.
func fromFile(t *testing.T, file string) []*runspec.Runnable {
	doc, err := runspec.ReadTOML(sample(t, file))
	if err != nil {
		t.Fatal(err)
	}
	var entries []string
	for _, m := range doc {
		if m.Key != "config" {
			entries = append(entries, fmt.Sprintf(`{"source":%q,"runnable":%q,"config_autonomy":null}`, "/pkg/"+file, m.Key))
		}
	}
	return discover(t, []byte("["+strings.Join(entries, ",")+"]"), func(path string) ([]byte, error) { return sample(t, strings.TrimPrefix(path, "/pkg/")), nil })
}

func offered(t *testing.T, found []*runspec.Runnable) (*offer, string) {
	o := new(runnables).compile(gather([]string{"a"}, func(string) *catalog { return &catalog{Runnables: found} }, false), nil)
	var levels []string
	for i, e := range o.entries {
		if made := o.items[i].Tool; made.Name != "ops__"+e.name || made.Level != shapeOf(e).least {
			t.Errorf("%s became %s, %s", e.name, made.Name, made.Level)
		}
		for _, c := range e.on["a"].Callable() {
			levels = append(levels, fmt.Sprintf("%s=%s", strings.TrimSpace(e.name+" "+c.Name), c.Level))
		}
	}
	return o, strings.Join(append(levels, o.aside...), ", ")
}

func TestConformanceOfToolsAndLevels(t *testing.T) {
	root := filepath.Join(os.Getenv("SQUAD_SHARED"), "data", "runspec")
	files, _ := filepath.Glob(filepath.Join(root, "*.toml"))
	listings, _ := filepath.Glob(filepath.Join(root, "*.json"))
	for _, file := range slices.Concat(files, listings, []string{filepath.Join(root, "composed", "runspec.toml")}) {
		file, _ = filepath.Rel(root, file)
		name := strings.FieldsFunc(file, func(r rune) bool { return r == '.' || r == '/' })[0]
		t.Run(file, func(t *testing.T) {
			var found []*runspec.Runnable
			if strings.HasSuffix(file, ".toml") {
				found = fromFile(t, file)
			} else {
				found = discover(t, sample(t, file), func(string) ([]byte, error) { return sample(t, name+".toml"), nil })
				checkListingAlone(t, sample(t, file), found)
			}
			if _, got := offered(t, found); got != wanted[name] {
				t.Errorf("got  %s\nwant %s", got, wanted[name])
			}
		})
	}
	if diff := cmp.Diff(fromFile(t, "composed_flat.toml"), fromFile(t, "composed/runspec.toml")); diff != "" {
		t.Errorf("composition changes the result:\n%s", diff)
	}
}

// checkListingAlone compares a dialect's reader with what the file gave. Without the file, no level is lower.
func checkListingAlone(t *testing.T, listing []byte, want []*runspec.Runnable) {
	got := discover(t, listing, func(string) ([]byte, error) { return nil, fs.ErrPermission })
	number := cmp.Comparer(func(a, b string) bool { return strings.TrimSuffix(a, ".0") == strings.TrimSuffix(b, ".0") }) // Node prints 3.0 as 3
	if diff := cmp.Diff(want, got, number, cmpopts.IgnoreFields(runspec.Command{}, "Level", "Reason"), cmpopts.IgnoreFields(runspec.Runnable{}, "Hidden")); diff != "" {
		t.Fatalf("the listing reads otherwise than its file:\n%s", diff)
	}
	for i, r := range got {
		for j, c := range r.Callable() {
			if c.Level < want[i].Callable()[j].Level {
				t.Errorf("%s %s is guessed as %s", r.Name, c.Name, c.Level)
			}
		}
	}
}

func TestConformanceOfArguments(t *testing.T) {
	for _, c := range [][4]string{
		{"simple.toml", "greet", `{"name":"Ada","loud":true,"times":2}`, "autonomous: --name Ada --loud --times 2"},
		{"complex.toml", "pipeline", `{"command":"run","input":"a","tag":["x"],"fields":["p","q"]}`, "confirm: run --input a --tag x --fields p --fields q"},
		{"complex.toml", "pipeline", `{"command":"run","input":"a","tag":["x"],"fields":["p"],"api-key":"k"}`, "manual: run --input a --tag x --fields p --api-key k"},
		{"complex.toml", "pipeline", `{"command":"run","input":"a","tag":["x"],"fields":["p"],"workers":33}`, `workers: "33" is not between 1 and 32`},
		{"complex.toml", "pipeline", `{"command":"validate","input":"a"}`, "schema is required"},
		{"webops.toml", "cert-check", `{"arg_host":"example.com","json":true}`, "autonomous: --json example.com"},
		{"form-controls.toml", "db", `{"command":"vacuum","arg_host":"db2"}`, "autonomous: vacuum --host db2"},
		{"form-controls.toml", "deploy", `{"target":"uat","release":"v2","ratio":0.1,"regions":["eu"],"extra":["-x"]}`, "confirm: --target uat --ratio 0.1 --regions eu v2 -- -x"},
		{"composed/runspec.toml", "bash-scripts", `{"command":"europe find-nodes","pattern":"n*","timeout":5}`, "autonomous: europe find-nodes --timeout 5 --pattern n*"},
	} {
		o, _ := offered(t, fromFile(t, c[0]))
		i := slices.IndexFunc(o.entries, func(e *entry) bool { return e.name == c[1] })
		schema := o.items[i].Tool.Schema
		if _, err := o.items[i].Tool.Bind(c[2]); err != nil || bytes.Contains(schema, []byte("token")) {
			t.Errorf("%s: %v, for %v", c[2], err, slices.Collect(maps.Keys(gjson.GetBytes(schema, "properties").Map())))
		}
		req, _ := split(json.RawMessage(c[2]))
		call, err := o.entries[i].on["a"].Prepare(req.command, req.values, func(string) bool { return false })
		got := fmt.Sprint(err)
		if err == nil {
			argv, _ := call.Invocation(nil, nil)
			got = fmt.Sprintf("%s: %s", call.Level, strings.Join(argv[5:], " "))
		}
		if got != c[3] {
			t.Errorf("%s: got %s, want %s", c[2], got, c[3])
		}
	}
}
