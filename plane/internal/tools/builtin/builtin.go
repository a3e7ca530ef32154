// Package builtin has the tools that every agent gets: a shell, and its own files. All their work
// is done inside the agent's sandbox.
package builtin

import (
	"fmt"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/tool"
)

// pageBytes keeps a result, with its closing note, under the size at which it would be spilled.
const pageBytes = 29_000

// New returns bash, read, write, edit, ls and grep.
func New(boxes *sandboxes.Boxes, grants Grants) feature.Feature {
	k := kit{boxes, grants}
	return feature.Feature{Tools: []*tool.Tool{k.bashTool(), k.readTool(), k.writeTool(), k.editTool(), k.lsTool(), k.grepTool()}}
}

// Grants says whether an agent's sandbox can reach something private, such as a host that is sent a
// key.
type Grants interface{ HasPrivate(agent string) bool }

type kit struct {
	boxes  *sandboxes.Boxes
	grants Grants
}

// nonNegative gives these arguments a minimum of zero, which means the same as leaving one out.
func nonNegative(names ...string) func(*jsonschema.Schema) {
	return func(s *jsonschema.Schema) {
		for _, name := range names {
			s.Properties[name].Minimum = new(0.0)
		}
	}
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
