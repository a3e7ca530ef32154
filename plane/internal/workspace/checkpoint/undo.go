package checkpoint

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox/files/tree"
)

// last returns the turn that /undo and /diff are about.
func (s *snapshots) last() (checkpoint, []Change, error) {
	if len(s.rec.Turns) == 0 {
		return checkpoint{}, nil, fault.Precondition.New("no turn of %s has changed files, or all that were kept have been undone", s.agent)
	}
	c := s.rec.Turns[len(s.rec.Turns)-1]
	if c.Problem != "" {
		return c, nil, fault.Precondition.New("the last turn that could change files has no checkpoint (%s); /undo force passes over it", c.Problem)
	}
	changes, _, err := s.pack.compare(c.Before, c.After)
	if err != nil {
		err = fault.Precondition.New("the last turn's checkpoint cannot be read (%w); /undo force passes over it", err)
	}
	return c, changes, err
}

// UndoTurn takes back the last turn that changed files. With force it discards later edits to those
// files, and gives up on any that cannot be put back.
func (k *Keeper) UndoTurn(ctx context.Context, req *squadv1.UndoTurnRequest) (*squadv1.UndoTurnResponse, error) {
	name := req.GetAgent()
	resp, force := &squadv1.UndoTurnResponse{}, req.GetForce()
	err := k.between(ctx, name, func(ctx context.Context, s *snapshots) error {
		c, changes, err := s.last()
		if err != nil && (!force || len(s.rec.Turns) == 0) {
			return err
		}
		var failed map[string]string
		if err == nil {
			if resp.Discarded, failed, err = s.revert(ctx, c, changes, force); err != nil {
				return err
			}
		}
		if resp.Turn, err = k.describe(name, c, changes, failed); err != nil {
			return err
		}
		finished := force || len(failed) == 0
		if finished {
			s.rec.Turns = s.rec.Turns[:len(s.rec.Turns)-1]
		}
		err = s.save(func(tx *store.Tx) error {
			if len(changes) == 0 {
				return nil
			}
			return k.Log.Append(tx, name, notice(resp.GetTurn()))
		})
		if err == nil && !finished {
			return fault.Precondition.New("the turn is only partly undone:\n%s\nClear the cause and /undo again, or leave these as they are with /undo force", listing(resp.GetTurn()))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

func notice(t *squadv1.TurnChanges) *squadv1.Entry {
	return &squadv1.Entry{Body: &squadv1.Entry_Notice{Notice: &squadv1.Notice{
		Kind: squadv1.NoticeKind_NOTICE_KIND_INFO, Text: "The agent is told that a turn's changes to its files were undone.",
		Prompt: "the operator undid the latest of your turns that changed files and was still standing. These changes of yours are taken back, " +
			"unless a line says otherwise. Read a file again before you edit it, and do not redo the work unless you are asked to.\n" +
			text.Fence("undo", listing(t)),
	}}}
}

// revert puts back what a turn changed. It returns the paths whose later edits were lost, and why
// any path could not be put back.
func (s *snapshots) revert(ctx context.Context, c checkpoint, changes []Change, force bool) (edited []string, failed map[string]string, _ error) {
	pinned := make([]string, len(changes))
	for i, change := range changes {
		pinned[i] = change.Path
	}
	now, err := s.scan(ctx, tree.Query{Pinned: pinned})
	if err != nil {
		return nil, nil, err
	}
	later, _, err := s.pack.compare(c.After, now)
	if err != nil {
		return nil, nil, err
	}
	steps, edited := s.plan(changes, later)
	if edited = edited[:min(len(edited), maxListed)]; len(edited) > 0 && !force {
		return nil, nil, fault.Precondition.New("nothing was undone, because these were edited after that turn:\n%s\n/undo force discards those edits", indented(edited, 0))
	}
	failed, err = s.guest.Apply(ctx, steps, func(w io.Writer, e tree.Entry) error { return s.pack.copy(w, e.Content) })
	return edited, failed, err
}

// plan works out the steps from the head back to before the changes.
func (s *snapshots) plan(changes, later []Change) (steps []tree.Step, edited []string) {
	// The repositories that the turn made, and those in which it did more than look.
	made, worked := map[string]bool{}, map[string]bool{}
	changed := map[string]bool{}
	for _, c := range changes {
		changed[c.Path] = true
		if git, below := tree.InGit(c.Path); git != "" {
			made[git] = made[git] || below == "" && c.From.Kind == tree.Absent
			worked[git] = worked[git] || !gitScratch(c.Path)
		}
	}
	// Half a repository is of no use, so one that goes takes along what was added to it since.
	changes = slices.Clone(changes)
	for _, c := range later {
		if git, _ := tree.InGit(c.Path); made[git] && !changed[c.Path] {
			changes = append(changes, Change{Path: c.Path})
		}
	}
	var removals []tree.Step
	for _, c := range changes {
		now := s.head[path.Dir(c.Path)].find(path.Base(c.Path))
		git, below := tree.InGit(c.Path)
		// A later commit may need an object that the turn added, and a spare one does no harm.
		spare := c.From.Kind == tree.Absent && strings.HasPrefix(below, "objects/") && !made[git]
		touched := !same(now, c.To) && (now.Kind != tree.Folder || c.To.Kind != tree.Folder)
		if c.From.Skip != tree.Kept || same(now, c.From) || spare || touched && gitScratch(c.Path) && !worked[git] {
			continue
		}
		if touched && !gitScratch(c.Path) {
			edited = append(edited, shown(c))
		}
		if now.Kind != tree.Absent && (c.From.Kind == tree.Absent || (now.Kind == tree.Folder) != (c.From.Kind == tree.Folder)) {
			removals, now = append(removals, tree.Step{Path: c.Path, From: now}), tree.Entry{}
		}
		if c.From.Kind != tree.Absent {
			steps = append(steps, tree.Step{Path: c.Path, From: now, To: c.From})
		}
	}
	slices.Reverse(removals)
	slices.Sort(edited)
	return append(removals, steps...), slices.Compact(edited)
}

// indented returns the first lines of a list, and counts the rest. more were already left out.
func indented(lines []string, more int) string {
	const most = 40
	if more += max(0, len(lines)-most); more > 0 {
		lines = append(slices.Clip(lines[:min(most, len(lines))]), fmt.Sprintf("and %d more", more))
	}
	return "  " + strings.Join(lines, "\n  ")
}
