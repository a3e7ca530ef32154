package sandboxes

import (
	"context"

	"github.com/squadplane/squad/sandbox"
)

// Confine runs a job in a throw-away container of that shape.
func (b *Boxes) Confine(ctx context.Context, agent string, spec sandbox.Spec, job sandbox.Job) (sandbox.Exit, error) {
	if job.Access != sandbox.NoWorkspace {
		// The agent's own sandbox makes the workspace, and gives it its owner.
		if err := b.Box(agent).Ready(ctx); err != nil {
			return sandbox.Exit{}, Classify(err)
		}
	}
	if job.Progress == nil {
		job.Progress = func(line string) { b.tell(agent, line) }
	}
	exit, err := b.manager.Confine(ctx, agent, spec, job)
	return exit, Classify(err)
}
