package turn

import (
	"context"
	"fmt"
	"slices"

	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/tool/spill"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// shorten cuts a large result down to its ends. With save, the whole goes to a file; a result
// that waits for review must not, since the agent could read it there.
func (t *turn) shorten(ctx context.Context, id string, result *squadv1.Result, save bool) {
	limit := spill.Limit
	if t.model != nil {
		limit = int(min(spill.Limit, t.model.Context))
	}
	whole := result.GetText()
	if len(whole) <= limit {
		return
	}
	result.Text = spill.Digest(whole, limit/2)
	remark := fmt.Sprintf("The output has %d bytes, and only its ends are kept.", len(whole))
	if path := spill.Folder(t.Conversation) + "/" + id + ".txt"; save && t.spill(ctx, path, whole) {
		result.SpillPath = path
		remark = fmt.Sprintf("All %d bytes of the output are in %s; grep it, or read it in pages.", len(whole), path)
	}
	result.Remark = lines(result.GetRemark(), remark)
}

// spill reports whether a feature saved the text at path.
func (t *turn) spill(ctx context.Context, path, whole string) bool {
	return t.hideSpills(ctx) == nil && slices.ContainsFunc(t.hooks, func(h feature.Hooks) bool { return h.Spill != nil && h.Spill(ctx, t.Agent, path, []byte(whole)) == nil })
}

// hideSpills deletes the large results of other turns, once, before an outside thread's turn uses the
// sandbox. They are files there, but belong to other conversations, and to mail and hosts.
func (t *turn) hideSpills(ctx context.Context) error {
	if t.Audience() == "" || t.rec.SpillsHidden {
		return nil
	}
	for _, h := range t.hooks {
		if h.DeleteSpills != nil {
			if err := h.DeleteSpills(ctx, t.Agent); err != nil {
				return err
			}
		}
	}
	t.rec.SpillsHidden = true
	return nil
}
