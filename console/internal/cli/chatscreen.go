package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/squadplane/squad/console/internal/prompt"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/tty"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// chatScreen is squad chat at a terminal. One goroutine owns it. Calls to the plane run on other
// goroutines, which post a function for the owner to run with the answer.
type chatScreen struct {
	*session
	agent  string
	screen *tty.Screen
	prompt *prompt.Prompt
	posted chan func()
	// sent is closed once everything typed so far has been answered by the plane.
	sent chan struct{}

	turn    chatTurn
	queue   []*pb.Message
	cards   []*pb.Approval
	asking  *chatQuestion
	running *runningLine
	// folded is the last entry that was shown only in part.
	folded *pb.Entry
	// confirmed says that the last command run was one that the operator said yes to.
	confirmed bool

	done   bool
	failed error
}

func runChatScreen(s *session, agent *pb.Agent) error {
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithCancel(s.ctx)
	defer cancel()
	c := &chatScreen{session: s, agent: agent.GetName(), prompt: prompt.New(agent.GetName()), posted: make(chan func(), 256), sent: make(chan struct{})}
	close(c.sent)
	at, err := c.catchUp()
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGTERM, syscall.SIGHUP, os.Interrupt)
	defer signal.Stop(signals)
	if c.screen, err = tty.OpenScreen(s.out.Theme); err != nil {
		return err
	}
	defer c.screen.Close()
	c.greet(agent)
	go c.follow(at)
	for !c.done {
		if err := c.draw(); err != nil {
			return err
		}
		c.wait(signals)
	}
	c.endReply()
	if !c.turn.began.IsZero() && c.failed == nil {
		c.note(turnGoesOn(c.agent))
	}
	return c.failed
}

// catchUp loads the commands, the waiting cards and the lines said before, and returns the log's end.
func (c *chatScreen) catchUp() (*pb.Cursor, error) {
	table, err := c.plane.ListCommands(c.ctx, &pb.ListCommandsRequest{})
	if err != nil {
		return nil, err
	}
	c.prompt.SetCommands(table.GetCommands())
	page, err := c.plane.ListEntries(c.ctx, &pb.ListEntriesRequest{Agent: c.agent, Before: math.MaxInt64})
	if err != nil {
		return nil, err
	}
	at := &pb.Cursor{Conversation: page.GetConversation()}
	for _, e := range page.GetEntries() {
		if at.Seq = e.GetSeq(); e.GetMessage().GetOrigin().AtSocket() {
			c.prompt.Remember(e.GetMessage().GetText())
		}
	}
	c.cards, err = c.plane.Approvals(c.ctx, c.agent)
	return at, err
}

func (c *chatScreen) greet(a *pb.Agent) {
	c.note(fmt.Sprintf("%s · %s · %s", c.agent, cmp.Or(a.GetModel(), "no model"), spendOf(a)))
	c.note("/ commands · ! shell · ↑↓ history · ^J new line · ^G editor · ^D leaves")
	if a.GetTurnStarted() != nil {
		c.turn.began = a.GetTurnStarted().AsTime()
	}
	if a.GetPauseReason() != "" {
		c.note("the turn is paused: " + a.GetPauseReason())
	}
	if len(c.cards) > 0 {
		card := c.cards[len(c.cards)-1]
		c.screen.Add(render.Card(card, c.screen.Width)...)
		c.offer(card)
	}
}

// wait handles the next event and any others that are ready, so that a burst is drawn once.
func (c *chatScreen) wait(signals <-chan os.Signal) {
	var tick <-chan time.Time
	if c.spinning() {
		tick = time.After(render.SpinnerStep)
	}
	select {
	case key := <-c.screen.Keys:
		c.key(key)
	case do := <-c.posted:
		do()
	case sig := <-signals:
		c.signalled(sig)
	case <-tick:
	}
	for n := len(c.posted); n > 0 && !c.done; n-- {
		(<-c.posted)()
	}
	for n := len(c.screen.Keys); n > 0 && !c.done; n-- {
		c.key(<-c.screen.Keys)
	}
	if lookup := c.prompt.Lookup(); lookup != nil {
		go func() {
			lookup.Run(c.ctx, c.plane)
			c.post(func() { c.fail(c.prompt.Resolve(lookup)) })
		}()
	}
}

func (c *chatScreen) signalled(sig os.Signal) {
	if sig != syscall.SIGWINCH {
		c.done, c.failed = true, &exit{status: 128 + int(sig.(syscall.Signal))}
		return
	}
	c.screen.Measure()
	for _, s := range []*render.Stream{c.turn.reply, c.turn.output, c.running.stream()} {
		if s != nil {
			s.Resize(c.screen.Width)
		}
	}
}

func (c *chatScreen) post(do func()) {
	select {
	case c.posted <- do:
	case <-c.ctx.Done():
	}
}

// send makes a call once the earlier ones are answered, and then runs the function that the call returns.
func (c *chatScreen) send(call func() (then func())) {
	before, done := c.sent, make(chan struct{})
	c.sent = done
	go func() {
		defer close(done)
		<-before
		c.post(call())
	}()
}

func (c *chatScreen) note(text string) { c.screen.Add(render.Note(text, c.screen.Width)...) }

func (c *chatScreen) fail(err error) {
	if err != nil {
		c.screen.Add(render.Failure(c.plane.Explain(err), c.screen.Width)...)
	}
}

// spinning reports whether the agent is at work, rather than waiting for the operator.
func (c *chatScreen) spinning() bool {
	return !c.turn.began.IsZero() && !c.turn.paused && !slices.ContainsFunc(c.cards, (*pb.Approval).GetBlocking)
}

func (c *chatScreen) draw() error {
	const outputRows, queuedRows, menuRows = 3, 3, 8
	width, t := c.screen.Width, &c.turn
	var live []render.Row
	for _, s := range []*render.Stream{t.reply, c.running.stream()} {
		if s != nil && s.Pending() != nil {
			live = append(live, s.Pending())
		}
	}
	if t.output != nil {
		live = append(live, t.output.Rows(t.output.Len()-outputRows, t.output.Len())...)
	}
	if c.spinning() {
		live = append(live, render.Spinner(time.Since(t.began), t.call, width))
	}
	for _, m := range c.queue[:min(len(c.queue), queuedRows)] {
		live = append(live, render.Queued(m, width))
	}
	height := max(c.screen.Height/3, 1)
	line, below := c.prompt.Layout(width, height), c.prompt.Menu(width, min(menuRows, height))
	if c.asking != nil {
		live = append(live, render.Question(c.asking.text, width)...)
		line, below = c.asking.line.Layout(render.Row{{Text: "? ", Style: render.Amber}}, width, height), nil
	}
	if hints := c.hints(); len(below) == 0 && len(hints) > 0 {
		below = []render.Row{{{Text: "  " + strings.Join(hints, " · "), Style: render.Dim}}}
	}
	return c.screen.Draw(slices.Concat(live, line.Rows, below), len(live)+line.Row, line.Column)
}

// hints lists the keys that apply only in the current state.
func (c *chatScreen) hints() (hints []string) {
	switch {
	case c.asking != nil:
		return []string{"⏎ answers", "esc goes back"}
	case c.running != nil:
		return []string{"esc kills the command"}
	case !c.turn.began.IsZero():
		hints = append(hints, "esc stops the turn")
	}
	if len(c.cards) > 0 && (c.prompt.Empty() || !c.prompt.InShell()) {
		hints = append(hints, "tab answers card "+c.cards[len(c.cards)-1].GetId())
	}
	if c.folded != nil {
		hints = append(hints, "^O unfolds")
	}
	return hints
}
