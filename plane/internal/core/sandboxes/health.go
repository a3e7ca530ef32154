package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/sandbox"
)

// checkImages runs bash in each image that the settings name, first pulling or building it if
// the engine lacks it.
func (b *Boxes) checkImages(ctx context.Context, progress func(string)) (string, error) {
	if b.Problem(ctx) != nil {
		return "", errors.New("not tried; fix Docker first")
	}
	var found []string
	var failures []error
	tried := map[string]bool{}
	for _, name := range append([]string{""}, b.agents.Names()...) {
		spec := b.Spec(name)
		image := describeImage(spec)
		if spec.Runtime != "" {
			image += " under " + spec.Runtime
		}
		if tried[image] {
			continue
		}
		tried[image], found = true, append(found, image)
		exit, err := b.manager.Confine(ctx, name, spec, sandbox.Confined{Argv: []string{"true"}, Timeout: time.Minute, Progress: progress})
		if err == nil && exit.Status != 0 {
			err = fmt.Errorf("exit status %d: %s", exit.Status, text.Line(string(exit.Output), 300))
		}
		if err != nil {
			key := "sandbox"
			if name != "" {
				key = "agents." + name + ".sandbox"
			}
			failures = append(failures, fmt.Errorf("bash does not run in %s (%w); see `squad config get %s`", image, err, key))
		}
	}
	return "bash runs in " + strings.Join(found, "; "), errors.Join(failures...)
}
