package prompt

import "slices"

const longestHistory = 1000

// history is the lines sent, oldest first, and the position while the operator browses them.
type history struct {
	lines []string
	// back is how many lines the walk has gone, and draft what was being written when it began.
	back  int
	draft Line
}

func (h *history) add(line string) {
	if n := len(h.lines); n > 0 && h.lines[n-1] == line {
		return
	}
	if h.lines = append(h.lines, line); len(h.lines) > longestHistory {
		h.lines = slices.Delete(h.lines, 0, 1)
	}
}

// walk moves steps entries back and puts that entry in line. It reports whether there is one.
func (h *history) walk(line *Line, steps int) bool {
	to := h.back + steps
	if to < 0 || to > len(h.lines) {
		return false
	}
	if h.back == 0 {
		h.draft = *line
	}
	if h.back = to; to == 0 {
		*line = h.draft
	} else {
		line.Set(h.lines[len(h.lines)-to])
	}
	return true
}
