package localdir

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sergi/go-diff/diffmatchpatch"
)

// hunk says that one side has other lines in place of the base's from start to end.
type hunk struct {
	side, start, end int
	lines            []string
}

// mergeText merges two descendants of base by lines. As in git, changes that overlap or touch are
// a conflict, unless they are the same.
func mergeText(base, yours, theirs, agent string) (merged string, clean bool) {
	lines := slices.Collect(strings.Lines(base))
	hunks := slices.Concat(compare(0, lines, yours), compare(1, lines, theirs))
	slices.SortStableFunc(hunks, func(a, b hunk) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done, clean := 0, true
	for len(hunks) > 0 {
		start, end, n := hunks[0].start, hunks[0].end, 1
		for ; n < len(hunks) && hunks[n].start <= end; n++ {
			end = max(end, hunks[n].end)
		}
		out.WriteString(strings.Join(lines[done:start], ""))
		was, mine, other := strings.Join(lines[start:end], ""), patch(lines, start, end, hunks[:n], 0), patch(lines, start, end, hunks[:n], 1)
		switch {
		case mine == was:
			out.WriteString(other)
		case other == was || other == mine:
			out.WriteString(mine)
		default:
			out.WriteString(marked(mine, other, agent, strings.Contains(yours, "\r\n")))
			clean = false
		}
		done, hunks = end, hunks[n:]
	}
	return out.String() + strings.Join(lines[done:], ""), clean
}

// patch returns the base's lines from start to end as one side has them.
func patch(base []string, start, end int, hunks []hunk, side int) string {
	var out []string
	for _, h := range hunks {
		if h.side == side {
			out, start = append(append(out, base[start:h.start]...), h.lines...), h.end
		}
	}
	return strings.Join(append(out, base[start:end]...), "")
}

func marked(mine, other, agent string, crlf bool) string {
	eol := "\n"
	if crlf {
		eol = "\r\n"
	}
	whole := func(s string) string {
		if s == "" || strings.HasSuffix(s, "\n") {
			return s
		}
		return s + eol
	}
	return "<<<<<<< yours" + eol + whole(mine) + "=======" + eol + whole(other) + ">>>>>>> " + agent + eol
}

func compare(side int, base []string, text string) (hunks []hunk) {
	lines := slices.Collect(strings.Lines(text))
	// The library compares runes, so each distinct line gets one. Above the surrogates there are
	// more of them than two mergeable files can have lines.
	runes := map[string]rune{}
	encode := func(lines []string) (out []rune) {
		for _, line := range lines {
			if runes[line] == 0 {
				runes[line] = 0xE000 + rune(len(runes))
			}
			out = append(out, runes[line])
		}
		return out
	}
	// Out of time, it gives larger hunks, which can only mean more conflicts.
	differ := diffmatchpatch.DiffMatchPatch{DiffTimeout: 5 * time.Second}
	var inBase, inText int
	for _, d := range differ.DiffMainRunes(encode(base), encode(lines), false) {
		n, h := utf8.RuneCountInString(d.Text), hunk{side: side, start: inBase}
		if d.Type != diffmatchpatch.DiffInsert {
			inBase += n
		}
		if d.Type != diffmatchpatch.DiffDelete {
			h.lines, inText = lines[inText:inText+n], inText+n
		}
		if h.end = inBase; d.Type != diffmatchpatch.DiffEqual {
			hunks = append(hunks, h)
		}
	}
	return hunks
}
