package tui

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// rowName names a row of the column: the agents, and then the places.
func (c *console) rowName(i int) string {
	if i < len(c.roster.names) {
		return c.roster.names[i]
	}
	return c.fixed[i-len(c.roster.names)].name
}

// index returns the chosen row, or -1.
func (c *console) index() int {
	if i := slices.IndexFunc(c.fixed, func(p place) bool { return p.name == c.at }); i >= 0 {
		return len(c.roster.names) + i
	}
	return slices.Index(c.roster.names, c.at)
}

// walk moves up or down the column, and wraps round at its ends.
func (c *console) walk(by int) {
	n := len(c.roster.names) + len(c.fixed)
	c.choose(c.rowName((c.index() + by + n) % n))
}

// choose shows a row in the pane. Only what is shown is watched.
func (c *console) choose(name string) {
	c.leave()
	c.endDrag()
	if c.at = name; c.index() < 0 {
		// The agent was deleted while a list still had it.
		name = c.rowName(0)
		c.at = name
	}
	if i := c.index() - len(c.roster.names); i >= 0 {
		c.view = c.fixed[i].view
	} else {
		c.view = c.chatOf(name)
	}
	var ctx context.Context
	ctx, c.leave = context.WithCancel(c.ctx)
	c.view.open(ctx)
}

// blocked reports whether an agent has something for the operator to answer.
func (c *console) blocked(a *pb.Agent) bool {
	ch := c.chats[a.GetName()]
	_, stalled := show.Stalled(a)
	return stalled || a.GetPendingApprovals() > 0 || a.GetActivity() == pb.Activity_ACTIVITY_BLOCKED || ch != nil && ch.asking()
}

// agentsSection lists the agents to go to, with those that wait for the operator first.
func (c *console) agentsSection() section {
	var waiting, rest []item
	for _, name := range c.roster.names {
		it := item{cells: []string{name}, actions: []action{{label: "go", run: func() { c.choose(name) }}}}
		if it.style = render.Amber; c.blocked(c.roster.agents[name]) {
			it.state = "? waits for you"
			waiting = append(waiting, it)
		} else {
			rest = append(rest, it)
		}
	}
	return section{name: "go to", searched: true, load: func(context.Context) ([]item, error) { return append(waiting, rest...), nil }}
}

func (c *console) drawColumn(a area) {
	c.spots = map[int]string{}
	names, at := c.roster.names, c.index()
	gap := 0
	if a.h >= 16 {
		gap = 1
	}
	room := a.h - len(c.fixed) - 2 - 2*gap
	if at >= 0 && at < len(names) {
		c.column = min(max(c.column, at-room+1), at)
	}
	c.column = max(min(c.column, len(names)-room), 0)
	shown := names[c.column:min(c.column+room, len(names))]

	var count render.Row
	if len(shown) < len(names) {
		count = line(span(render.Dim, fmt.Sprintf("%d–%d/%d", c.column+1, c.column+len(shown), len(names))))
	}
	title := line(span(render.Bold, "agents"))
	if c.blockedBeyond(shown) {
		title = append(title, span(render.Amber, " ?"))
	}
	a.ends(0, title, count)

	y := 1 + gap
	put := func(name string, left, right render.Row) {
		// One bar at a time: it shows where the arrow keys go.
		b := c.browser()
		inside := b != nil && b.inside
		if name == c.at && inside {
			left[len(left)-1].Style = openTab
		}
		a.ends(y, left, right)
		if c.spots[a.y+y] = name; name == c.at && !inside {
			a.grow(1).highlight(y)
		}
		y++
	}
	for _, name := range shown {
		left, right := c.agentRow(c.roster.agents[name], a.w)
		put(name, left, right)
	}
	for i, p := range c.fixed {
		if i == 0 && len(shown) > 0 {
			y += gap
		} else if i == 1 {
			y++
		}
		put(p.name, line(span(render.None, p.label)), nil)
	}
	if y < a.h-1 && slices.ContainsFunc(c.hints(), func(b binding) bool { return b.hint == "agents" }) {
		a.put(0, a.h-1, line(span(render.Dim, "↑↓ moves")))
	}
}

// blockedBeyond reports whether a blocked agent is scrolled out of sight.
func (c *console) blockedBeyond(shown []string) bool {
	return slices.ContainsFunc(c.roster.names, func(name string) bool { return c.blocked(c.roster.agents[name]) && !slices.Contains(shown, name) })
}

// agentRow returns the two ends of an agent's row. If room is short, the wait is kept, and the cost and the
// end of the name are dropped.
func (c *console) agentRow(a *pb.Agent, width int) (left, right render.Row) {
	var mark render.Span
	switch {
	case c.blocked(a):
		mark = span(render.Amber, "? ")
	case a.GetActivity() == pb.Activity_ACTIVITY_PAUSED:
		mark = span(render.Red, "◐ ")
	case inTurn(a):
		mark = span(render.Accent, "◐ ")
	case a.GetHeld():
		mark = span(render.Dim, "○ ")
	case a.GetAwake():
		mark = span(render.Green, "● ")
	default:
		mark = span(render.Dim, "● ")
	}
	if left = line(mark, span(render.None, a.GetName())); c.roster.above(a.GetName()) != "" {
		left = slices.Insert(left, 0, span(render.None, "  "))
	}
	if a.GetNextWake() != nil {
		words, lasts := waitWords(time.Until(a.GetNextWake().AsTime()))
		right = line(span(render.Accent, words))
		if lasts > 0 {
			c.redrawIn(lasts)
		}
	}
	if a.GetSpentMicros() > 0 {
		spent := span(spendStyle(a), cents(a.GetSpentMicros()))
		if right == nil {
			right = line(spent)
		} else if both := append(slices.Clone(right), span(render.None, " "), spent); left.Width()+1+both.Width() <= width {
			right = both
		}
	}
	return left, right
}

// cents keeps the column's amounts one width. The header has the digits below a cent.
func cents(micros int64) string {
	if micros < 10_000 {
		return "<1¢"
	}
	return show.Dollars(micros)
}

func spendStyle(a *pb.Agent) render.Style {
	switch spent, limit := a.GetSpentMicros(), a.GetLimitMicros(); {
	case a.LimitMicros == nil:
	case spent >= limit:
		return render.Red
	case spent*5 >= limit*4:
		return render.Yellow
	}
	return render.Dim
}

// waitWords formats a wait in its largest unit, rounded up, and says how long that text stays true.
func waitWords(wait time.Duration) (words string, lasts time.Duration) {
	unit, letter := time.Second, "s"
	switch {
	case wait <= 0:
		return "now", 0
	case wait > 48*time.Hour:
		unit, letter = 24*time.Hour, "d"
	case wait > 2*time.Hour:
		unit, letter = time.Hour, "h"
	case wait > time.Minute:
		unit, letter = time.Minute, "m"
	}
	whole := (wait - 1) / unit
	return fmt.Sprint(int64(whole)+1, letter), wait - whole*unit
}
