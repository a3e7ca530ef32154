package cli

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// chatTurn is the turn in progress, whoever started it.
type chatTurn struct {
	// began is zero between turns.
	began            time.Time
	paused, stopping bool
	// question is what the operator asked, for as long as nothing has come back.
	question string
	call     *pb.Call
	// reply is being streamed, and streamed is its text so far.
	reply    *render.Stream
	streamed *strings.Builder
	// output is the running call's output, or the model's reasoning. Only its last rows are shown, and they
	// do not go to the scrollback.
	output *render.Stream
}

// follow posts the conversation's events until it can no longer be followed.
func (c *chatScreen) follow(at *pb.Cursor) {
	const recap = 20
	opened := func() {
		c.post(func() {
			c.endReply()
			c.turn.output = nil
		})
	}
	err := c.plane.FollowConversation(c.ctx, &pb.WatchConversationRequest{Agent: c.agent, Cursor: at, Tail: recap}, opened, func(r *pb.WatchConversationResponse) {
		c.post(func() { c.event(r) })
	})
	c.post(func() {
		if c.confirmed && status.Code(err) == codes.NotFound {
			// The operator deleted the agent, and that command's answer says so.
			err = nil
		}
		c.leave(err)
	})
}

// leave ends the chat once everything typed has reached the plane.
func (c *chatScreen) leave(err error) {
	c.send(func() func() { return func() { c.done, c.failed = true, cmp.Or(c.failed, err) } })
}

func (c *chatScreen) event(r *pb.WatchConversationResponse) {
	switch event := r.GetEvent().(type) {
	case *pb.WatchConversationResponse_Restart:
		c.endReply()
		c.turn = chatTurn{}
		for _, card := range slices.Clone(c.cards) {
			if card.GetBlocking() {
				c.forget(card.GetId())
			}
		}
	case *pb.WatchConversationResponse_Queue:
		c.queue = event.Queue.GetMessages()
	case *pb.WatchConversationResponse_Delta:
		c.delta(event.Delta)
	case *pb.WatchConversationResponse_Entry:
		c.entry(event.Entry)
	}
}

func (c *chatScreen) delta(d *pb.Delta) {
	t := &c.turn
	t.paused = false
	if d.GetKind() == pb.DeltaKind_DELTA_KIND_TEXT {
		t.output = nil
		c.stream(d.GetText())
		return
	}
	if t.output == nil {
		t.output = render.NewOutput(render.Dim, c.screen.Width)
	}
	t.output.Add(d.GetText())
	if d.GetKind() == pb.DeltaKind_DELTA_KIND_PROGRESS && !strings.HasSuffix(d.GetText(), "\n") {
		t.output.Add("\n")
	}
}

func (c *chatScreen) stream(text string) {
	t := &c.turn
	if t.reply == nil {
		t.reply, t.streamed = render.NewStream(c.screen.Width), new(strings.Builder)
	}
	if text != "" {
		t.question = ""
	}
	t.streamed.WriteString(text)
	t.reply.Add(text)
	c.screen.Add(t.reply.Take()...)
}

func (c *chatScreen) endReply() {
	if t := &c.turn; t.reply != nil {
		t.reply.End()
		c.screen.Add(t.reply.Take()...)
		t.reply = nil
	}
}

func (c *chatScreen) entry(e *pb.Entry) {
	t := &c.turn
	if e.GetTurn() != 0 && e.GetTurn() == e.GetSeq() {
		*t = chatTurn{began: e.GetTime().AsTime()}
		c.folded = nil
		c.screen.Add(nil)
	}
	switch body := e.GetBody().(type) {
	case *pb.Entry_Reply:
		c.reply(body.Reply)
		return
	case *pb.Entry_Command:
		if !body.Command.GetAsked() {
			// A command typed here is shown from the call's answer, which still arrives if the command ends
			// the conversation.
			return
		}
	case *pb.Entry_Approval:
		defer c.card(body.Approval)
	case *pb.Entry_Message:
		if body.Message.GetOrigin().AtSocket() && e.GetTurn() == e.GetSeq() {
			t.question = body.Message.GetText()
		}
	case *pb.Entry_Call:
		t.call, t.question = body.Call, ""
	case *pb.Entry_Result:
		t.call, t.output = nil, nil
	case *pb.Entry_Notice:
		c.endReply()
		t.paused, t.output = body.Notice.GetKind() == pb.NoticeKind_NOTICE_KIND_PAUSED, nil
	case *pb.Entry_End:
		c.endReply()
		if t.stopping && body.End.GetOutcome() == pb.TurnOutcome_TURN_OUTCOME_STOPPED {
			c.prompt.Restore(t.question)
		}
		*t = chatTurn{}
	}
	block := render.Entry(e, render.View{Width: c.screen.Width})
	if block.Foldable {
		c.folded = e
	}
	c.screen.Add(render.All(block)...)
}

func (c *chatScreen) reply(r *pb.Reply) {
	c.stream("")
	rest, continues := unstreamed(c.turn.streamed.String(), r.GetText())
	if !continues {
		c.endReply()
	}
	c.stream(rest)
	c.endReply()
	c.screen.Add(render.ReplyEnd(r, c.screen.Width)...)
	c.turn.output, c.turn.paused = nil, false
}

// stop asks for the turn's end without queueing behind other calls. The conversation shows the outcome.
func (c *chatScreen) stop() {
	c.turn.stopping = true
	go func() {
		_, err := c.plane.StopTurn(c.ctx, &pb.StopTurnRequest{Agent: c.agent})
		c.post(func() { c.fail(err) })
	}()
}
