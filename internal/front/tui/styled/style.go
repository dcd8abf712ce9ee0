// Package styled lays text out as rows for a terminal.
//
// Every row is made here from [Span] values, whose text passes through package
// plain on the way. The only escape sequences in a row are those of its styles.
package styled

import (
	"strings"

	"marex/internal/plain"
)

// Style is a set of attributes with at most one colour. The colours are those of
// the terminal's own palette, so they suit a light or a dark theme without asking
// which it is. Yellow is left out: it cannot be read on white.
type Style uint16

// The attributes and colours.
const (
	Bold Style = 1 << iota
	Faint
	Italic
	Underline
	Reverse
	Red
	Green
	Magenta
	Cyan

	// Normal is the terminal's default.
	Normal Style = 0
)

// Reset returns the terminal to the style [Normal]. It takes no room.
const Reset = "\x1b[m"

// codes holds the SGR parameter for each bit of a Style.
var codes = [...]string{"1", "2", "3", "4", "7", "31", "32", "35", "36"}

// Span is a piece of text, trusted or not, in one style.
type Span struct {
	Text  string
	Style Style
}

// Of returns text in the style s.
func (s Style) Of(text string) Span { return Span{text, s} }

// Paint returns text as part of one row, however wide.
func (s Style) Paint(text string) string {
	var row strings.Builder
	s.write(&row, plain.Line(text))
	return row.String()
}

func (s Style) write(row *strings.Builder, safe string) {
	if s == Normal || safe == "" {
		row.WriteString(safe)
		return
	}
	separator := "\x1b["
	for bit, code := range codes {
		if s&(1<<bit) != 0 {
			row.WriteString(separator + code)
			separator = ";"
		}
	}
	row.WriteString("m" + safe + Reset)
}
