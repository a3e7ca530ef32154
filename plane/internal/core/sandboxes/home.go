package sandboxes

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/docker/go-units"

	"github.com/squadplane/squad/plane/internal/core/tool/spill"
	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/files"
)

// Spill writes a large result in an agent's home, and deletes the oldest that there is no room for.
func (b *Boxes) Spill(ctx context.Context, agent, path string, data []byte) error {
	// Room is made first, which helps on a full disk. The write fails too if the sandbox is gone.
	_ = b.Files(agent).Trim(ctx, sandbox.Scratch, spill.Pattern, spill.Kept-len(data))
	return b.WriteFile(ctx, agent, path, data)
}

// DeleteSpills deletes every result that Spill has saved for an agent.
func (b *Boxes) DeleteSpills(ctx context.Context, agent string) error {
	return b.Files(agent).Trim(ctx, sandbox.Scratch, spill.Pattern, 0)
}

// WriteFile puts a file in an agent's home.
func (b *Boxes) WriteFile(ctx context.Context, agent, path string, data []byte) error {
	return b.Files(agent).WriteFile(ctx, path, data)
}

// RemoveAll deletes a file or folder in an agent's home.
func (b *Boxes) RemoveAll(ctx context.Context, agent, path string) error {
	return b.Files(agent).RemoveAll(ctx, path)
}

// ReadGlob reads the files of an agent's home that match.
func (b *Boxes) ReadGlob(ctx context.Context, agent string, patterns []string, maxFileBytes int) ([]files.File, error) {
	return b.Files(agent).ReadGlob(ctx, patterns, maxFileBytes)
}

// Describe returns a line about an agent's sandbox.
func (b *Boxes) Describe(agent string) string {
	spec := b.Spec(agent)
	return fmt.Sprintf("%s; %s of memory, %g CPUs, %d processes", describeImage(spec), units.BytesSize(float64(spec.Memory)), spec.CPUs, spec.Processes)
}

func describeImage(spec sandbox.Spec) string {
	image := cmp.Or(spec.Image, "squad's image")
	if len(spec.Packages) > 0 {
		image += " with " + strings.Join(spec.Packages, " ")
	}
	return image
}
