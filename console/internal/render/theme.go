package render

import (
	"os"
	"strconv"
	"strings"
)

// Style is one ink, joined by | with any attributes. A Theme says how it looks.
type Style uint16

// The inks.
const (
	None Style = iota
	// Dim is for what matters less.
	Dim
	// Red is for failures and removed lines.
	Red
	// Green is for what is up, and added lines.
	Green
	// Yellow is for what nears a limit.
	Yellow
	// Amber is for what is blocked on the operator, and nothing else.
	Amber
	// Accent is for the operator's prompt, moves and the chosen item.
	Accent
	// Marked is for origin marks.
	Marked
	code
	keyword
	quotation
	number
	inks
)

// The attributes.
const (
	Bold Style = 1 << (iota + 4)
	Italic
	Underline
	Strike
)

// Ink returns the style without its attributes.
func (s Style) Ink() Style { return s & (Bold - 1) }

// Theme is a set of colours. The zero value has no colour and no attribute, as suits a pipe.
type Theme uint8

// The themes.
const (
	Unstyled Theme = iota
	// Mono has attributes but no colour.
	Mono
	// Auto takes the terminal's own colours, which suit whatever background it has.
	Auto
	Dark
	Light
)

// ThemeNamed returns the theme for a terminal: the one named, else Auto. NO_COLOR wins over the name.
func ThemeNamed(name string) Theme {
	switch name = strings.ToLower(strings.TrimSpace(name)); {
	case os.Getenv("NO_COLOR") != "" || name == "mono":
		return Mono
	case name == "dark":
		return Dark
	case name == "light":
		return Light
	}
	return Auto
}

// palettes contains indexes into the terminal's 256 colours; 0 stands for its default.
var palettes = [...][inks]uint8{
	Auto:  {Red: 1, Green: 2, Yellow: 3, Amber: 208, Accent: 6, Marked: 5, code: 6, keyword: 5, quotation: 2, number: 6},
	Dark:  {Dim: 245, Red: 203, Green: 114, Yellow: 227, Amber: 214, Accent: 80, Marked: 177, code: 152, keyword: 111, quotation: 150, number: 183},
	Light: {Dim: 242, Red: 160, Green: 28, Yellow: 100, Amber: 166, Accent: 30, Marked: 127, code: 24, keyword: 26, quotation: 22, number: 91},
}

// Look is how a style is drawn.
type Look struct {
	// Color is an index into the terminal's 256 colours, or -1 for its default.
	Color                                  int
	Bold, Faint, Italic, Underline, Strike bool
}

// Look returns how the theme draws a style.
func (t Theme) Look(s Style) Look {
	if t == Unstyled {
		return Look{Color: -1}
	}
	look := Look{
		Color: int(palettes[t][s.Ink()]),
		Bold:  s&Bold != 0, Italic: s&Italic != 0, Underline: s&Underline != 0, Strike: s&Strike != 0,
	}
	if look.Color == 0 {
		look.Color, look.Faint = -1, s.Ink() == Dim
		look.Bold = look.Bold || s.Ink() == Amber
	}
	return look
}

// ANSI returns a row as text and escape sequences, leaving the terminal in its default style.
func (t Theme) ANSI(row Row) string {
	var b strings.Builder
	unstyled := Look{Color: -1}
	last := unstyled
	for _, s := range row {
		if look := t.Look(s.Style); look != last && s.Text != "" {
			b.WriteString(look.sequence())
			last = look
		}
		b.WriteString(s.Text)
	}
	if last != unstyled {
		b.WriteString(unstyled.sequence())
	}
	return b.String()
}

func (l Look) sequence() string {
	s := "\x1b[0"
	for parameter, on := range [...]bool{1: l.Bold, 2: l.Faint, 3: l.Italic, 4: l.Underline, 9: l.Strike} {
		if on {
			s += ";" + strconv.Itoa(parameter)
		}
	}
	switch {
	case l.Color >= 8:
		s += ";38;5;" + strconv.Itoa(l.Color)
	case l.Color >= 0:
		s += ";3" + strconv.Itoa(l.Color)
	}
	return s + "m"
}
