package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox/files/tree"
)

const (
	maxListed = 500
	maxDiff   = 256 << 10
)

// shown is a change's path as people see it. All of a .git is one path.
func shown(c Change) string {
	name := c.Path
	if git, below := tree.InGit(name); below != "" {
		name = git + "/"
	} else if cmp.Or(c.To.Kind, c.From.Kind) == tree.Folder {
		name += "/"
	}
	return show.Path(name)
}

func kindOf(c Change) squadv1.ChangeKind {
	switch _, below := tree.InGit(c.Path); {
	case below != "":
	case c.From.Kind == tree.Absent:
		return squadv1.ChangeKind_CHANGE_KIND_ADDED
	case c.To.Kind == tree.Absent:
		return squadv1.ChangeKind_CHANGE_KIND_DELETED
	}
	return squadv1.ChangeKind_CHANGE_KIND_MODIFIED
}

// describe lists what a turn did. failed says why paths could not be put back.
func (k *Keeper) describe(name string, c checkpoint, changes []Change, failed map[string]string) (*squadv1.TurnChanges, error) {
	var list []*squadv1.FileChange
	for i, change := range changes {
		next := &squadv1.FileChange{Path: shown(change), Kind: kindOf(change), Problem: cmp.Or(Lost(change.From), text.Line(failed[change.Path], 200))}
		git, _ := tree.InGit(change.Path)
		impliedFolder := git == "" && i+1 < len(changes) && strings.HasPrefix(changes[i+1].Path, change.Path+"/")
		if n := len(list) - 1; n >= 0 && list[n].GetPath() == next.GetPath() {
			list[n].Problem = cmp.Or(list[n].GetProblem(), next.GetProblem())
		} else if next.GetProblem() != "" || !impliedFolder && !gitScratch(change.Path) {
			list = append(list, next)
		}
	}
	slices.SortStableFunc(list, func(a, b *squadv1.FileChange) int { return min(len(b.GetProblem()), 1) - min(len(a.GetProblem()), 1) })
	t := &squadv1.TurnChanges{
		Conversation: c.Conversation, Turn: c.Turn, Ended: timestamppb.New(c.Ended),
		Changes: list[:min(len(list), maxListed)], More: uint32(max(0, len(list)-maxListed)),
	}
	return t, k.readLog(name, t)
}

// readLog fills in what the conversation knows of a turn.
func (k *Keeper) readLog(name string, t *squadv1.TurnChanges) error {
	var calls []*squadv1.Call
	var end *squadv1.TurnEnd
	var replies uint32
	err := k.DB.View(func(tx *store.Tx) error {
		return conversation.Scan(tx, conversation.Span{Conversation: t.GetConversation(), After: t.GetTurn() - 1}, func(e *squadv1.Entry) bool {
			if call := e.GetCall(); call != nil {
				calls = append(calls, &squadv1.Call{Tool: call.GetTool(), Summary: call.GetSummary()})
			}
			if e.GetReply() != nil {
				replies++
			}
			t.Message, end = cmp.Or(t.GetMessage(), text.Line(e.GetMessage().GetText(), 80)), e.GetEnd()
			return end == nil
		})
	})
	var effects []string
	if end == nil {
		effects = append(effects, "not known: its conversation is gone")
	}
	for _, to := range end.GetSent() {
		effects = append(effects, "its answer, by "+text.Line(to.GetChannel(), 80))
	}
	for _, host := range slices.Sorted(maps.Keys(end.GetRoundTrips())) {
		// Asking the model is not something that the turn did.
		if n := end.GetRoundTrips()[host]; n > replies || host != k.modelHost(name) {
			effects = append(effects, fmt.Sprintf("requests to %s ×%d", host, n))
		}
	}
	for _, call := range calls {
		// A tool that is not known to stay in the sandbox is taken to have left it.
		looks := slices.Contains([]string{"read", "ls", "grep", "search_memory", "console_status"}, call.GetTool())
		if used, err := k.Gate.Find(name, call.GetTool()); !looks && (err != nil || !used.Effects.Writes) {
			effects = append(effects, text.Line(call.GetTool()+" "+call.GetSummary(), 200))
		}
	}
	t.OutsideEffects = effects[:min(len(effects), maxListed)]
	return err
}

func (k *Keeper) modelHost(name string) string {
	m, err := k.Models.For(name)
	if err != nil {
		return ""
	}
	return m.Host()
}

// DiffTurn shows what the last turn that changed files did to them.
func (k *Keeper) DiffTurn(ctx context.Context, req *squadv1.DiffTurnRequest) (*squadv1.DiffTurnResponse, error) {
	name := req.GetAgent()
	resp := &squadv1.DiffTurnResponse{}
	return resp, k.use(ctx, name, func(s *snapshots) error {
		c, changes, err := s.last()
		if err != nil {
			return err
		}
		if resp.Diff, err = s.unified(changes); err == nil {
			resp.Turn, err = k.describe(name, c, changes, nil)
		}
		return err
	})
}

func (s *snapshots) unified(changes []Change) (string, error) {
	var out strings.Builder
	for _, c := range changes {
		if git, _ := tree.InGit(c.Path); git != "" || c.From.Skip != tree.Kept || c.To.Skip != tree.Kept {
			continue
		}
		from, err := s.content(c.From, show.MaxDiffed+1)
		if err != nil {
			return "", err
		}
		to, err := s.content(c.To, show.MaxDiffed+1)
		if err != nil {
			return "", err
		}
		if c.From.Kind == c.To.Kind && c.From.Mode != c.To.Mode {
			fmt.Fprintf(&out, "mode of %s: %o → %o\n", shown(c), c.From.Mode, c.To.Mode)
		}
		if c.From.Content != c.To.Content {
			out.WriteString(show.Diff(c.Path, from, to))
		}
		if out.Len() > maxDiff {
			return text.Head(out.String(), maxDiff) + "\n(the rest of the diff is left out)\n", nil
		}
	}
	return out.String(), nil
}

// content returns a file's bytes or a symlink's target, and nil for anything else. A file that has
// more than limit bytes is not read, and is given as that many zeros.
func (s *snapshots) content(e tree.Entry, limit int64) ([]byte, error) {
	switch {
	case e.Kind == tree.Symlink:
		return []byte(e.Content), nil
	case e.Kind != tree.File:
		return nil, nil
	case e.Size > limit:
		return make([]byte, limit), nil
	}
	data := bytes.NewBuffer(make([]byte, 0, e.Size))
	err := s.pack.copy(data, e.Content)
	return data.Bytes(), err
}
