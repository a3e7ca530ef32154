package command

import (
	"strings"
	"testing"
)

func TestAPastedTokenIsHiddenWhateverElseACommandMasks(t *testing.T) {
	table := NewTable(nil, nil)
	table.Add(Command{Name: "plain"}, Command{Name: "masking", Mask: func(c Call) string { return strings.ReplaceAll(c.Rest, "hunter2", "-") }})
	for _, line := range []string{"/plain https://me:TOKEN@example.org/a", "/masking hunter2 https://me:TOKEN@example.org/a"} {
		p, err := table.parse("scout", line)
		if shown := p.shown(); err != nil || strings.Contains(shown, "TOKEN") || strings.Contains(shown, "hunter2") || !strings.Contains(shown, "example.org/a") {
			t.Errorf("%s is shown as %s (%v)", line, shown, err)
		}
	}
}
