package editor

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"marex/internal/front/tui/styled"
	"marex/internal/plain"
)

// glyph is one character as drawn. The end of a line or of the text is an empty one.
type glyph struct {
	offset int
	shown  string
	width  int
}

type row []glyph

func (r row) width() (columns int) {
	for _, g := range r {
		columns += g.width
	}
	return columns
}

// View draws at most height rows around the cursor, and says where in them it is.
func (e *Editor) View(width, height int) ([]string, tea.Position) {
	rows, cursor := e.layOut(width)
	top := max(0, min(cursor.Y-height/2, len(rows)-height))
	var drawn []string
	for _, r := range rows[top:min(len(rows), top+max(height, 1))] {
		var line strings.Builder
		for _, g := range r {
			line.WriteString(g.shown)
		}
		drawn = append(drawn, line.String())
	}
	cursor.Y -= top
	return drawn, cursor
}

// MoveRow moves the cursor down by so many drawn rows, or up if negative.
// It reports false if there is no such row.
func (e *Editor) MoveRow(by, width int) bool {
	rows, cursor := e.layOut(width)
	y := cursor.Y + by
	if y < 0 || y >= len(rows) {
		return false
	}
	x := 0
	for _, g := range rows[y] {
		if x <= cursor.X {
			e.cursor = g.offset
		}
		x += g.width
	}
	return true
}

// layOut wraps the text near the cursor at spaces, leaving the last column to the cursor.
func (e *Editor) layOut(width int) (rows []row, cursor tea.Position) {
	var (
		open row
		used int
	)
	offset := e.windowStart()
	for rest := string(e.text[offset:e.windowEnd()]); rest != ""; {
		char, columns := styled.Next(rest)
		g := e.draw(glyph{offset, char, columns})
		offset, rest = offset+len(char), rest[len(char):]
		if len(open) > 0 && used+g.width >= width {
			end := lastWord(open)
			rows, open = append(rows, open[:end]), slices.Clone(open[end:])
			used = open.width()
		}
		open, used = append(open, g), used+g.width
		if char == "\n" {
			rows, open, used = append(rows, open), nil, 0
		}
	}
	rows = append(rows, append(open, glyph{offset: offset}))
	for y, r := range rows {
		if i := slices.IndexFunc(r, func(g glyph) bool { return g.offset >= e.cursor }); i >= 0 {
			return rows, tea.Position{X: r[:i].width(), Y: y}
		}
	}
	return rows, cursor
}

func (e *Editor) draw(g glyph) glyph {
	switch safe := plain.Line(g.shown); {
	case e.Masked:
		g.shown, g.width = "•", 1
	case g.shown == "\n":
		g.shown, g.width = "", 0
	case g.shown == "\t":
		g.shown, g.width = "    ", 4
	case safe != g.shown:
		g.shown, g.width = styled.Reverse.Paint(safe), styled.Width(safe)
	}
	return g
}

func lastWord(r row) int {
	for i := len(r); i > len(r)/2; i-- {
		if r[i-1].shown == " " {
			return i
		}
	}
	return len(r)
}

// windowStart returns the start of the first line within reach, or of a
// character where the line is longer than that.
func (e *Editor) windowStart() int {
	if e.cursor <= reach {
		return 0
	}
	start := e.cursor - reach
	if i := bytes.IndexByte(e.text[start:e.cursor-reach/2], '\n'); i >= 0 {
		return start + i + 1
	}
	// A start that moves in steps keeps the rows still while one types.
	return e.runeStart(start - start%reach)
}

func (e *Editor) windowEnd() int { return e.runeStart(min(len(e.text), e.cursor+reach)) }

func (e *Editor) runeStart(offset int) int {
	for limit := min(len(e.text), offset+utf8.UTFMax); offset < limit && !utf8.RuneStart(e.text[offset]); {
		offset++
	}
	return offset
}
