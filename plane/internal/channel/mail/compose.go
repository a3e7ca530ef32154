package mail

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	gomail "github.com/emersion/go-message/mail"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/renderer/html"
	"github.com/yuin/goldmark/v2/util"

	"github.com/squadplane/squad/plane/internal/base/text"
)

// agentHeader marks mail that an agent sent by itself, which no plane acts on.
const agentHeader = "X-Squad-Agent"

// Letter is a mail to write.
type Letter struct {
	// ID is the Message-ID, without its brackets.
	ID            string
	From, ReplyTo string
	To, Cc        []string
	Subject       string
	// Body is Markdown.
	Body string
	// References ends with the id of the message that this answers.
	References []string
	// Agent is set if an agent sends it with no person having read it.
	Agent string
}

// ReplySubject is the subject of an answer.
func ReplySubject(subject string) string {
	if strings.HasPrefix(strings.ToLower(subject), "re:") {
		return subject
	}
	return strings.TrimSpace("Re: " + subject)
}

// ReplyReferences is the References of an answer to m.
func (m *Message) ReplyReferences() []string {
	if m.ID == "" {
		return m.References
	}
	return append(slices.Clip(m.References), m.ID)
}

// Bytes writes the letter as text and as HTML.
func (l Letter) Bytes() ([]byte, error) {
	var h gomail.Header
	list := func(key, name string, bare ...string) {
		var all []*gomail.Address
		for _, address := range bare {
			if address != "" {
				all = append(all, &gomail.Address{Name: name, Address: address})
			}
		}
		h.SetAddressList(key, all)
	}
	list("From", l.Agent, l.From)
	list("Reply-To", l.Agent, l.ReplyTo)
	list("To", "", l.To...)
	list("Cc", "", l.Cc...)
	h.SetSubject(text.Line(l.Subject, 500))
	h.SetDate(time.Now())
	h.SetMessageID(l.ID)
	kind := "auto-generated"
	if n := len(l.References); n > 0 {
		kind = "auto-replied"
		h.SetMsgIDList("In-Reply-To", l.References[n-1:])
		h.SetMsgIDList("References", l.References)
	}
	if l.Agent != "" {
		h.Set("Auto-Submitted", kind)
		h.Set("X-Auto-Response-Suppress", "All") // Exchange goes by this one
		h.Set(agentHeader, l.Agent)
	}

	var out bytes.Buffer
	w, err := gomail.CreateInlineWriter(&out, h)
	if err != nil {
		return nil, err
	}
	for _, form := range [][2]string{{"text/plain", l.Body}, {"text/html", HTML(l.Body)}} {
		var h gomail.InlineHeader
		h.SetContentType(form[0], map[string]string{"charset": "utf-8"})
		part, err := w.CreatePart(h)
		if err != nil {
			return nil, err
		}
		_, err = io.WriteString(part, form[1])
		if err = errors.Join(err, part.Close()); err != nil {
			return nil, err
		}
	}
	err = w.Close()
	return out.Bytes(), err
}

// HTML renders Markdown without its tags, links and images, which stay as they were written: a
// mail program would fetch an image, whose address a model can load with what it has read.
func HTML(markdown string) string {
	p := parser.New(parser.WithDefaultParsers(false),
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 1), util.Prioritized(parser.NewThematicBreakParser(), 2),
			util.Prioritized(parser.NewListParser(), 3), util.Prioritized(parser.NewListItemParser(), 4),
			util.Prioritized(parser.NewCodeBlockParser(), 5), util.Prioritized(parser.NewATXHeadingParser(), 6),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 7), util.Prioritized(parser.NewBlockquoteParser(), 8),
			util.Prioritized(parser.NewParagraphParser(), 9)),
		parser.WithInlineParsers(util.Prioritized(parser.NewCodeSpanParser(), 1), util.Prioritized(parser.NewEmphasisParser(), 2)))
	var out strings.Builder
	_ = html.New(html.WithHardWraps()).RenderStringSource(&out, markdown, p.ParseStringSource(markdown)) // a Builder does not fail
	return out.String()
}
