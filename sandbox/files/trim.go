package files

import (
	"context"
	"io/fs"
	"path"
	"slices"
)

// Trim deletes the oldest files that match a pattern below dir, until the rest fit in so many
// bytes. The newest always stays, unless keepBytes is 0.
func (c *Client) Trim(ctx context.Context, dir, pattern string, keepBytes int) error {
	return c.do(ctx, request{Op: opTrim, Path: dir, Word: pattern, Limit: keepBytes}, nil)
}

func (h home) trim(dir, pattern string, keepBytes int) error {
	top, err := h.resolve(dir)
	if err != nil {
		return err
	}
	type found struct {
		name string
		fs.FileInfo
	}
	var all []found
	// A walk, unlike a glob, never opens a pipe or follows a symlink.
	err = fs.WalkDir(h.root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
		if matches, _ := path.Match(path.Join(top, pattern), name); err == nil && matches && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				all = append(all, found{name, info})
			}
		}
		return nil
	})
	slices.SortFunc(all, func(a, b found) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for i, file := range all {
		if total += file.Size(); (i > 0 || keepBytes == 0) && total > int64(keepBytes) && err == nil {
			err = h.root.Remove(file.name)
		}
	}
	return err
}
