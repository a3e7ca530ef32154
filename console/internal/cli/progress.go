package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/proto/show"
)

// progress is a line that is rewritten at a terminal. Elsewhere it is printed now and then.
type progress struct {
	to    *output
	style render.Style
	last  time.Time
	drawn bool
}

func (p *progress) show(line string) {
	switch since := time.Since(p.last); {
	case p.to.terminal && (!p.drawn || since > 100*time.Millisecond):
		p.to.print("\r\x1b[K" + p.to.Theme.ANSI(render.Label(p.style, line).Cut(cmp.Or(p.to.Width, 80)-1)))
		p.drawn = true
	case p.last.IsZero():
	case since > 5*time.Second:
		p.to.print(p.to.Note(line))
	default:
		return
	}
	p.last = time.Now()
}

func (p *progress) clear() {
	if p.drawn {
		p.to.print("\r\x1b[K")
		p.drawn = false
	}
}

// meter shows a transfer: the step and the bytes so far at a terminal, and a line for each step elsewhere.
type meter struct {
	progress
	doing string
	bytes int64
}

func (m *meter) begin(doing string) {
	if m.doing = doing; !m.to.terminal {
		m.to.print(sanitize.Line(doing) + "\n")
	}
	m.clear()
	m.add(0)
}

func (m *meter) add(n int) {
	if m.bytes += int64(n); m.to.terminal {
		m.show(m.doing + "… " + showBytes(m.bytes))
	}
}

func showBytes(n int64) string { return show.Count(n) + "B" }

func megabytes(n int64) string { return fmt.Sprintf("%.1f MB", float64(n)/1e6) }
