package markdown

import (
	"slices"
	"strings"
	"sync"

	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"

	"marex/internal/front/tui/styled"
)

const (
	columnGap = "  "
	minColumn = 4
)

var cellParser = sync.OnceValue(func() parser.Parser { return newParser(parser.NewParagraphParser()) })

// table draws a paragraph whose second line is a row of dashes. It reports false
// for any other paragraph, and for a table with too many columns to fit.
func table(lines []string, width int) ([]string, bool) {
	if len(lines) < 2 || !isDelimiter(lines[1]) {
		return nil, false
	}
	grid := [][][]styled.Span{cells(lines[0], styled.Bold)}
	for _, line := range lines[2:] {
		grid = append(grid, cells(line, styled.Normal))
	}
	widths, ok := fit(grid, width)
	if !ok {
		return nil, false
	}
	rule := make([]string, len(widths))
	for i, w := range widths {
		rule[i] = strings.Repeat("─", w)
	}
	rows := append(sideBySide(grid[0], widths), styled.Faint.Paint(strings.Join(rule, columnGap)))
	for _, record := range grid[1:] {
		rows = append(rows, sideBySide(record, widths)...)
	}
	return rows, true
}

func isDelimiter(line string) bool {
	return strings.Trim(line, "|:- \t") == "" && strings.Contains(line, "|") && strings.Contains(line, "-")
}

// cells splits a line at the pipes that are not escaped.
func cells(line string, style styled.Style) [][]styled.Span {
	const escapedPipe = "\n" // cannot be in a line
	line = strings.ReplaceAll(strings.TrimSpace(line), `\|`, escapedPipe)
	var record [][]styled.Span
	for field := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(line, "|"), "|"), "|") {
		cell := source(strings.TrimSpace(strings.ReplaceAll(field, escapedPipe, "|")))
		var spans []styled.Span
		if paragraph := cellParser().Parse(text.NewReader(cell)).FirstChild(); paragraph != nil {
			spans = cell.inlines(paragraph, style)
		}
		record = append(record, spans)
	}
	return record
}

// fit gives each column the width of its widest cell, then narrows the widest until all fit.
func fit(grid [][][]styled.Span, width int) ([]int, bool) {
	var widths []int
	for _, record := range grid {
		for i, cell := range record {
			if i == len(widths) {
				widths = append(widths, minColumn)
			}
			for _, row := range styled.Wrap(width, cell...) {
				widths[i] = max(widths[i], styled.Width(row))
			}
		}
	}
	room := width - len(columnGap)*(len(widths)-1)
	if room < minColumn*len(widths) {
		return nil, false
	}
	for _, w := range widths {
		room -= w
	}
	for ; room < 0; room++ {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	return widths, true
}

func sideBySide(record [][]styled.Span, widths []int) []string {
	var rows []string
	left := 0
	for i, cell := range record {
		for y, part := range styled.Wrap(widths[i], cell...) {
			if y == len(rows) {
				rows = append(rows, "")
			}
			rows[y] = styled.Pad(rows[y], left) + part
		}
		left += widths[i] + len(columnGap)
	}
	return rows
}
