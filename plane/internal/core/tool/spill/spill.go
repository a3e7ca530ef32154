// Package spill keeps large results out of the model's context: the whole goes to a file in the
// conversation's scratch folder, and the model gets its two ends, the path and, for JSON, its shape.
package spill

import (
	"fmt"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
)

// Limit is the size in bytes above which a result is spilled, for a model with a large window.
const Limit = 32 << 10

// Kept is how many bytes of spills an agent keeps. Pattern matches them below the scratch folders'
// parent, and none of the agent's own files there.
const (
	Kept    = 256 << 20
	Pattern = "[0-9]*/[0-9]*-[0-9]*.txt"
)

// Folder is a conversation's scratch folder, outside the workspace and so outside its repositories.
func Folder(conversation uint64) string { return fmt.Sprintf("~/.scratch/%d", conversation) }

// Excerpt returns the two ends of whole, in about n bytes.
func Excerpt(whole string, n int) string {
	if len(whole) <= n {
		return whole
	}
	head, tail := text.Head(whole, n/2), text.Tail(whole, n/2)
	if i := strings.LastIndexByte(head, '\n'); i > len(head)/2 {
		head = head[:i]
	}
	if i := strings.IndexByte(tail, '\n'); i >= 0 && i < len(tail)/2 {
		tail = tail[i+1:]
	}
	return fmt.Sprintf("%s\n[… %d bytes left out …]\n%s", head, len(whole)-len(head)-len(tail), tail)
}

// Digest is what stands in for whole: an excerpt and, if it is JSON, its shape.
func Digest(whole string, n int) string {
	if shape := Shape(whole); shape != "" {
		return Excerpt(whole, n) + "\n[JSON shape: " + text.Line(shape, n/4) + "]"
	}
	return Excerpt(whole, n)
}
