package prompt

import (
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/model/llm"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const droppedText = "[plane: the operator took this out of the conversation]"

// item is a message for the model, and the entry that it came from.
type item struct {
	llm.Message
	entry *squadv1.Entry
	// attached items belong to the step before them, so the history can't be cut just before one.
	attached bool
}

// reader turns entries into messages. It keeps a step's results until the step is over, so
// that every call has exactly one result, straight after it, whatever is in the log.
type reader struct {
	emit    func(item)
	dropped map[uint64]bool

	reply   *squadv1.Entry // of the open step
	step    Step
	removed map[*squadv1.Result]bool
	// late has the messages typed while the step was parked.
	late []*squadv1.Entry
}

func (r *reader) apply(e *squadv1.Entry) {
	switch body := e.GetBody().(type) {
	case *squadv1.Entry_Message:
		if r.reply != nil && r.reply.GetTurn() == e.GetTurn() {
			r.late = append(r.late, e)
			return
		}
		r.say(e, r.words(e))
	case *squadv1.Entry_Notice:
		if prompt := body.Notice.GetPrompt(); prompt != "" {
			r.say(e, "[plane: "+prompt+"]")
		}
	case *squadv1.Entry_End:
		if r.settle(); body.End.GetOutcome() != squadv1.TurnOutcome_TURN_OUTCOME_ANSWERED {
			r.say(e, "[plane: that turn ended unfinished. Take it up again only if you are asked to.]")
		}
	case *squadv1.Entry_Reply:
		r.settle()
		r.answer(e)
	case *squadv1.Entry_Result:
		if r.dropped[e.GetSeq()] {
			r.removed[body.Result] = true
		}
		r.step.Apply(e)
	default:
		r.step.Apply(e)
	}
}

func (r *reader) say(e *squadv1.Entry, words string) {
	r.settle()
	r.emit(item{Role: llm.User, Text: words, entry: e})
}

func (r *reader) words(e *squadv1.Entry) string {
	if r.dropped[e.GetSeq()] {
		return droppedText
	}
	return present(e.GetMessage())
}

func (r *reader) answer(e *squadv1.Entry) {
	reply := e.GetReply()
	m := llm.Message{Role: llm.Assistant, Text: reply.GetText(), State: reply.GetState()}
	if r.dropped[e.GetSeq()] {
		// Its calls go with it, and so their results find no move.
		m.Text, m.State = droppedText, nil
	} else if len(reply.GetCalls()) > 0 {
		for _, call := range reply.GetCalls() {
			m.Calls = append(m.Calls, llm.Call{ID: call.GetId(), Name: call.GetTool(), Arguments: call.GetArguments()})
		}
		r.reply = e
		r.step.Apply(e)
	}
	r.emit(item{Message: m, entry: e})
}

// settle ends the open step.
func (r *reader) settle() {
	for _, move := range r.step.Moves {
		r.emit(item{Message: r.result(move), entry: r.reply, attached: true})
	}
	for _, e := range r.late {
		r.emit(item{Role: llm.User, Text: r.words(e), entry: e, attached: true})
	}
	r.reply, r.step, r.late = nil, Step{}, nil
}

func (r *reader) result(move *Move) llm.Message {
	result := move.Result
	m := llm.Message{
		Role: llm.ToolResult, CallID: move.Asked.GetId(), Text: result.GetText(),
		Failed: result.GetOutcome() != squadv1.CallOutcome_CALL_OUTCOME_OK,
	}
	switch {
	case result == nil:
		m.Text = "[plane: this call was interrupted, and its outcome is unknown]"
	case r.removed[result]:
		m.Text = droppedText
	case move.Review != nil && move.Review.GetState() != squadv1.ApprovalState_APPROVAL_STATE_APPROVED:
		m.Text, m.Failed = strings.TrimSpace("[plane: the call ran, but the operator withheld its result. "+move.Review.GetReason())+"]", true
		if move.Card.GetEdited() {
			m.Text += "\n[plane: " + EditRemark(move) + "]"
		}
	default:
		if result.GetSource() != "" {
			m.Text = text.Fence(result.GetSource(), m.Text)
		}
		if result.GetRemark() != "" {
			m.Text += "\n[plane: " + result.GetRemark() + "]"
		}
		for _, image := range result.GetImages() {
			m.Images = append(m.Images, llm.Image{MediaType: image.GetMediaType(), Data: image.GetData()})
		}
	}
	return m
}
