package builtin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/sandbox/files"
)

const maxDiff = 64 << 10

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

type editArgs struct {
	Path    string `json:"path"`
	OldText string `json:"old_text" jsonschema:"The exact text to replace, spacing included."`
	NewText string `json:"new_text"`
	All     bool   `json:"all,omitempty" jsonschema:"Replace every occurrence."`
}

func (k kit) writeTool() *tool.Tool {
	return tool.New(tool.Spec[writeArgs]{
		Name:        "write",
		Description: "Create a file, or replace all of its content. Missing folders are made. To change part of a file, use edit.",
		Effects:     policy.Effects{Writes: true},
		Summary:     func(a writeArgs) string { return a.Path },
		Run: func(ctx context.Context, call tool.Call, a writeArgs) (tool.Result, error) {
			change, err := k.boxes.Files(call.Agent).Replace(ctx, a.Path, []byte(a.Content))
			if err != nil {
				return tool.Result{}, unchangedOrUnknown(ctx, err)
			}
			verb := "Replaced"
			if change.Created {
				verb = "Created"
			}
			return tool.Result{Text: fmt.Sprintf("%s %s (%s).", verb, a.Path, plural(len(a.Content), "byte")), Diff: diff(a.Path, change)}, nil
		},
	})
}

func (k kit) editTool() *tool.Tool {
	return tool.New(tool.Spec[editArgs]{
		Name:        "edit",
		Description: "Replace old_text with new_text in a file. old_text must occur exactly once, unless all is set.",
		Effects:     policy.Effects{Writes: true},
		Summary:     func(a editArgs) string { return a.Path },
		Run: func(ctx context.Context, call tool.Call, a editArgs) (tool.Result, error) {
			change, err := k.boxes.Files(call.Agent).Edit(ctx, a.Path, files.Edit{Old: a.OldText, New: a.NewText, All: a.All})
			if err != nil {
				return tool.Result{}, unchangedOrUnknown(ctx, err)
			}
			said := fmt.Sprintf("Edited %s at line %d.", a.Path, change.Line)
			if change.Count > 1 {
				said = fmt.Sprintf("Edited %s in %d places, the first at line %d.", a.Path, change.Count, change.Line)
			}
			return tool.Result{Text: said, Diff: diff(a.Path, change)}, nil
		},
	})
}

// unchangedOrUnknown marks an error that leaves open whether the file was changed.
func unchangedOrUnknown(ctx context.Context, err error) error {
	if ctx.Err() != nil || errors.Is(err, files.ErrLost) {
		return unknown(err)
	}
	return err
}

// diff is a unified diff of at most maxDiff bytes.
func diff(path string, change files.Change) string {
	if change.Large {
		return "(no diff: the file is over 1 MiB)\n"
	}
	from := path
	if change.Created {
		from = "/dev/null"
	}
	unified := text.Valid(udiff.Unified(from, path, string(change.Before), string(change.After)))
	if len(unified) <= maxDiff {
		return unified
	}
	const cut = "\n(the rest of the diff is left out)\n"
	return strings.TrimSuffix(text.Head(unified, maxDiff-len(cut)), "\n") + cut
}
