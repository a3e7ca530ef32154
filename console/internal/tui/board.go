package tui

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// worker returns an agent's row of its squad's board, or nil.
func (r *roster) worker(a *pb.Agent) *pb.Worker {
	for _, w := range r.agents[a.GetOrchestrator()].GetSquad().GetWorkers() {
		if w.GetAgent() == a.GetName() {
			return w
		}
	}
	return nil
}

// drawBoard draws an orchestrator's board at the top of a, and returns what is under it.
func (ch *chat) drawBoard(a area) area {
	s := ch.agent().GetSquad()
	if s == nil {
		return a
	}
	var foot []render.Row
	if stalled, yours := show.Stalled(ch.agent()); stalled != "" {
		foot = wrap(whose(yours, render.Dim), stalled, a.w)
	}
	if delivery := show.Delivery(ch.agent()); delivery != "" {
		foot = append(foot, wrap(render.Green, delivery, a.w)...)
	}
	rows := []render.Row{justify(line(span(render.Bold, sanitize.Line(show.Round(s)))), line(span(render.Dim, show.SquadCost(s))), a.w)}
	workers := ch.c.workerRows(s.GetWorkers(), a.w)
	if room := max(a.h/3-len(foot), 1); len(workers) > room {
		workers = append(workers[:room-1], line(span(render.Dim, fmt.Sprintf("… %d more: /squad", len(workers)-room+1))))
	}
	rows = slices.Concat(rows, workers, foot)
	if rows = rows[:min(len(rows), a.h/2)]; a.h >= roomy {
		rows = append(rows, nil)
	}
	a.fill(rows)
	_, rest := a.splitBottom(a.h - len(rows))
	return rest
}

// whose picks the style for a worker's state: amber only if it waits for the operator.
func whose(yours bool, otherwise render.Style) render.Style {
	if yours {
		return render.Amber
	}
	return otherwise
}

func (c *console) waiting(w *pb.Worker) render.Span {
	a, style := c.roster.agents[w.GetAgent()], render.None
	switch {
	case a.GetActivity() == pb.Activity_ACTIVITY_PAUSED:
		style = render.Red
	case inTurn(a):
		style = render.Accent
	case w.GetState() == pb.WorkerState_WORKER_STATE_MERGED:
		style = render.Green
	}
	words, yours := show.Waiting(w, a)
	return span(whose(yours, style), words)
}

// workerRows lines up the workers, leaving out the columns that a narrow pane has no room for.
func (c *console) workerRows(workers []*pb.Worker, width int) []render.Row {
	const name, role, branch, change, cost, state = 0, 1, 2, 3, 4, 5
	cells, widths := make([]render.Row, len(workers)), make([]int, state+1)
	for i, w := range workers {
		cells[i] = line(
			span(render.None, w.GetAgent()), span(render.Dim, w.GetRole()), span(render.Dim, w.GetBranch()),
			span(render.None, show.Change(w)), span(render.Dim, cents(w.GetCostMicros())), c.waiting(w),
		)
		for column, cell := range cells[i] {
			widths[column] = max(widths[column], line(cell).Width()+2)
		}
	}
	widths[state] -= 2
	for _, spare := range []int{branch, role, change, cost} {
		if widths[name]+widths[role]+widths[branch]+widths[change]+widths[cost]+widths[state] > width {
			widths[spare] = 0
		}
	}
	rows := make([]render.Row, len(workers))
	for i := range rows {
		for column, cell := range cells[i] {
			if widths[column] > 0 {
				rows[i] = append(rows[i], line(cell).Pad(widths[column])...)
			}
		}
	}
	return rows
}

// drawWorker draws what a worker has in place of a prompt.
func (ch *chat) drawWorker(a area) area {
	w := ch.c.roster.worker(ch.agent())
	if w == nil {
		return a
	}
	about := line(span(render.Dim, strings.TrimSuffix(w.GetRole()+" · "+w.GetBranch()+" · "+show.Change(w), " · -")))
	return a.footer([]render.Row{nil, justify(about, line(ch.c.waiting(w)), a.w)})
}

// answerCard asks for the words that a worker's question waits for.
func (ch *chat) answerCard() {
	id := ch.card().GetId()
	ch.put(&form{
		title: "your answer", verb: "answer", card: id,
		fields: []field{{long: true, optional: true, help: "With no words, the answer is yes."}},
		submit: func(ctx context.Context, a answers) error {
			return call(ch.c.plane.Approve, &pb.ApproveRequest{Id: id, Answer: a[""]})(ctx)
		},
	})
}
