package render

import (
	"bytes"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	extast "github.com/yuin/goldmark/v2/extension/ast"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/text"
	"github.com/yuin/goldmark/v2/util"

	"github.com/squadplane/squad/console/internal/sanitize"
)

const (
	markup = "*_~`[]<&\\"
	// Markup that is still open after so many bytes, or so many words that could have closed it,
	// is shown as written. That bounds both the wait and the work.
	maxBuffered = 1024
	mostTries   = 12
)

// inline writes a line a word at a time, buffering words whose markup may yet be closed.
type inline struct {
	sheet    *sheet
	style    Style
	buffered []byte
	// marked says that buffered has markup in it, and fresh that its last word has.
	marked, fresh bool
	tries         int
}

func (in *inline) add(r rune) {
	if !in.marked && ideograph(r) || len(in.buffered) >= maxBuffered {
		in.end()
	}
	in.buffered = utf8.AppendRune(in.buffered, r)
	switch {
	case strings.ContainsRune(markup, r):
		in.marked, in.fresh = true, true
	case r != ' ' && (!in.marked || !strings.ContainsRune("。，、！？", r)):
		// The word goes on.
	case !in.marked:
		in.end()
	case in.fresh:
		in.fresh = false
		in.tries++
		if row, open := readInline(in.buffered, in.style); !open || in.tries == mostTries {
			in.write(row...)
		}
	}
}

// partial returns the word being written, if no later markup can change how it looks.
func (in *inline) partial() string {
	// A ! may open an image, and a tab is as wide as its place makes it.
	if in.marked || bytes.ContainsAny(in.buffered, "!\t") {
		return ""
	}
	return string(in.buffered)
}

func (in *inline) end() {
	if !in.marked {
		in.write(Span{string(in.buffered), in.style})
		return
	}
	row, _ := readInline(in.buffered, in.style)
	in.write(row...)
}

func (in *inline) write(spans ...Span) {
	in.sheet.words(spans...)
	in.buffered, in.marked, in.fresh, in.tries = in.buffered[:0], false, false, 0
}

// inlineParser knows no blocks but the paragraph, and no HTML, which is therefore shown as written.
var inlineParser = sync.OnceValue(func() parser.Parser {
	return parser.New(parser.WithDefaultParsers(false), parser.WithExtensions(extension.NewStrikethroughParser()),
		parser.WithBlockParsers(util.Prioritized(parser.NewParagraphParser(), 1)),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 1), util.Prioritized(parser.NewLinkParser(), 2),
			util.Prioritized(parser.NewAutoLinkParser(), 3), util.Prioritized(parser.NewEmphasisParser(), 4),
			util.Prioritized[parser.InlineParser](loneTilde{}, 5)))
})

// readInline styles part of a line, and reports whether any markup in it is left open.
func readInline(source []byte, style Style) (row Row, open bool) {
	source = bytes.Clone(source) // goldmark's strings point into it, and the caller reuses it
	trimmed := bytes.TrimRight(source, " \t")
	w := inlineWalk{source: bytes.TrimLeft(trimmed, " \t")}
	w.put(string(trimmed[:len(trimmed)-len(w.source)]), style)
	w.children(inlineParser().Parse(w.source), style)
	w.put(string(source[len(trimmed):]), style)
	return w.row, w.open || w.brackets > 0
}

type inlineWalk struct {
	source   []byte
	row      Row
	open     bool
	brackets int
}

func (w *inlineWalk) put(text string, style Style) {
	if text != "" {
		w.row = append(w.row, Span{text, style})
	}
}

func (w *inlineWalk) children(parent ast.Node, style Style) {
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		switch n := node.(type) {
		case *ast.Text:
			w.findOpen(n.Value.Index())
			w.put(w.decode(n.Value), style)
		case *ast.CodeSpan:
			w.put(n.Value.Value(w.source), style&^style.Ink()|code)
		case *ast.Emphasis:
			w.children(n, style|Italic)
		case *ast.Strong:
			w.children(n, style|Bold)
		case *extast.Strikethrough:
			w.children(n, style|Strike)
		case *ast.Link:
			w.hyperlink(n, n.Destination, style)
		case *ast.Image:
			w.hyperlink(n, n.Destination, style)
		case *ast.AutoLink:
			w.put(n.Label.Str(w.source), style|Underline)
		default:
			w.children(n, style)
		}
	}
}

// hyperlink always shows where it leads, so that its words cannot pass for another address.
func (w *inlineWalk) hyperlink(n ast.Node, destination text.SingleLineValue, style Style) {
	from := len(w.row)
	w.children(n, style|Underline)
	if address := w.decode(destination); address != w.row[from:].Text() {
		w.put(" ("+address+")", Dim)
	}
}

// findOpen looks through literal text for markup that later words could close.
func (w *inlineWalk) findOpen(s text.Index) {
	for i := s.Start; i < s.Stop; i++ {
		before, _ := utf8.DecodeLastRune(w.source[:i])
		followed := i+1 < len(w.source) && w.source[i+1] != ' '
		switch w.source[i] {
		case '\\':
			i++
		case '`':
			w.open = true
		case '*':
			w.open = w.open || followed
		case '~':
			w.open = w.open || followed && before == '~'
		case '_':
			w.open = w.open || followed && !unicode.IsLetter(before) && !unicode.IsDigit(before)
		case '[':
			w.brackets++
		case ']':
			w.brackets = max(w.brackets-1, 0)
		}
	}
}

// decode resolves escapes and entities. It cleans the text again, because an entity can name a control character.
func (w *inlineWalk) decode(v text.SingleLineValue) string {
	return strings.ReplaceAll(sanitize.Clean(v.Value(w.source)), "\n", " ")
}

// loneTilde reads a single tilde as text before strikethrough can, which would take it out of
// HEAD~1..HEAD~2 or PATH=~/a:~/b.
type loneTilde struct{}

func (loneTilde) Trigger() []byte { return []byte{'~'} }

func (loneTilde) Parse(_ ast.Node, block text.Reader, _ parser.Context) ast.Node {
	line, at := block.PeekLine()
	if bytes.HasPrefix(line, []byte("~~")) {
		return nil
	}
	block.Advance(1)
	return ast.NewText(text.NewSingleLineValueFromSegment(at.WithStop(at.Start+1), block.Decoder()))
}
