package tui

import (
	"github.com/gdamore/tcell/v2"

	"github.com/squadplane/squad/console/internal/render"
)

const (
	border = render.Dim
	// openTab is the section on screen.
	openTab = render.Accent | render.Bold | render.Underline
)

// span takes text that is already clean.
func span(style render.Style, text string) render.Span { return render.Span{Text: text, Style: style} }

func line(spans ...render.Span) render.Row { return spans }

// wrap cleans text, and wraps it between words.
func wrap(style render.Style, text string, width int) []render.Row {
	return render.Wrap(nil, nil, style, text, width)
}

// justify sets two rows at the ends of one, cutting the left to fit.
func justify(left, right render.Row, width int) render.Row {
	if right.Width() == 0 {
		return left.Cut(width)
	}
	right = right.Cut(width * 2 / 3)
	return append(left.Cut(width-right.Width()-1).Pad(width-right.Width()), right...)
}

func (c *canvas) style(s render.Style) tcell.Style {
	look := c.theme.Look(s)
	style := tcell.StyleDefault.Bold(look.Bold).Dim(look.Faint).Italic(look.Italic).Underline(look.Underline).StrikeThrough(look.Strike)
	if look.Color >= 0 {
		style = style.Foreground(tcell.PaletteColor(look.Color))
	}
	return style
}

// highlight shades a selected cell. If the terminal's background is unknown, only reverse video is sure to
// show. That turns each text colour into a background, so only warnings keep their colour.
func (c *canvas) highlight(style tcell.Style) tcell.Style {
	switch c.theme {
	case render.Dark:
		return style.Background(tcell.PaletteColor(237))
	case render.Light:
		return style.Background(tcell.PaletteColor(253))
	}
	switch style {
	case c.style(render.Amber), c.style(render.Yellow), c.style(render.Red):
		return style.Reverse(true)
	}
	return tcell.StyleDefault.Reverse(true)
}
