package plane

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
)

const module = "github.com/squadplane/squad/"

// layers says which of our packages each package may import directly. Patterns match whole paths,
// with plane/internal/ left off, and a package falls under the first row that it matches.
var layers = []struct{ packages, mayImport string }{
	{`.*test(/.*)?|plane/e2e`, `.*`},

	{`proto/.*`, `proto/.*`},
	{`sandbox(/.*)?`, `sandbox(/.*)?|proto/backoff`},
	{`console(/.*)?`, `console/.*|proto/.*|sandbox/archive|sandbox/files/safefile`},
	{`cmd/squad`, `console`},
	{`cmd/squadd`, `plane|proto/.*|sandbox/guest|sandbox/link`},

	{`base/.*`, `base/.*|proto/.*`},
	{`core/sandboxes`, `(base|core|proto)/.*|sandbox|sandbox/files`},
	{`core/.*`, `(base|core|proto)/.*`},
	{`model/.*`, `(base|core|model|proto)/.*`},
	{`loop/.*`, `(base|core|model|proto)/.*`},

	{`reach/.*`, belowFeatures + `|reach/.*`},
	{`automation/.*`, belowFeatures + `|automation/.*`},
	{`workspace/.*`, belowFeatures + `|workspace/.*`},
	{`admin/.*`, belowFeatures + `|admin/.*`},
	{`tools/.*`, belowFeatures + `|(tools|reach)/.*`},
	{`channel/.*`, belowFeatures + `|(channel|automation)/.*`},
	{`fleet/.*`, belowFeatures + `|(fleet|automation)/.*`},
	{`team/.*`, belowFeatures + `|(team|reach|workspace)/.*`},

	{`plane`, `(base|core|model|loop|reach|automation|workspace|admin|tools|channel|fleet|team|proto)/.*|sandbox|sandbox/docker`},
}

// belowFeatures leaves out loop/turn, which a feature reaches through an interface of its own, and
// the runtimes, which only package plane chooses.
const belowFeatures = `(base|core|model|proto)/.*|loop/outbox|sandbox|sandbox/(archive|files|files/tree|link)`

// bans are dependencies that a package may not have, even through others.
var bans = []struct{ packages, dependency, why string }{
	{`console(/.*)?|cmd/squad`, `github.com/docker/docker/.*|go.etcd.io/bbolt`, "clients know the plane only through the proto"},
	{`loop/.*`, `core/sandboxes|sandbox(/.*)?`, "the loop knows no sandbox"},
	{`sandbox/guest(/.*)?`, `github.com/docker/.*|google.golang.org/grpc`, "the guest stays small"},
	{`cmd/squadd`, `github.com/(rivo/tview|gdamore/tcell/v2)`, "the plane draws nothing"},
	{`cmd/.*`, `plane/planetest(/.*)?|.*/(box|console|sandbox)test|testing`, "test code never ships"},
}

// soleImporters names the one package that may import a library directly.
var soleImporters = map[string]string{"go.etcd.io/bbolt": "base/store"}

type listed struct {
	ImportPath    string
	Imports, Deps []string
	// ours holds the imports that are packages of this module.
	ours []string
}

func matches(pattern, path string) bool {
	return regexp.MustCompile(`^(` + pattern + `)$`).MatchString(path)
}

func listPackages(t *testing.T) (all []listed) {
	t.Helper()
	list := exec.Command("go", "list", "-json=ImportPath,Imports,Deps", "./...")
	list.Dir = planetest.Root()
	out, err := list.Output()
	planetest.Must(t, err)
	short := func(path string) string {
		return strings.TrimPrefix(strings.TrimPrefix(path, module), "plane/internal/")
	}
	for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); {
		var p listed
		planetest.Must(t, packages.Decode(&p))
		p.ImportPath = short(p.ImportPath)
		for _, path := range p.Imports {
			if strings.HasPrefix(path, module) {
				p.ours = append(p.ours, short(path))
			}
		}
		for i, path := range p.Deps {
			p.Deps[i] = short(path)
		}
		all = append(all, p)
	}
	return all
}

func TestImportsRunDownward(t *testing.T) {
	used := make([]bool, len(layers))
	for _, p := range listPackages(t) {
		row := slices.IndexFunc(layers, func(l struct{ packages, mayImport string }) bool { return matches(l.packages, p.ImportPath) })
		if row < 0 {
			t.Errorf("no layer covers %s", p.ImportPath)
			continue
		}
		used[row] = true
		for _, path := range p.ours {
			if !matches(layers[row].mayImport, path) {
				t.Errorf("%s may not import %s", p.ImportPath, path)
			}
		}
	}
	for row, l := range layers {
		if !used[row] {
			t.Errorf("the layer %s has no package", l.packages)
		}
	}
}

func TestBannedDependencies(t *testing.T) {
	all := listPackages(t)
	for _, ban := range bans {
		banned := regexp.MustCompile(`^(` + ban.dependency + `)$`).MatchString
		applies, exists := false, false
		for _, p := range all {
			i := slices.IndexFunc(p.Deps, banned)
			exists = exists || i >= 0
			if !matches(ban.packages, p.ImportPath) || matches(layers[0].packages, p.ImportPath) {
				continue
			}
			if applies = true; i >= 0 {
				t.Errorf("%s depends on %s, but %s", p.ImportPath, p.Deps[i], ban.why)
			}
		}
		if !applies || !exists {
			t.Errorf("the rule that %s matches nothing", ban.why)
		}
	}
	for library, owner := range soleImporters {
		var importers []string
		for _, p := range all {
			if slices.Contains(p.Imports, library) && !matches(layers[0].packages, p.ImportPath) {
				importers = append(importers, p.ImportPath)
			}
		}
		if !slices.Equal(importers, []string{owner}) {
			t.Errorf("%s is imported by %q, want only %s", library, importers, owner)
		}
	}
}
