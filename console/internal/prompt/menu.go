package prompt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sahilm/fuzzy"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// item is a word that the menu offers.
type item struct{ word, usage, note string }

// menu offers words in place of the one being typed.
type menu struct {
	// active says that all is known, or being looked up, for the word that follows head.
	active bool
	head   string
	all    []item
	shown  []item
	// at is the highlighted item, or -1.
	at int
}

func (m *menu) move(steps int) {
	if m.at < 0 && steps < 0 {
		m.at = 0
	}
	m.at = (m.at + steps + len(m.shown)) % len(m.shown)
}

// chooses reports whether a return takes the highlighted item rather than sending the line. A
// command's name is always chosen first, since an argument may follow.
func (m *menu) chooses(text string) bool {
	if m.at < 0 {
		return false
	}
	word := m.shown[m.at].word
	return text != m.head+word || m.head == "" && word != "/quit"
}

func (m *menu) filter(word string) {
	m.shown, m.at = m.all, -1
	if pattern := strings.TrimPrefix(word, "/"); pattern != "" {
		words := make([]string, len(m.all))
		for i, it := range m.all {
			words[i] = strings.TrimPrefix(it.word, "/")
		}
		m.shown = nil
		for _, match := range fuzzy.Find(pattern, words) {
			m.shown = append(m.shown, m.all[match.Index])
		}
		slices.SortStableFunc(m.shown, func(a, b item) int { return closeness(b.word, word) - closeness(a.word, word) })
	}
	// An argument may be free text, which a loose match must not replace unasked.
	if len(m.shown) > 0 && (m.head == "" || word != "" && closeness(m.shown[0].word, word) > 0) {
		m.at = 0
	}
}

func closeness(candidate, word string) int {
	switch candidate, word = strings.ToLower(candidate), strings.ToLower(word); {
	case candidate == word:
		return 3
	case strings.HasPrefix(candidate, word):
		return 2
	case strings.Contains(candidate, word):
		return 1
	}
	return 0
}

// MenuOpen reports whether there is a menu to draw.
func (p *Prompt) MenuOpen() bool { return len(p.menu.shown) > 0 }

func (p *Prompt) closeMenu() {
	p.menu = menu{}
	// The table is needed anyway, to know which lines to keep out of the history.
	if p.wanted != nil && p.wanted.kind != commands {
		p.wanted = nil
	}
}

// edited brings the menu in step with the line.
func (p *Prompt) edited() {
	const longestCommand = 1024
	text := p.line.before
	if p.inShell || !strings.HasPrefix(text, "/") || p.line.after != "" || len(text) > longestCommand || strings.Contains(text, "\n") {
		p.closeMenu()
		return
	}
	head := text[:strings.LastIndexByte(text, ' ')+1]
	if !p.menu.active || head != p.menu.head {
		p.menu = menu{active: true, head: head}
		p.wanted = &Lookup{kind: arguments, agent: p.agent, line: head, needTable: p.table == nil}
		if head == "" {
			p.wanted.kind, p.wanted.needTable, p.menu.all = commands, true, p.commandItems()
		}
	}
	p.menu.filter(text[len(head):])
}

func (p *Prompt) commandItems() (items []item) {
	if p.table == nil {
		// A menu of only /quit would have a return choose the wrong one.
		return nil
	}
	for _, c := range append(slices.Clip(p.table), &pb.Command{Name: "quit", Summary: "leave; the agents carry on"}) {
		if word := "/" + sanitize.Line(c.GetName()); !slices.ContainsFunc(items, func(it item) bool { return it.word == word }) {
			items = append(items, item{word, c.GetUsage(), c.GetSummary()})
		}
	}
	return items
}

func completionItems(completions []*pb.Completion) (items []item) {
	for _, c := range completions {
		items = append(items, item{word: sanitize.Line(c.GetWord()), note: c.GetNote()})
	}
	return items
}

func (p *Prompt) choose() {
	word := p.menu.shown[max(p.menu.at, 0)].word
	if p.inShell {
		p.line.before = p.menu.head + finishPath(word)
	} else {
		p.line.before = p.menu.head + word + " "
	}
	p.edited()
}

// Menu lays out the menu in at most height rows, around the highlighted item.
func (p *Prompt) Menu(width, height int) (rows []render.Row) {
	m := &p.menu
	top := max(min(m.at-height/2, len(m.shown)-height), 0)
	window := m.shown[top:min(top+max(height, 0), len(m.shown))]
	names, column := make([]render.Row, len(window)), 0
	for i, it := range window {
		pointer, style := "  ", render.None
		if top+i == m.at {
			pointer, style = "▸ ", render.Accent|render.Bold
		}
		names[i] = slices.Concat(render.Row{{Text: pointer, Style: style}}, render.Label(style, it.word), render.Row{{Text: " "}}, render.Label(render.Dim, it.usage))
		if it.note != "" {
			names[i] = names[i].Cut(max(width*2/5, render.Width(it.word)+4))
		}
		column = max(column, names[i].Width()+2)
	}
	for i, it := range window {
		rows = append(rows, append(names[i].Pad(min(column, width)), render.Label(render.Dim, it.note)...).Cut(width))
	}
	return rows
}

// MenuRule lays out the line that sets an open menu off from what is above it. It says how long the
// list is, and gives the highlighted item's note if the menu cuts that short.
func (p *Prompt) MenuRule(width, height int) render.Row {
	m, note, count := &p.menu, "", ""
	if len(m.shown) > height {
		count = fmt.Sprintf(" %d/%d", m.at+1, len(m.shown))
	}
	if m.at >= 0 {
		whole := sanitize.Line(m.shown[m.at].note)
		if !slices.ContainsFunc(p.Menu(width, height), func(r render.Row) bool { return strings.HasSuffix(r.Text(), whole) }) {
			note = " " + whole + " "
		}
	}
	room := width - len(count)
	row := render.Row{{Text: "─", Style: render.Dim}, {Text: note, Style: render.Accent}}.Cut(room)
	return append(row, render.Span{Text: strings.Repeat("─", max(room-row.Width(), 0)) + count, Style: render.Dim})
}
