package styled

import (
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"marex/internal/plain"
)

const tabWidth = 4

// Wrap lays prose out in rows of at most width columns, breaking at spaces
// where it can. It returns at least one row.
func Wrap(width int, spans ...Span) []string { return layOut(width, true, spans) }

// Break is like [Wrap] for code: it breaks at the edge, and keeps every space.
func Break(width int, spans ...Span) []string { return layOut(width, false, spans) }

// Clip returns the start of the spans as one row, with an ellipsis if more follows.
func Clip(width int, spans ...Span) string {
	var row strings.Builder
	for _, span := range spans {
		row.WriteString(span.Style.Paint(span.Text))
	}
	return ansi.Truncate(row.String(), width, "…")
}

// Hang puts the row fragment first before the first of rows, and as many spaces before the others.
func Hang(first string, rows []string) []string {
	prefix, indent := first, strings.Repeat(" ", Width(first))
	for i, row := range rows {
		if row != "" || i == 0 {
			rows[i] = prefix + row
		}
		prefix = indent
	}
	return rows
}

// Prefix puts a row fragment before each of rows.
func Prefix(prefix string, rows []string) []string {
	for i, row := range rows {
		rows[i] = prefix + row
	}
	return rows
}

// Pad fills a row with spaces up to width columns.
func Pad(row string, width int) string { return row + strings.Repeat(" ", max(0, width-Width(row))) }

// Width returns how many columns a row takes.
func Width(row string) int { return ansi.StringWidthWc(row) }

// Next returns the first character of a non-empty s, as a reader would count,
// and its columns. Terminals disagree on emoji sequences; it gives the greater
// width, so that no row can run past the edge and lose its end.
func Next(s string) (char string, width int) {
	if s[0] < utf8.RuneSelf && (len(s) == 1 || s[1] < utf8.RuneSelf) {
		return s[:1], 1
	}
	char, width = ansi.FirstGraphemeCluster(s, ansi.GraphemeWidth)
	return char, max(width, Width(char))
}

type cell struct {
	char  string
	width int
	style Style
}

// layout gathers cells into rows.
type layout struct {
	width    int
	atSpaces bool
	rows     []string
	cells    []cell // the open row
	used     int    // its columns
	wrapped  bool   // whether it continues the row before
}

func layOut(width int, atSpaces bool, spans []Span) []string {
	l := layout{width: max(width, 2), atSpaces: atSpaces}
	for _, span := range spans {
		for text := plain.Text(span.Text); text != ""; {
			char, columns := Next(text)
			text = text[len(char):]
			switch char {
			case "\n":
				l.close(len(l.cells), false)
			case "\t":
				for range tabWidth - l.used%tabWidth {
					l.add(cell{" ", 1, span.Style})
				}
			default:
				l.add(cell{char, columns, span.Style})
			}
		}
	}
	l.close(len(l.cells), false)
	return l.rows
}

func (l *layout) add(c cell) {
	gap := l.atSpaces && c.char == " "
	for len(l.cells) > 0 && l.used+c.width > l.width {
		end := len(l.cells)
		if l.atSpaces && !gap {
			end = l.lastWord()
		}
		l.close(end, true)
	}
	if gap && l.wrapped && len(l.cells) == 0 {
		return
	}
	l.cells = append(l.cells, c)
	l.used += c.width
}

// lastWord returns where the open row's last word starts, or the row's end if it has only one.
func (l *layout) lastWord() int {
	for i := len(l.cells); i > 1; i-- {
		if l.cells[i-1].char == " " {
			return i
		}
	}
	return len(l.cells)
}

// close makes a row of the cells before end, and keeps the others for the next.
func (l *layout) close(end int, wrapped bool) {
	cells := l.cells[:end]
	for l.atSpaces && len(cells) > 0 && cells[len(cells)-1].char == " " {
		cells = cells[:len(cells)-1]
	}
	if len(cells) > 0 || !l.wrapped {
		l.rows = append(l.rows, paint(cells))
	}
	l.cells = append(l.cells[:0], l.cells[end:]...)
	l.used, l.wrapped = 0, wrapped
	for _, c := range l.cells {
		l.used += c.width
	}
}

func paint(cells []cell) string {
	var row, run strings.Builder
	for i, c := range cells {
		run.WriteString(c.char)
		if i == len(cells)-1 || cells[i+1].style != c.style {
			c.style.write(&row, run.String())
			run.Reset()
		}
	}
	return row.String()
}
