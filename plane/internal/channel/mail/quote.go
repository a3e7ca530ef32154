package mail

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/squadplane/squad/plane/internal/base/htmltext"
	"github.com/squadplane/squad/plane/internal/base/text"
)

// maxPassages bounds how many passages one text is split into. The rest of it counts as quoted.
const maxPassages = 100

// Passage is a stretch of a body. Where it is unclear whose words they are, it is quoted.
type Passage struct {
	Text   string
	Quoted bool
}

func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

var (
	forwardedSubject = pattern(`(?i)^(\[.{0,40}\] *)?\[?(fwd?|wg|tr|rv|enc|i|vs|vb|vl|pd|doorst|转发|轉寄|転送|전달|пересл) ?[:：]`)
	// divider is the line, in any language, that mail programs put above an earlier mail.
	divider   = pattern(`(?i)^(-{3,} ?\pL.{0,80}-{3,}|_{20,}|begin forwarded message:|anfang der weitergeleiteten nachricht:|début du message (réexpédié|transféré) ?:|inicio del mensaje reenviado:)$`)
	labelled  = pattern(`^\*{0,2}\pL[\pL -]{0,24}[:：]`)
	fromLabel = pattern(`(?i)^\*{0,2}(from|von|de|da|van|fra|från|od|от|lähettäjä|发件人|寄件者|差出人|보낸 ?사람)[ \x{a0}]?[:：]`)
	// attribution is the end of "On DATE, NAME <ADDRESS> wrote:", in which the name is a stranger's.
	attribution = pattern(`(?i)(wrote|a écrit.?|escribió|ha scritto|escreveu|\d.*\b(schrieb|schreef|skrev)\b.*|@.*>.{0,30})[:：]$`)
	quoteMarks  = pattern(`(?i)gmail_quote|gmail_attr|yahoo_quoted|protonmail_quote|moz-cite-prefix|moz-forward-container|divRplyFwdMsg|appendonsend|zmail_extra|mail-editor-reference-message`)
)

func quotes(body []Passage) bool {
	return slices.ContainsFunc(body, func(p Passage) bool { return p.Quoted })
}

func quoteAll(body []Passage) []Passage {
	for i := range body {
		body[i].Quoted = true
	}
	return body
}

// splitText tells a sender's own words from those that they quote or forward.
func splitText(s string) (body []Passage) {
	lines := strings.Split(text.Head(s, 2*maxText), "\n")
	quoted, start := quotedLines(lines), 0
	for i := 1; i <= len(lines); i++ {
		if i < len(lines) && (quoted[i] == quoted[start] || len(body) >= maxPassages) {
			continue
		}
		if said := strings.Trim(strings.Join(lines[start:i], "\n"), " \t\n"); said != "" {
			body = append(body, Passage{Text: said, Quoted: quoted[start] || len(body) >= maxPassages})
		}
		start = i
	}
	return body
}

func quotedLines(raw []string) []bool {
	lines := make([]string, len(raw))
	for i, line := range raw {
		lines[i] = strings.TrimSpace(line)
	}
	quoted, rest := make([]bool, len(lines)), false
	for i, line := range lines {
		switch {
		case rest:
			quoted[i] = true
		case line == "":
			quoted[i] = i > 0 && quoted[i-1]
		case line[0] == '>':
			quoted[i] = true
		case divider().MatchString(line) || startsHeader(lines[i:]):
			quoted[i], rest = true, true
		case attribution().MatchString(line):
			if quoted[i] = true; i > 0 && strings.ContainsAny(lines[i-1], "0123456789") && !strings.ContainsAny(line[:min(len(line), 30)], "0123456789") {
				quoted[i-1] = true // it was wrapped, and its date is on the line above
			}
			// Some programs put no marks in front of the lines that follow.
			next := slices.IndexFunc(lines[i+1:], func(s string) bool { return s != "" })
			rest = next >= 0 && lines[i+1+next][0] != '>'
		default: // right under a quoted line, it may be the wrapped end of that
			quoted[i] = i > 0 && quoted[i-1] && lines[i-1] != ""
		}
	}
	return quoted
}

// startsHeader recognises the "From: …, Sent: …" block above a mail that has no other marks.
func startsHeader(lines []string) bool {
	has := func(i int) bool { return i < len(lines) && labelled().MatchString(lines[i]) }
	if addressed := strings.Contains(lines[0], "@"); !fromLabel().MatchString(lines[0]) {
		return addressed && has(0) && has(1) && has(2)
	} else if addressed {
		return true
	}
	return has(1) || has(2)
}

// unflow joins the lines of a format=flowed text (RFC 3676).
func unflow(s string, deleteSpace bool) string {
	var b strings.Builder
	open := -1 // the depth of the line that goes on
	for line := range strings.SplitSeq(s, "\n") {
		content := strings.TrimLeft(line, ">")
		depth := len(line) - len(content)
		if content = strings.TrimPrefix(content, " "); depth != open {
			if b.WriteByte('\n'); depth > 0 {
				b.WriteString(line[:depth] + " ")
			}
		}
		if open = -1; strings.HasSuffix(content, " ") && content != "-- " {
			if open = depth; deleteSpace {
				content = content[:len(content)-1]
			}
		}
		b.WriteString(content)
	}
	return b.String()
}

// splitHTML takes all from the first quotation on as quoted, since what is quoted can close any tag.
func splitHTML(page string) []Passage {
	at := 0
	for z := html.NewTokenizer(strings.NewReader(page)); z.Next() != html.ErrorToken; {
		size, t := len(z.Raw()), z.Token()
		if t.Type == html.StartTagToken && (t.DataAtom == atom.Blockquote || slices.ContainsFunc(t.Attr, func(a html.Attribute) bool {
			return (a.Key == "class" || a.Key == "id") && quoteMarks().MatchString(a.Val)
		})) {
			break
		}
		at += size
	}
	own, _ := htmltext.Convert(page[:at], &url.URL{}, maxText)
	body := splitText(own)
	if quoted, _ := htmltext.Convert(page[at:], &url.URL{}, maxText); quoted != "" {
		body = append(body, Passage{Text: quoted, Quoted: true})
	}
	return body
}
