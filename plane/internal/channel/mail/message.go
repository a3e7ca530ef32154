// Package mail is what every mailbox has in common: reading a message as people really send it,
// telling who sent it, writing one, and the agent's tools for these.
package mail

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/mail"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/emersion/go-message"
	gomail "github.com/emersion/go-message/mail"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/charmap"

	"github.com/squadplane/squad/plane/internal/base/text"
)

const (
	// MaxBytes is the largest message that is read, as it travels.
	MaxBytes = 50 << 20
	maxText  = 200 << 10
	maxParts = 500
	maxDepth = 20
	// maxReferences keeps the first of a thread's ids, and its latest.
	maxReferences = 20
)

// Message is a parsed mail. All of it is untrusted.
type Message struct {
	// From, To and Cc are bare addresses in lower case. From is empty unless there is exactly one.
	From    string
	To, Cc  []string
	Subject string
	// ID is the Message-ID without its brackets, and References the ids before it in its thread.
	ID         string
	References []string
	Body       []Passage
	Files      []File

	header gomail.Header
	digest [sha256.Size]byte
}

// File is an attachment.
type File struct {
	Name string
	Data []byte
}

// Words decodes the encoded words of a header, in any charset.
func Words() *mime.WordDecoder { return &mime.WordDecoder{CharsetReader: charset.NewReaderLabel} }

// decoded returns a header's text, as it was written if it can't be decoded.
func decoded(value string) string {
	words, _ := Words().DecodeHeader(value)
	return clean([]byte(cmp.Or(words, value)))
}

// Parse reads a message. Only a broken header is an error: of a broken body, it keeps what it can.
func Parse(raw []byte) (*Message, error) { return parse(raw, true) }

func parse(raw []byte, outermost bool) (*Message, error) {
	entity, err := message.Read(bytes.NewReader(bytes.TrimPrefix(raw, []byte("\uFEFF"))))
	if entity == nil {
		return nil, fmt.Errorf("its header can't be read: %s", text.Line(err.Error(), 200))
	}
	h := gomail.Header{Header: entity.Header}
	m := &Message{header: h, digest: sha256.Sum256(raw), To: addresses(h, "To"), Cc: addresses(h, "Cc")}
	if from := addresses(h, "From"); len(from) == 1 {
		m.From = from[0]
	}
	m.Subject = text.Line(decoded(h.Get("Subject")), 500)
	if id, _ := h.MessageID(); usableID(id) {
		m.ID = id
	}
	if m.References, _ = h.MsgIDList("References"); len(m.References) == 0 {
		m.References, _ = h.MsgIDList("In-Reply-To")
	}
	m.References = slices.DeleteFunc(m.References, func(id string) bool { return !usableID(id) })
	if extra := len(m.References) - maxReferences; extra > 0 {
		m.References = slices.Delete(m.References, 1, 1+extra)
	}

	r := &reader{outermost: outermost}
	m.Body = r.read(entity, 0)
	if r.broken {
		m.Body = append(m.Body, Passage{Text: "(The rest of this mail could not be read.)", Quoted: true})
	}
	m.Body, m.Files = bounded(m.Body), r.files
	if forwardedSubject().MatchString(m.Subject) && !r.marked && !r.enclosed {
		m.Body = quoteAll(m.Body) // nothing shows where the sender's own words end
	}
	return m, nil
}

func usableID(id string) bool { return id != "" && len(id) <= 500 }

func addresses(h gomail.Header, key string) (bare []string) {
	// A display name in an unknown charset must not make the address unreadable.
	lenient := &mime.WordDecoder{CharsetReader: func(_ string, r io.Reader) (io.Reader, error) { return r, nil }}
	list, _ := (&mail.AddressParser{WordDecoder: lenient}).ParseList(clean([]byte(h.Get(key))))
	for _, a := range list[:min(len(list), 200)] {
		if address, err := Address(a.Address); err == nil {
			bare = append(bare, strings.ToLower(address))
		}
	}
	return bare
}

// clean reads bytes that are not UTF-8 as Windows-1252, which is what undeclared mail mostly is.
func clean(raw []byte) string {
	if !utf8.Valid(raw) {
		raw, _ = charmap.Windows1252.NewDecoder().Bytes(raw)
	}
	return strings.ReplaceAll(strings.TrimPrefix(text.Valid(string(raw)), "\uFEFF"), "\r\n", "\n")
}

// reader walks the parts of one message.
type reader struct {
	outermost bool
	parts     int
	files     []File
	// marked says that a text had a quotation in it, and enclosed that a mail was attached.
	broken, marked, enclosed bool
}

func (r *reader) read(e *message.Entity, depth int) []Passage {
	if r.parts++; r.parts > maxParts || depth > maxDepth {
		r.broken = true
		return nil
	}
	kind, params, _ := e.Header.ContentType()
	if parts := e.MultipartReader(); parts != nil {
		return r.readParts(parts, kind == "multipart/alternative", depth)
	}
	data, err := io.ReadAll(e.Body)
	r.broken = r.broken || err != nil
	name, _ := (&gomail.AttachmentHeader{Header: e.Header}).Filename()
	disposition, _, _ := e.Header.ContentDisposition()
	if kind, _, _ = strings.Cut(strings.ToLower(kind), ";"); name == "" && disposition != "attachment" && (kind == "text/plain" || kind == "text/html") {
		split := splitText
		if kind == "text/html" {
			split = splitHTML
		} else if strings.EqualFold(params["format"], "flowed") {
			split = func(s string) []Passage { return splitText(unflow(s, strings.EqualFold(params["delsp"], "yes"))) }
		}
		// The charset is decoded here, because go-message would change the bytes of attachments too.
		if encoding, _ := charset.Lookup(params["charset"]); encoding != nil && !strings.EqualFold(params["charset"], "us-ascii") {
			data, _ = encoding.NewDecoder().Bytes(data)
		}
		body := split(clean(data))
		r.marked = r.marked || quotes(body)
		return body
	}

	if kind != "message/rfc822" {
		r.files = append(r.files, File{Name: cmp.Or(decoded(name), "attachment."+kind[strings.IndexByte(kind, '/')+1:]), Data: data})
		return nil
	}
	r.files, r.enclosed = append(r.files, File{Name: cmp.Or(decoded(name), "attached.eml"), Data: data}), true
	if r.outermost {
		if inner, err := parse(data, false); err == nil {
			return []Passage{{Text: inner.Text(), Quoted: true}}
		}
	}
	return nil
}

func (r *reader) readParts(parts message.MultipartReader, alternatives bool, depth int) (body []Passage) {
	for r.parts <= maxParts {
		part, err := parts.NextPart()
		if part == nil {
			r.broken = r.broken || !errors.Is(err, io.EOF) || errors.Unwrap(err) != nil
			break
		}
		switch next := r.read(part, depth+1); {
		case len(body) == 0:
			body = next
		case !alternatives: // a list's footer, or a file that was pasted in
			body = append(body, quoteAll(next)...)
		case quotes(next) && !quotes(body): // only this form shows what is quoted
			body = next
		}
	}
	return body
}

// bounded cuts a body to maxText, and says so.
func bounded(body []Passage) []Passage {
	left := maxText
	for i, p := range body {
		if len(p.Text) > left {
			body[i].Text = text.Head(p.Text, left)
			return append(body[:i+1], Passage{Text: "(The rest of this mail is cut off.)", Quoted: true})
		}
		left -= len(p.Text)
	}
	return body
}

// Key tells this message from others, and is the same for a second copy of it.
func (m *Message) Key() string {
	if m.ID == "" {
		return fmt.Sprintf("%x", m.digest)
	}
	return m.From + " " + m.ID
}

// Thread is the same for every message of one conversation.
func (m *Message) Thread() string {
	if len(m.References) > 0 {
		return m.References[0]
	}
	return cmp.Or(m.ID, m.Subject)
}

// DeliveredTo returns the addresses that the receiving server says the message was for.
func (m *Message) DeliveredTo() []string {
	return slices.Concat(addresses(m.header, "Delivered-To"), addresses(m.header, "X-Original-To"), addresses(m.header, "X-Delivered-To"))
}

// BodyText is the whole body, quotations included.
func (m *Message) BodyText() string {
	texts := make([]string, len(m.Body))
	for i, p := range m.Body {
		texts[i] = p.Text
	}
	return strings.Join(texts, "\n\n")
}

// Text is the whole message as a model should read it, to be fenced.
func (m *Message) Text() string {
	var b strings.Builder
	line := func(label string, values ...string) {
		if said := text.Line(strings.Join(values, ", "), 2000); said != "" {
			fmt.Fprintf(&b, "%s: %s\n", label, said)
		}
	}
	line("From", m.From)
	line("To", m.To...)
	line("Cc", m.Cc...)
	line("Date", clean([]byte(m.header.Get("Date"))))
	line("Subject", m.Subject)
	var names []string
	for _, f := range m.Files {
		names = append(names, f.Name)
	}
	line("Attachments", names...)
	return b.String() + "\n" + m.BodyText()
}

// Instruction is the message as its sender's order: their own words bare, and all else fenced.
func (m *Message) Instruction() string {
	var said []string
	body := m.Body
	switch {
	case m.Subject == "":
	case len(m.References) > 0 || quotes(m.Body) || forwardedSubject().MatchString(m.Subject): // someone else may have chosen it
		body = append(slices.Clip(body), Passage{Text: "Subject: " + m.Subject, Quoted: true})
	default:
		said = append(said, "Subject: "+m.Subject)
	}
	for _, p := range body {
		if p.Quoted {
			p.Text = text.Fence("quoted, forwarded or attached in the mail", p.Text)
		}
		said = append(said, p.Text)
	}
	return cmp.Or(strings.Join(said, "\n\n"), "(The mail has no text.)")
}
