package telegram

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/parser"
)

// maxMessage is Telegram's limit, in UTF-16 units.
const maxMessage = 4096

// entity styles a range of UTF-16 units.
type entity struct {
	Type   string `json:"type"`
	Offset int    `json:"offset"`
	Length int    `json:"length"`
}

// styled is text with its styles beside it. Nothing is escaped, so nothing in it can be markup,
// and it can be cut anywhere between characters.
type styled struct {
	units    []uint16
	entities []entity
}

func (s *styled) String() string { return string(utf16.Decode(s.units)) }

func (s *styled) write(words string) { s.units = append(s.units, utf16.Encode([]rune(words))...) }

// mark styles all from start on.
func (s *styled) mark(style string, start int) {
	if start < len(s.units) {
		s.entities = append(s.entities, entity{style, start, len(s.units) - start})
	}
}

// split cuts it into messages, at a line's end or a space where there is one in the second half.
func (s *styled) split() (pieces []styled) {
	for start, end := 0, 0; start < len(s.units); start = end {
		end = s.cut(start)
		piece := styled{units: s.units[start:end]}
		for _, e := range s.entities {
			if from, to := max(e.Offset, start), min(e.Offset+e.Length, end); from < to {
				piece.entities = append(piece.entities, entity{e.Type, from - start, to - from})
			}
		}
		if strings.TrimSpace(piece.String()) != "" {
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

func (s *styled) cut(start int) int {
	end := start + maxMessage
	if end >= len(s.units) {
		return len(s.units)
	}
	for _, gap := range []uint16{'\n', ' '} {
		for i := end - 1; i > start+maxMessage/2; i-- {
			if s.units[i] == gap {
				return i + 1
			}
		}
	}
	if secondHalf := s.units[end]&0xfc00 == 0xdc00; secondHalf {
		return end - 1
	}
	return end
}

func fromMarkdown(markdown string) (s styled) {
	source := []byte(markdown)
	s.node(parser.New().Parse(source), source, "")
	if strings.TrimSpace(s.String()) == "" {
		s = styled{}
		s.write(markdown)
	}
	slices.SortStableFunc(s.entities, func(a, b entity) int { return a.Offset - b.Offset })
	return s
}

func (s *styled) node(n ast.Node, source []byte, indent string) {
	if _, block := n.(ast.BlockNode); block && n.PreviousSibling() != nil {
		if indent == "" && n.Kind() != ast.KindListItem {
			s.write("\n")
		}
		s.write("\n" + indent)
	}
	start, style, after := len(s.units), "", ""
	switch n := n.(type) {
	case *ast.Text:
		if s.write(n.Value.Value(source)); n.SoftLineBreak() || n.HardLineBreak() {
			s.write("\n" + indent)
		}
	case *ast.AutoLink:
		s.write(n.Label.Str(source))
	case *ast.RawHTML:
		s.write(n.Value.Str(source))
	case *ast.HTMLBlock:
		s.write(n.Value.Str(source))
	case *ast.CodeBlock:
		s.write(strings.TrimSuffix(n.Value.Str(source), "\n"))
		style = "pre"
	case *ast.CodeSpan:
		s.write(n.Value.Value(source))
		style = "code"
	case *ast.Heading, *ast.Strong:
		style = "bold"
	case *ast.Emphasis:
		style = "italic"
	case *ast.Blockquote:
		s.write("> ")
	case *ast.ThematicBreak:
		s.write("⸻")
	// A link never hides where it goes.
	case *ast.Link:
		after = " (" + n.Destination.Value(source) + ")"
	case *ast.Image:
		after = " (" + n.Destination.Value(source) + ")"
	case *ast.ListItem:
		s.write(bullet(n))
		indent += "  "
	}
	for child := n.FirstChild(); child != nil; child = child.NextSibling() {
		s.node(child, source, indent)
	}
	if style != "" {
		s.mark(style, start)
	}
	s.write(after)
}

func bullet(item ast.Node) string {
	list, ok := item.Parent().(*ast.List)
	if !ok || !list.IsOrdered() {
		return "• "
	}
	number := list.Start
	for before := item.PreviousSibling(); before != nil; before = before.PreviousSibling() {
		number++
	}
	return fmt.Sprint(number, ". ")
}
