// Package ignore reads .gitignore files, and tells what they leave out.
package ignore

import (
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/squadplane/squad/sandbox/files/safefile"
)

const (
	maxFile   = 1 << 20
	wildcards = `*?[\`
)

// rule is one line of a .gitignore.
type rule struct {
	// dir is the folder that it applies under, with a final slash.
	dir, glob string
	// Every match starts with head and ends with tail, which rules most names out cheaply.
	head, tail                 string
	keep, onlyFolder, anchored bool
}

// Rules are in rising order of precedence.
type Rules []rule

// Enter returns the rules in force inside folder, whose path is dir.
func (rs Rules) Enter(folder *os.Root, dir string) Rules {
	if _, err := folder.Lstat(".git"); err == nil {
		rs = read(folder, ".git/info/exclude", dir) // The rules of an outer repository do not apply inside another.
	}
	return append(slices.Clip(rs), read(folder, ".gitignore", dir)...)
}

func read(folder *os.Root, name, dir string) (rs Rules) {
	f, _, err := safefile.Open(folder, name)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, maxFile)) // With fewer rules, less is left out.
	braces := strings.NewReplacer("{", `\{`, "}", `\}`)
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\uFEFF")) {
		line = strings.TrimRight(line, "\r\n")
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		if glob == "" || glob[0] == '#' {
			continue
		}
		r := rule{dir: strings.TrimPrefix(dir+"/", "./")}
		glob, r.keep = strings.CutPrefix(glob, "!")
		glob, r.onlyFolder = strings.CutSuffix(glob, "/")
		r.anchored = strings.Contains(glob, "/")
		if strings.HasSuffix(glob, "/**") {
			glob += "/*" // For git this is what the folder contains, and not the folder.
		}
		r.glob = braces.Replace(strings.TrimPrefix(glob, "/"))
		r.head, r.tail = r.glob, r.glob[strings.LastIndexAny(r.glob, wildcards+"]/")+1:]
		if i := strings.IndexAny(r.glob, wildcards); i >= 0 {
			r.head = r.glob[:i]
		}
		if doublestar.ValidatePattern(r.glob) {
			rs = append(rs, r)
		}
	}
	return rs
}

// Ignore reports whether the rules leave a path out.
func (rs Rules) Ignore(name string, isFolder bool) bool {
	base := path.Base(name)
	for i := len(rs) - 1; i >= 0; i-- {
		r, subject := &rs[i], base
		if r.onlyFolder && !isFolder || !strings.HasSuffix(base, r.tail) {
			continue
		}
		if r.anchored {
			subject = strings.TrimPrefix(name, r.dir)
		}
		if strings.HasPrefix(subject, r.head) && doublestar.MatchUnvalidated(r.glob, subject) {
			return !r.keep
		}
	}
	return false
}
