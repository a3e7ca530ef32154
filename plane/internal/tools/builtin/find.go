package builtin

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"unicode"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/sandbox/files"
)

type lsArgs struct {
	Path string `json:"path,omitempty" jsonschema:"Default: the workspace."`
}

type grepArgs struct {
	Pattern    string `json:"pattern" jsonschema:"A regular expression (RE2), matched against each line."`
	Path       string `json:"path,omitempty" jsonschema:"A file or folder. Default: the workspace."`
	Glob       string `json:"glob,omitempty" jsonschema:"Search only files that match, such as *.go or src/**/*.{js,ts}."`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
}

func (k kit) lsTool() *tool.Tool {
	return tool.New(tool.Spec[lsArgs]{
		Name:        "ls",
		Description: "List a folder, hidden entries included. Folders end in /, and files show their size in bytes.",
		Effects:     policy.Effects{Reads: policy.Workspace},
		Summary:     func(a lsArgs) string { return cmp.Or(a.Path, ".") },
		Run:         k.ls, Resume: k.ls,
	})
}

func (k kit) grepTool() *tool.Tool {
	return tool.New(tool.Spec[grepArgs]{
		Name:        "grep",
		Description: "Search file contents, and get up to 200 results as path:line:text. Skips .git, binary files, links and what git ignores.",
		Effects:     policy.Effects{Reads: policy.Workspace},
		Summary:     func(a grepArgs) string { return strings.Join(strings.Fields(a.Pattern+" "+a.Path+" "+a.Glob), " ") },
		Run:         k.grep, Resume: k.grep,
	})
}

func (k kit) ls(ctx context.Context, call tool.Call, a lsArgs) (tool.Result, error) {
	listing, err := k.boxes.Files(call.Agent).List(ctx, cmp.Or(a.Path, "."))
	if err != nil {
		return tool.Result{}, err
	}
	out, shown := fit(listing.Entries, func(e files.Entry) string {
		switch name := oneLine(e.Name); {
		case e.Mode.IsDir():
			return name + "/"
		case e.Mode.IsRegular():
			return fmt.Sprintf("%s\t%d", name, e.Size)
		case e.Mode&fs.ModeSymlink != 0:
			return name + " -> " + oneLine(e.Target)
		default:
			return name + "\t(special file)"
		}
	})
	if shown < listing.Total {
		out += fmt.Sprintf("[The first %d of %d entries. Use bash for the rest.]", shown, listing.Total)
	}
	return tool.Result{Text: cmp.Or(out, "(empty folder)")}, nil
}

func (k kit) grep(ctx context.Context, call tool.Call, a grepArgs) (tool.Result, error) {
	query := files.Query{Pattern: a.Pattern, Glob: a.Glob, IgnoreCase: a.IgnoreCase}
	matches, err := k.boxes.Files(call.Agent).Grep(ctx, cmp.Or(a.Path, "."), query)
	if err != nil {
		return tool.Result{}, err
	}
	out, shown := fit(matches.Found, func(m files.Match) string { return fmt.Sprintf("%s:%d:%s", oneLine(m.Path), m.Line, m.Text) })
	switch {
	case matches.More || shown < len(matches.Found):
		out += fmt.Sprintf("[The first %d results. Narrow the search to see others.]\n", shown)
	case shown == 0:
		out = fmt.Sprintf("No match in %s.\n", plural(matches.Searched, "text file"))
	}
	if matches.Unread > 0 {
		out += fmt.Sprintf("[Could not read %s.]\n", plural(matches.Unread, "path"))
	}
	return tool.Result{Text: out}, nil
}

// fit writes a line for each item, until the page is full.
func fit[T any](items []T, line func(T) string) (page string, shown int) {
	var out strings.Builder
	for _, item := range items {
		next := text.Valid(line(item)) + "\n"
		if out.Len()+len(next) > pageBytes {
			break
		}
		out.WriteString(next)
		shown++
	}
	return out.String(), shown
}

// oneLine quotes a name that would pass for several entries.
func oneLine(name string) string {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}
