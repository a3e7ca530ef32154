package tui

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// pageSize is how many entries a conversation opens with, and how many each older page has.
	pageSize = 200
	// keptChats is how many agents' conversations stay in memory.
	keptChats  = 16
	menuRows   = 8
	queuedRows = 5
)

// chat is one agent's conversation and prompt.
type chat struct {
	pane
	c       *console
	name    string
	created time.Time
	log     *transcript
	prompt  *prompt.Prompt
	cards   cards
	queue   []*pb.Message
	// call is the one that is running.
	call *pb.Call
	// caughtUp says that what was said before this console opened has been read.
	caughtUp, paging bool
	// stopping says that this console asked for the turn's end.
	stopping bool

	outbox
	shell
}

func (c *console) chatOf(name string) *chat {
	ch := c.chats[name]
	if ch == nil {
		ch = &chat{c: c, name: name, created: c.roster.agents[name].GetCreated().AsTime(), prompt: prompt.New(name)}
		ch.forget()
		c.chats[name] = ch
	}
	c.recent = append(slices.DeleteFunc(c.recent, func(other *chat) bool { return other == ch }), ch)
	if i := slices.IndexFunc(c.recent, func(old *chat) bool { return !old.running() }); len(c.recent) > keptChats && c.recent[max(i, 0)] != ch && i >= 0 {
		c.recent[i].forget()
		c.recent = slices.Delete(c.recent, i, i+1)
	}
	return ch
}

// forget lets go of the conversation. The prompt stays.
func (ch *chat) forget() { ch.log = newTranscript(ch.cardRows, ch.statusRows) }

// close ends a chat whose agent is gone.
func (ch *chat) close() {
	ch.kill()
	delete(ch.c.chats, ch.name)
}

func (ch *chat) agent() *pb.Agent { return ch.c.roster.agents[ch.name] }
func (ch *chat) reading() *scroll { return &ch.log.scroll }
func (ch *chat) working() bool    { return inTurn(ch.agent()) && !ch.c.lost }
func (ch *chat) wipe()            { ch.log.wipe() }

// nested reports whether the agent takes its orders from another agent, and so has no prompt.
func (ch *chat) nested() bool   { return ch.c.roster.above(ch.name) != "" }
func (ch *chat) prompted() bool { return ch.form == nil && !ch.nested() }
func (ch *chat) blank() bool    { return ch.prompted() && ch.prompt.Empty() && !ch.prompt.InShell() }
func (ch *chat) hasHistory() bool {
	return ch.prompted() && ch.prompt.HasHistory()
}

func (ch *chat) open(ctx context.Context) {
	c, req := ch.c, &pb.WatchConversationRequest{Agent: ch.name, Cursor: ch.log.at, Tail: pageSize}
	ch.cards.seen = ""
	c.spawn(func() {
		err := c.plane.FollowConversation(ctx, req,
			func() { c.post(ctx, ch.resume) },
			func(event *pb.WatchConversationResponse) { c.post(ctx, func() { ch.take(event) }) })
		// The roster tells of an agent that is gone.
		if status.Code(err) != codes.NotFound && ctx.Err() == nil {
			err = c.explain(err)
			c.post(ctx, func() { ch.failed(err) })
		}
	})
}

func (ch *chat) resume() {
	ch.log.dropDrafts()
	if ch.agent().GetPendingApprovals() > 0 || ch.card() != nil {
		ch.loadCards()
	}
}

func (ch *chat) take(event *pb.WatchConversationResponse) {
	switch event := event.GetEvent().(type) {
	case *pb.WatchConversationResponse_Restart:
		ch.log.restart(event.Restart)
		ch.call = nil
	case *pb.WatchConversationResponse_Delta:
		ch.log.stream(event.Delta)
	case *pb.WatchConversationResponse_Queue:
		ch.queue, ch.caughtUp = event.Queue.GetMessages(), true
	case *pb.WatchConversationResponse_Entry:
		ch.takeEntry(event.Entry)
	}
}

func (ch *chat) takeEntry(e *pb.Entry) {
	ch.log.add(e)
	switch body := e.GetBody().(type) {
	case *pb.Entry_Message:
		ch.queue = slices.DeleteFunc(ch.queue, func(m *pb.Message) bool { return m.GetId() == body.Message.GetId() })
		if !ch.caughtUp && body.Message.GetOrigin().AtSocket() {
			ch.prompt.Remember(body.Message.GetText())
		}
	case *pb.Entry_Command:
		if run := body.Command; !ch.caughtUp && !run.GetAsked() && !strings.Contains(run.GetLine(), "••••") {
			ch.prompt.Remember(run.GetLine())
		}
	case *pb.Entry_Call:
		ch.call = body.Call
	case *pb.Entry_Result:
		ch.call = nil
	case *pb.Entry_Approval:
		if ch.caughtUp {
			ch.loadCards()
		}
	case *pb.Entry_End:
		if ch.stopping && body.End.GetOutcome() == pb.TurnOutcome_TURN_OUTCOME_STOPPED {
			ch.prompt.Restore(unanswered(ch.log.turn()))
		}
		ch.call, ch.stopping = nil, false
	}
}

// unanswered returns what the operator asked in a turn, newest entry first, if nothing came back.
func unanswered(turn []*pb.Entry) string {
	var asked []string
	for _, e := range slices.Backward(turn) {
		if r := e.GetReply(); r.GetText() != "" || len(r.GetCalls()) > 0 {
			return ""
		}
		if e.GetMessage().GetOrigin().AtSocket() {
			asked = append(asked, e.GetMessage().GetText())
		}
	}
	return strings.Join(asked, "\n")
}

func (ch *chat) stop() {
	ch.stopping = true
	ch.c.do(call(ch.c.plane.StopTurn, &pb.StopTurnRequest{Agent: ch.name}), ch.failed)
}

// failed shows an error, if there is one, in the conversation. Only this console sees it.
func (ch *chat) failed(err error) {
	if err != nil {
		ch.note(func(width int) []render.Row { return render.Failure(err.Error(), width) })
	}
}

func (ch *chat) note(rows func(width int) []render.Row) *block {
	return ch.log.insert(&block{layout: func(width int) render.Lines { return render.NewBlock(rows(width)...) }}, ch.log.end())
}

// loadOlder fetches the page before the oldest, once the window comes near it.
func (ch *chat) loadOlder() {
	t := ch.log
	if ch.paging || t.oldest <= 1 || t.above(3*t.height) {
		return
	}
	ch.paging = true
	req := &pb.ListEntriesRequest{Agent: ch.name, Conversation: t.at.GetConversation(), Before: t.oldest, PageSize: pageSize}
	fetch(ch.c, func(ctx context.Context) (*pb.ListEntriesResponse, error) { return ch.c.plane.ListEntries(ctx, req) }, func(page *pb.ListEntriesResponse, err error) {
		if ch.paging = false; err != nil {
			ch.c.notify(render.Red, "✗ "+err.Error())
		} else if t.oldest == req.GetBefore() && t.at.GetConversation() == req.GetConversation() {
			t.prepend(page.GetEntries())
		}
	})
}

func (ch *chat) copyLast() {
	ch.c.copy(strings.TrimRight(render.Source(ch.log.entries[ch.log.sighted(copyable)].Entry), "\n"))
}

func (ch *chat) draw(a area) {
	a = ch.drawBoard(a.header(ch.title()))
	switch {
	case ch.form != nil:
		a = ch.c.drawForm(a)
	case ch.nested():
		a = ch.drawWorker(a)
	default:
		a = ch.drawPrompt(a)
	}
	ch.log.status.stale()
	ch.log.card.stale()
	if ch.log.draw(a); len(ch.log.shown) == 0 && ch.caughtUp && ch.log.oldest <= 1 && ch.prompted() {
		a.paragraph(render.Dim, "Nothing has been said yet. Tell "+ch.name+" what to do.")
	}
	ch.noteCard()
}

func (ch *chat) title() (left, right render.Row) {
	a := ch.agent()
	model := span(render.Dim, "  "+sanitize.Line(a.GetModel()))
	if a.GetModel() == "" {
		model = span(render.Red, "  no model: see /config")
	}
	right = line(span(spendStyle(a), show.Dollars(a.GetSpentMicros())))
	if w := ch.c.roster.worker(a); w != nil {
		right = line(span(render.Dim, show.Dollars(w.GetCostMicros())+", paid by "+a.GetOrchestrator()))
	} else if a.LimitMicros != nil {
		right = append(right, span(render.Dim, " / "+show.Dollars(a.GetLimitMicros())))
	}
	return line(span(render.Bold, ch.name), model), right
}

func (ch *chat) drawPrompt(a area) area {
	frame := border
	if ch.prompt.InShell() {
		frame = render.Green
	}
	var title render.Row
	if scrolledBack(ch.c) {
		title = line(span(render.Dim, " ↓ more below "))
	}
	a = a.inputBox(frame, title, ch.prompt.Layout(a.w-4, max(a.h/3, 1)))
	if !ch.prompt.MenuOpen() {
		return a
	}
	height := min(menuRows, a.h-1)
	return a.footer(ch.prompt.Menu(a.w, height)).footer([]render.Row{ch.prompt.MenuRule(a.w, height)})
}

// statusRows lays out what is under way: the turn, and the lines that wait.
func (ch *chat) statusRows(width int) render.Lines {
	var rows []render.Row
	switch a := ch.agent(); {
	case a.GetActivity() == pb.Activity_ACTIVITY_PAUSED:
		rows = wrap(render.Yellow, "◐ paused: "+a.GetPauseReason(), width)
	case a.GetActivity() == pb.Activity_ACTIVITY_WORKING && !ch.c.lost:
		elapsed := time.Since(a.GetTurnStarted().AsTime())
		rows = append(rows, render.Spinner(elapsed, ch.call, width))
		ch.c.redrawIn(render.SpinnerStep - elapsed%render.SpinnerStep)
	case a.GetHeld() && !ch.nested():
		rows = render.Note("stopped: its events wait until you next speak to it", width)
	}
	// An idle agent takes a message at once, and it would only flicker here.
	if ch.working() || ch.agent().GetHeld() {
		for _, m := range ch.queue[:min(len(ch.queue), queuedRows)] {
			rows = append(rows, render.Queued(m, width))
		}
		if more := len(ch.queue) - queuedRows; more > 0 {
			rows = append(rows, line(span(render.Dim, fmt.Sprintf("⋯ and %d more", more))))
		}
	}
	return render.NewBlock(slices.Concat(rows, ch.outboxRows(width), ch.shellRows(width))...)
}
