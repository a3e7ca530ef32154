package files

import (
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"strings"
)

// maxEdited is the largest file that an edit takes or makes.
const maxEdited = 16 << 20

// Edit replaces Old, which must occur exactly once unless All is set. Line ends match whether they
// are LF or CRLF, and New gets those of the place where it goes.
type Edit struct {
	Old, New string
	All      bool
}

func (h home) edit(p string, body io.Reader) (Change, error) {
	var e Edit
	if err := json.NewDecoder(io.LimitReader(body, maxEdited)).Decode(&e); err != nil {
		return Change{}, fail(ErrTooLarge, "an edit must be under %d MiB", maxEdited>>20)
	}
	var file strings.Builder
	if err := h.copyFile(&file, p, maxEdited); err != nil {
		return Change{}, err
	}
	change, err := e.apply(file.String())
	if err != nil {
		return Change{}, fail(err, "%s is unchanged: %v", p, err)
	}
	if err := h.write(p, bytes.NewReader(change.After)); err != nil {
		return Change{}, err
	}
	if change.Large = max(file.Len(), len(change.After)) > maxShown; change.Large {
		change.After = nil
	} else {
		change.Before = []byte(file.String())
	}
	return change, nil
}

func (e Edit) apply(file string) (Change, error) {
	switch e.Old {
	case "":
		return Change{}, fail(fs.ErrInvalid, "the old text is empty; quote the text to replace")
	case e.New:
		return Change{}, fail(fs.ErrInvalid, "the old and the new text are the same")
	}
	// Old text that spells out its carriage returns, and is there, means them.
	literal := strings.Contains(e.Old, "\r") && strings.Contains(file, e.Old) && !strings.Contains(e.Old, "\r\n")
	literal = literal || toLF(e.Old) == toLF(e.New)
	view, old := file, e.Old
	if !literal {
		view, old = toLF(file), toLF(e.Old)
	}
	first, count := strings.Index(view, old), strings.Count(view, old)
	switch last := strings.LastIndex(view, old); {
	case count == 0:
		return Change{}, notFound(view, old)
	case !e.All && first != last:
		return Change{}, fail(fs.ErrInvalid, "the old text occurs %d times, first on line %d and last on line %d; quote more of the text around it, or replace all",
			max(count, 2), lineAt(view, first), lineAt(view, last))
	}
	change := Change{Count: count, Line: lineAt(view, first)}
	lf := toLF(e.New)
	crlf := strings.ReplaceAll(lf, "\n", "\r\n")
	// at walks the file in step with the view, which lacks its carriage returns.
	at, lineEnd := 0, -1
	advance := func(n int) {
		for ; n > 0; n, at = n-1, at+1 {
			if !literal && strings.HasPrefix(file[at:], "\r\n") {
				at++
			}
		}
	}
	for range count {
		kept, gap := at, strings.Index(view, old)
		advance(gap)
		change.After = append(change.After, file[kept:at]...)
		if lineEnd < at {
			lineEnd = at + strings.IndexByte(file[at:], '\n')
			if lineEnd < at {
				lineEnd = len(file)
			}
		}
		text := e.New
		switch {
		case literal:
		case usesCRLF(file, lineEnd):
			text = crlf
		case strings.Contains(e.Old, "\r\n"):
			text = lf
		}
		if change.After = append(change.After, text...); len(change.After) > maxEdited {
			return Change{}, fail(ErrTooLarge, "it would grow past %d MiB", maxEdited>>20)
		}
		advance(len(old))
		view = view[gap+len(old):]
	}
	change.After = append(change.After, file[at:]...)
	return change, nil
}

// usesCRLF reports whether the line that ends at lineEnd ends in CRLF. A last line with no ending is judged
// by the first line.
func usesCRLF(file string, lineEnd int) bool {
	if lineEnd == len(file) {
		lineEnd = strings.IndexByte(file[:min(len(file), sniffBytes)], '\n')
	}
	return lineEnd > 0 && file[lineEnd-1] == '\r'
}

// notFound says why, as far as can be told, old is not in the file.
func notFound(file, old string) error {
	if strings.HasPrefix(file, "\xff\xfe") || strings.HasPrefix(file, "\xfe\xff") {
		return fail(fs.ErrInvalid, "it is UTF-16 text; convert it to UTF-8 first")
	}
	squeeze := strings.NewReplacer(" ", "", "\t", "").Replace
	bare, want := squeeze(file), strings.TrimSpace(squeeze(old))
	if i := strings.Index(bare, want); i >= 0 && want != "" {
		return fail(fs.ErrInvalid, "the old text was not found, though line %d has it with other spacing; copy it exactly", lineAt(bare, i))
	}
	return fail(fs.ErrInvalid, "the old text was not found; read the file again and copy it exactly")
}

func toLF(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }

func lineAt(s string, i int) int { return 1 + strings.Count(s[:i], "\n") }
