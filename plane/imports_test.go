package plane

import (
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
)

const module = "github.com/squadplane/squad/"

// core is all of the plane that the loop may stand on.
var core = strings.Fields("agent approval catalog command convo fault feed inbox model page secret settings spend store text tool tool/spill watch window")

func TestImportsRunOneWay(t *testing.T) {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
	list.Dir = planetest.Root()
	out, err := list.Output()
	planetest.Must(t, err)
	rules := []struct{ from, to, why string }{
		{`^(console|cmd/squad$)`, `^plane|docker|bbolt`, "clients know the plane only through the proto"},
		{`^sandbox`, `^(plane|console|proto)`, "the sandbox knows nothing of the plane"},
		{`^sandbox/guest`, `docker|grpc`, "the guest stays small"},
		{`^proto`, `^(plane|console|sandbox)`, "third parties import the proto alone"},
		{`^(plane|cmd/squadd)`, `^console|tview|tcell`, "the plane draws nothing"},
		{`^cmd`, `planetest|sandboxtest|^testing$`, "stand-ins never ship"},
	}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		names := strings.Fields(line)
		from, deps := names[0], names[1:]
		for _, rule := range rules {
			if !regexp.MustCompile(rule.from).MatchString(from) || strings.HasPrefix(from, "plane/planetest") || strings.HasSuffix(path.Base(from), "test") {
				continue
			}
			if i := slices.IndexFunc(deps, regexp.MustCompile(rule.to).MatchString); i >= 0 {
				t.Errorf("%s imports %s, but %s", from, deps[i], rule.why)
			}
		}
		for _, dep := range deps {
			if part, ours := strings.CutPrefix(dep, "plane/"); from == "plane/turn" && ours && !slices.Contains(core, part) {
				t.Errorf("the loop imports the feature %s", dep)
			}
		}
	}
}
