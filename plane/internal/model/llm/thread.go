package llm

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
)

// framingTokens covers what a provider adds to a prompt, such as its own instructions for tools.
const framingTokens = 1024

// protocol is one API, for one Thread.
type protocol interface {
	// open writes the request up to its first message.
	open(Prefix)
	user(content string)
	assistant(content string, calls []Call, st state)
	result(m Message)
	// tail is what completes the request.
	tail(maxOutput int64) []byte

	// reader returns what takes in the events of one reply.
	reader(*draft) eventReader
}

// Thread is a history, encoded for one target. It is not safe for concurrent use.
type Thread struct {
	target Target
	proto  protocol
	origin string
	body   *body

	// last starts as Assistant, because the user must speak first.
	last Role
	// awaited has the calls that have no result yet: their ids as given, and as sent.
	awaited map[string][]string
	sentIDs map[string]struct{}
	broken  string

	imageExcess int64
	digest      hash.Hash
	digested    int
}

// NewThread starts an empty history.
func NewThread(target Target, prefix Prefix) *Thread {
	t := &Thread{
		target:  target,
		origin:  fingerprint(string(target.API), target.BaseURL, target.ID),
		body:    newBody(),
		last:    Assistant,
		awaited: map[string][]string{},
		sentIDs: map[string]struct{}{},
	}
	switch target.API {
	case Anthropic:
		t.proto = &anthropic{body: t.body, target: target}
	case Responses:
		t.proto = &responses{body: t.body, target: target}
	default:
		t.proto = &chat{body: t.body, target: target, awaited: t.awaited}
	}
	if target.API == Anthropic || target.claudeByOpenRouter() {
		t.digest = sha256.New()
	}
	t.proto.open(prefix)
	return t
}

// Append encodes m, once, in a form that the target accepts. An empty assistant message is left out.
func (t *Thread) Append(m Message) {
	m.Text = text.Valid(m.Text)
	blank := strings.TrimSpace(m.Text) == ""
	if m.Role == Assistant && blank && len(m.Calls) == 0 {
		return
	}
	if m.Role != ToolResult && t.broken == "" {
		t.broken = t.unpaired()
	}
	switch m.Role {
	case User:
		if blank {
			m.Text = "(empty message)"
		}
		t.proto.user(m.Text)
	case Assistant:
		t.prompt()
		t.appendAssistant(m)
	case ToolResult:
		if blank {
			m.Text = "(no output)"
		}
		t.appendResult(m)
	}
	t.last = m.Role
}

// Size is an upper bound, in tokens, of the prompt.
func (t *Thread) Size() int64 { return int64(t.body.Len()) - t.imageExcess + framingTokens }

// Bytes is about how much memory the thread uses.
func (t *Thread) Bytes() int { return t.body.Cap() + 80*len(t.sentIDs) }

// prompt makes sure that it is the assistant's turn: Anthropic and Mistral let it speak neither
// first nor twice.
func (t *Thread) prompt() {
	if t.last == Assistant {
		t.proto.user("Continue.")
		t.last = User
	}
}

func (t *Thread) appendAssistant(m Message) {
	var st state
	if len(m.State) > 0 && (json.Unmarshal(m.State, &st) != nil || st.Origin != t.origin || st.Binding != t.binding()) {
		st = state{}
	}
	calls := make([]Call, len(m.Calls))
	for i, c := range m.Calls {
		calls[i] = Call{ID: t.wireID(c.ID), Name: wireName(c.Name), Arguments: wireArguments(c.Arguments)}
		t.awaited[c.ID] = append(t.awaited[c.ID], calls[i].ID)
	}
	t.proto.assistant(m.Text, calls, st)
}

func (t *Thread) appendResult(m Message) {
	ids := t.awaited[m.CallID]
	switch len(ids) {
	case 0:
		t.broken = fmt.Sprintf("the result for %q answers no call", text.Line(m.CallID, 80))
		return
	case 1:
		delete(t.awaited, m.CallID)
	default:
		t.awaited[m.CallID] = ids[1:]
	}
	m.CallID = ids[0]
	images := m.Images
	m.Images = nil
	for _, img := range images {
		img, err := t.target.admit(img)
		if err != nil {
			m.Text += "\n[An image is not shown: " + err.Error() + ".]"
			continue
		}
		m.Images = append(m.Images, img)
		t.imageExcess += int64(len(img.Data))*4/3 - t.target.imageTokens()
	}
	t.proto.result(m)
}

// unpaired says what is wrong with the pairing of calls and results, if anything.
func (t *Thread) unpaired() string {
	if t.broken != "" {
		return t.broken
	}
	for id := range t.awaited {
		return fmt.Sprintf("the call %q has no result", text.Line(id, 80))
	}
	return ""
}

// binding identifies all that was encoded so far, for models that tie their reasoning to it.
func (t *Thread) binding() string {
	if t.digest == nil {
		return ""
	}
	t.digest.Write(t.body.Bytes()[t.digested:])
	t.digested = t.body.Len()
	return hex.EncodeToString(t.digest.Sum(nil)[:12])
}

// forgetReasoning takes the reasoning blocks out, and reports whether there were any.
func (t *Thread) forgetReasoning() bool {
	if !t.body.dropReasoning() {
		return false
	}
	if t.digest != nil {
		t.digest.Reset()
		t.digested = 0
	}
	return true
}

func fingerprint(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}
