package sandboxes

import (
	"context"

	"github.com/squadplane/squad/sandbox"
)

// Confine runs a process in a throw-away container of that shape.
func (b *Boxes) Confine(ctx context.Context, agent string, spec sandbox.Spec, proc sandbox.Confined) (sandbox.Exit, error) {
	if proc.Access != sandbox.NoWorkspace {
		// The agent's own sandbox makes the workspace, and gives it its owner.
		if err := b.Box(agent).Ready(ctx); err != nil {
			return sandbox.Exit{}, Classify(err)
		}
	}
	if proc.Progress == nil {
		proc.Progress = func(line string) { b.tell(agent, line) }
	}
	exit, err := b.manager.Confine(ctx, agent, spec, proc)
	return exit, Classify(err)
}
