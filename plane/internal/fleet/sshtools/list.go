package sshtools

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/pkg/sftp"
)

const (
	maxListed    = 1000
	listPatience = time.Minute
)

func list(t *transfer, c *sftp.Client, name, pattern string) error {
	info, err := c.Stat(name)
	if err != nil {
		return about(name, err)
	}
	entries := []fs.FileInfo{info}
	if info.IsDir() {
		ctx, cancel := context.WithTimeout(t.ctx, listPatience)
		defer cancel()
		if entries, err = c.ReadDirContext(ctx, name); err != nil {
			return about(name, err)
		}
	}
	entries = slices.DeleteFunc(entries, func(e fs.FileInfo) bool {
		matches, _ := path.Match(pattern, e.Name()) // checked before the call
		return pattern != "" && !matches
	})
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	var rows strings.Builder
	for _, e := range entries[:min(len(entries), maxListed)] {
		shown := e.Name()
		if strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsPrint(r) || r == '"' }) {
			shown = strconv.Quote(shown)
		}
		if e.IsDir() {
			shown += "/"
		}
		fmt.Fprintf(&rows, "%s %10d %s %s\n", e.Mode(), e.Size(), e.ModTime().UTC().Format("2006-01-02T15:04Z"), shown)
	}
	t.result = part{body: rows.String(), verdict: fmt.Sprint(len(entries), " in all")}
	if len(entries) > maxListed {
		t.result.verdict += fmt.Sprintf(", of which these are the first %d; narrow it with pattern", maxListed)
	}
	return nil
}
