// Package htmltext turns HTML into light Markdown, for a model to read.
package htmltext

import (
	"bytes"
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

const (
	maxIndent = 8
	// maxHref is the longest hyperlink that is kept.
	maxHref = 8 << 10
)

// layout turns tokens into light Markdown. It builds no tree, because HTML's rules for misnested
// tags let a small page make a huge one, and this runs in the plane.
type layout struct {
	base *url.URL
	// Menus go after the text, so that they do not push it out of sight.
	body, menus buffer
	// hidden is the element being skipped, and depth how many of its kind are open.
	hidden           atom.Atom
	depth, pre, navs int
	// lists has the next number of each open list, or 0 for bullets.
	lists []int
	href  string
	// linkBytes is what is left for resolving addresses, each of which can be far longer than its tag.
	linkBytes int
}

// Convert returns the text of a page, with links resolved against base. It stops, and reports cut,
// once the text passes limit bytes.
func Convert(page string, base *url.URL, limit int) (_ string, cut bool) {
	l := &layout{base: base, linkBytes: limit}
	for z := html.NewTokenizer(strings.NewReader(page)); !cut && z.Next() != html.ErrorToken; {
		l.take(z.Token())
		cut = len(l.body.out)+len(l.menus.out) > limit
	}
	l.endLink()
	if len(l.menus.out) > 0 {
		l.body.gap(2)
		l.body.write("Navigation:\n" + string(l.menus.out))
	}
	return string(l.body.out), cut
}

func (l *layout) buffer() *buffer {
	if l.navs > 0 {
		return &l.menus
	}
	return &l.body
}

func (l *layout) take(t html.Token) {
	switch {
	case l.depth > 0:
		if t.DataAtom == l.hidden && t.Type == html.StartTagToken {
			l.depth++
		} else if t.DataAtom == l.hidden && t.Type == html.EndTagToken {
			l.depth--
		}
	case t.Type == html.TextToken && l.pre > 0:
		l.buffer().write(t.Data)
	case t.Type == html.TextToken:
		l.buffer().flow(t.Data)
	case t.Type == html.StartTagToken, t.Type == html.SelfClosingTagToken:
		l.buffer().gap(gapAround(t.DataAtom, len(l.lists) > 0))
		l.open(t)
	case t.Type == html.EndTagToken:
		l.close(t.DataAtom)
		l.buffer().gap(gapAround(t.DataAtom, len(l.lists) > 0))
	}
}

// gapAround returns the line ends that set an element apart.
func gapAround(tag atom.Atom, inList bool) int {
	switch tag {
	case atom.P, atom.Ul, atom.Ol, atom.Dl, atom.Table, atom.Blockquote, atom.Pre, atom.Hr, atom.Title,
		atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		if !inList {
			return 2
		}
		return 1
	case atom.Br, atom.Div, atom.Li, atom.Tr, atom.Dt, atom.Dd, atom.Section, atom.Article, atom.Main, atom.Header, atom.Footer,
		atom.Aside, atom.Nav, atom.Figure, atom.Figcaption, atom.Caption, atom.Details, atom.Summary, atom.Form, atom.Option, atom.Address:
		return 1
	}
	return 0
}

func (l *layout) open(t html.Token) {
	switch s := l.buffer(); t.DataAtom {
	case atom.Script, atom.Style, atom.Noscript, atom.Noembed, atom.Noframes, atom.Iframe, atom.Template, atom.Svg:
		if t.Type == html.StartTagToken || t.DataAtom != atom.Svg {
			l.hidden, l.depth = t.DataAtom, 1
		}
	case atom.Base:
		l.base = cmp.Or(l.resolve(t), l.base)
	case atom.Nav:
		l.endLink()
		l.navs++
	case atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		s.marker = strings.Repeat("#", int(t.Data[1]-'0')) + " "
	case atom.Ul:
		l.lists = append(l.lists, 0)
	case atom.Ol:
		first, _ := strconv.Atoi(attribute(t, "start"))
		l.lists = append(l.lists, max(first, 1))
	case atom.Li:
		s.marker = l.bullet()
	case atom.Td, atom.Th:
		s.space = true
		s.write("|")
		s.space = true
	case atom.Pre:
		if l.pre++; l.pre == 1 {
			s.write("```")
			s.gap(1)
		}
	case atom.Code:
		l.tick()
	case atom.Img:
		s.flow(attribute(t, "alt"))
	case atom.A:
		l.endLink()
		if to := l.resolve(t); to != nil && l.pre == 0 {
			l.href, s.bracket = to.String(), true
		}
	}
}

func (l *layout) close(tag atom.Atom) {
	switch s := l.buffer(); tag {
	case atom.Nav:
		l.endLink()
		l.navs = max(0, l.navs-1)
	case atom.Ul, atom.Ol:
		l.lists = l.lists[:max(0, len(l.lists)-1)]
	case atom.Li, atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		s.marker = ""
	case atom.Pre:
		if l.pre == 1 {
			s.gap(1)
			s.write("```")
		}
		l.pre = max(0, l.pre-1)
	case atom.Code:
		l.tick()
	case atom.A:
		l.endLink()
	}
}

func (l *layout) tick() {
	if l.pre == 0 {
		l.buffer().write("`")
	}
}

func (l *layout) bullet() string {
	last := len(l.lists) - 1
	indent := strings.Repeat("  ", min(max(last, 0), maxIndent))
	if last < 0 || l.lists[last] == 0 {
		return indent + "- "
	}
	l.lists[last]++
	return indent + strconv.Itoa(l.lists[last]-1) + ". "
}

// endLink drops a link that had no text.
func (l *layout) endLink() {
	s := l.buffer()
	if l.href != "" && !s.bracket {
		s.out = append(s.out, "]("+l.href+")"...)
	}
	l.href, s.bracket = "", false
}

// resolve returns where an element's href leads, or nil unless that is another page.
func (l *layout) resolve(t html.Token) *url.URL {
	href := strings.TrimSpace(attribute(t, "href"))
	if href == "" || href[0] == '#' || len(href) > maxHref || l.linkBytes <= 0 {
		return nil
	}
	u, err := l.base.Parse(href)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil
	}
	l.linkBytes -= len(u.String())
	return u
}

func attribute(t html.Token, name string) string {
	for _, a := range t.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

// buffer is text being written. Line ends, a space, a marker and a link's bracket wait until there
// is something to follow them, so empty elements leave no trace.
type buffer struct {
	out            []byte
	lineEnds       int
	marker         string
	space, bracket bool
}

func (s *buffer) gap(lineEnds int) { s.lineEnds = max(s.lineEnds, lineEnds) }

// flow writes text with its white space collapsed.
func (s *buffer) flow(text string) {
	s.space = s.space || strings.IndexFunc(text, unicode.IsSpace) == 0
	for word := range strings.FieldsSeq(text) {
		s.write(word)
		s.space = true
	}
	if last, size := utf8.DecodeLastRuneInString(text); size > 0 {
		s.space = unicode.IsSpace(last)
	}
}

func (s *buffer) write(text string) {
	switch {
	case len(s.out) == 0:
	case s.lineEnds > 0:
		s.out = append(bytes.TrimRight(s.out, "\n"), "\n\n"[:s.lineEnds]...)
		text = strings.TrimPrefix(text, "\n")
	case s.space:
		s.out = append(s.out, ' ')
	}
	if s.out = append(s.out, s.marker...); s.bracket {
		s.out = append(s.out, '[')
	}
	*s = buffer{out: append(s.out, text...)}
}
