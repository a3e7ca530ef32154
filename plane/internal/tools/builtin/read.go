package builtin

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/model/picture"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox/files"
)

type readArgs struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" jsonschema:"The first line to read, counting from 1."`
	Limit  int    `json:"limit,omitempty" jsonschema:"The most lines to read."`
	Column int    `json:"column,omitempty" jsonschema:"The byte of the first line to start at, for going on in a very long line."`
}

func (k kit) readTool() *tool.Tool {
	return tool.New(tool.Spec[readArgs]{
		Name: "read",
		Description: "Read a text file, or look at a PNG, JPEG, GIF or WebP image. A long file comes in pages, " +
			"each saying how to get the next. In all file tools, paths start at ~/workspace and must stay inside ~.",
		Effects: policy.Effects{Reads: policy.Workspace},
		Refine:  nonNegative("offset", "limit", "column"),
		Summary: func(a readArgs) string {
			if a.Offset > 1 {
				return fmt.Sprintf("%s from line %d", a.Path, a.Offset)
			}
			return a.Path
		},
		Run: k.read, Resume: k.read,
	})
}

func (k kit) read(ctx context.Context, call tool.Call, a readArgs) (tool.Result, error) {
	client := k.boxes.Files(call.Agent)
	want := files.Range{From: files.Position{Line: max(a.Offset, 1), Column: max(a.Column, 1)}, Lines: a.Limit, Bytes: pageBytes}
	page, err := client.Read(ctx, a.Path, want)
	if err == nil && len(text.Valid(string(page.Data))) > pageBytes {
		want.Bytes /= utf8.RuneLen(utf8.RuneError) // Each byte that is not text grows into one of these.
		page, err = client.Read(ctx, a.Path, want)
	}
	if err != nil {
		return tool.Result{}, err
	}
	media, _, _ := strings.Cut(http.DetectContentType(page.Head), ";")
	switch {
	case picture.Supported(media) && (page.Binary || !utf8.Valid(page.Data)):
		return readImage(ctx, client, call, a.Path, media, page.Size)
	case page.Binary && media == "text/plain":
		return tool.Result{Text: a.Path + " is UTF-16 text, or holds NUL bytes. Read it with bash: iconv -f UTF-16, or cat -v."}, nil
	case page.Binary:
		return tool.Result{Text: fmt.Sprintf("%s is a binary file (%s, %d bytes). Inspect it with bash.", a.Path, media, page.Size)}, nil
	case page.Size == 0:
		return tool.Result{Text: "(empty file)"}, nil
	case len(page.Data) == 0 && a.Column <= 1:
		return tool.Result{}, fmt.Errorf("%s has %s, so offset %d is past its end", a.Path, plural(page.Lines, "line"), a.Offset)
	}
	return tool.Result{Text: text.Valid(string(page.Data)) + pageNote(page, want.From)}, nil
}

func readImage(ctx context.Context, client *files.Client, call tool.Call, path, media string, size int64) (tool.Result, error) {
	switch {
	case !call.Vision:
		return tool.Result{Text: fmt.Sprintf("%s is an image (%s, %d bytes), and this model cannot see images.", path, media, size)}, nil
	case size > picture.MaxBytes:
		return tool.Result{}, fmt.Errorf("%s is an image of %d bytes: %w", path, size, picture.ErrTooLarge)
	}
	data, err := client.ReadFile(ctx, path, picture.MaxBytes)
	if err != nil {
		return tool.Result{}, err
	}
	image, bounds, err := picture.Prepare(data)
	if err != nil {
		return tool.Result{}, fmt.Errorf("%s cannot be shown: %w", path, err)
	}
	said := fmt.Sprintf("%s: %s, %dx%d", path, media, bounds.X, bounds.Y)
	if max(bounds.X, bounds.Y) > picture.MaxSentSide {
		said += fmt.Sprintf(", scaled down to fit %d pixels", picture.MaxSentSide)
	}
	return tool.Result{Text: said, Images: []*squadv1.Image{image}}, nil
}

// pageNote says what part of the file a page is, and how to go on.
func pageNote(page files.Page, from files.Position) string {
	of := fmt.Sprintf("of a file of %d bytes", page.Size)
	if page.Lines > 0 {
		of = fmt.Sprintf("of %d", page.Lines)
	}
	switch next := page.Next; {
	case next.Column > 1:
		return fmt.Sprintf("\n[Line %d %s is cut here. Go on with offset=%[1]d, column=%[3]d.]", next.Line, of, next.Column)
	case next.Line > 0:
		return fmt.Sprintf("[Lines %d-%d %s. Go on with offset=%d.]", from.Line, next.Line-1, of, next.Line)
	}
	return ""
}
