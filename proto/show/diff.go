package show

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// MaxDiffed is the size of the largest file that Diff compares.
const MaxDiffed = 1 << 20

// Path quotes a file's name if it contains anything that would not show as it is.
func Path(name string) string {
	if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// Binary reports whether content is not text, by git's rule of thumb.
func Binary(content []byte) bool { return bytes.IndexByte(content, 0) >= 0 }

// Diff is the unified diff of a file that has changed, as valid UTF-8. Nil stands for no file.
func Diff(name string, from, to []byte) string {
	if Binary(from) || Binary(to) || max(len(from), len(to)) > MaxDiffed {
		return Path(name) + " is binary or over 1 MiB, and is not shown\n"
	}
	label := func(side string, content []byte) string {
		if content == nil {
			return "/dev/null"
		}
		return Path(side + name)
	}
	return strings.ToValidUTF8(udiff.Unified(label("a/", from), label("b/", to), string(from), string(to)), "\uFFFD")
}
