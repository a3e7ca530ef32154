package tui

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// largestSpill is the most of a result that the console reads back.
const largestSpill = 8 << 20

// fold folds or unfolds a block. The log has only the ends of a large result, so unfolding one reads
// the whole from the sandbox.
func (ch *chat) fold(b *block) {
	t := ch.log
	t.toggleAt(b, foldable)
	e := t.entries[b]
	if e == nil || !e.unfold || e.GetResult().GetSpillPath() == "" {
		return
	}
	file := &pb.SandboxPath{Agent: ch.name, Path: e.GetResult().GetSpillPath()}
	ch.c.notify(render.Dim, "reading the whole output…")
	fetch(ch.c, func(ctx context.Context) (string, error) { return readSpill(ctx, ch.c.plane, file) }, func(text string, err error) {
		if ch.c.flash = (flash{}); err != nil {
			ch.c.notify(render.Red, "✗ "+err.Error())
			return
		}
		e.Entry = proto.CloneOf(e.Entry)
		r := e.GetResult()
		r.Text, r.SpillPath, r.Remark = text, "", "read just now from "+file.GetPath()+"; the model got only its ends"
		b.stale()
	})
}

func readSpill(ctx context.Context, plane pb.ShellServiceClient, file *pb.SandboxPath) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in, err := client.OpenDownload(ctx, plane, file)
	if err != nil {
		return "", err
	}
	archive := tar.NewReader(in)
	head, err := archive.Next()
	if err != nil {
		return "", cmp.Or(in.Err(), err)
	}
	if head.Size > largestSpill {
		return "", fmt.Errorf("over %d MiB: copy it out with squad cp", largestSpill>>20)
	}
	text, err := io.ReadAll(archive)
	return string(text), cmp.Or(in.Err(), err)
}
