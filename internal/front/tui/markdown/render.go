// Package markdown draws a model's Markdown as terminal rows while it streams in.
//
// It uses goldmark's parser without its extensions, whose package init every
// marex command would pay for. HTML and link definitions are not parsed: they
// show as the text that they are, so nothing in a reply is hidden.
package markdown

import (
	"bytes"
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"marex/internal/front/tui/styled"
)

// minWidth is the narrowest that nested quotes and lists may make their content.
const minWidth = 12

var blockParser = sync.OnceValue(func() parser.Parser {
	return newParser(
		parser.NewSetextHeadingParser(), parser.NewThematicBreakParser(),
		parser.NewListParser(), parser.NewListItemParser(),
		parser.NewCodeBlockParser(), parser.NewATXHeadingParser(),
		parser.NewFencedCodeBlockParser(), parser.NewBlockquoteParser(),
		parser.NewParagraphParser())
})

func newParser(blocks ...parser.BlockParser) parser.Parser {
	options := []parser.Option{parser.WithInlineParsers(
		util.Prioritized(parser.NewCodeSpanParser(), 0), util.Prioritized(parser.NewLinkParser(), 1),
		util.Prioritized(parser.NewAutoLinkParser(), 2), util.Prioritized(parser.NewEmphasisParser(), 3))}
	for priority, block := range blocks {
		options = append(options, parser.WithBlockParsers(util.Prioritized(block, priority)))
	}
	return parser.NewParser(options...)
}

// source is Markdown text, which the nodes parsed from it point into.
type source []byte

func (s source) parse() ast.Node { return blockParser().Parse(text.NewReader(s)) }

func (s source) render(width int) []string { return s.blocks(s.parse(), width) }

// blocks draws the children of parent, with a gap wherever the text has one.
func (s source) blocks(parent ast.Node, width int) []string {
	var rows []string
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		mayGap := n.PreviousSibling() != nil || parent.Kind() == ast.KindDocument
		if mayGap && s.gapStart(n) < s.lineStart(n.Pos()) {
			rows = append(rows, "")
		}
		rows = append(rows, s.block(n, width)...)
	}
	return rows
}

func (s source) lineStart(pos int) int {
	return bytes.LastIndexByte(s[:min(max(pos, 0), len(s))], '\n') + 1
}

// gapStart returns where the blank lines before a block start.
func (s source) gapStart(n ast.Node) int {
	start := s.lineStart(n.Pos())
	for start > 0 {
		previous := s.lineStart(start - 1)
		if !util.IsBlank(s[previous:start]) {
			break
		}
		start = previous
	}
	return start
}

func (s source) block(n ast.Node, width int) []string {
	switch n := n.(type) {
	case *ast.Heading:
		style := styled.Bold
		if n.Level == 1 {
			style |= styled.Underline
		}
		return styled.Wrap(width, s.inlines(n, style)...)
	case *ast.ThematicBreak:
		return []string{styled.Faint.Paint(strings.Repeat("─", min(width, 24)))}
	case *ast.FencedCodeBlock:
		return s.code(n, string(n.Language(s)), width)
	case *ast.CodeBlock:
		return s.code(n, "", width)
	case *ast.List:
		return s.blocks(n, width)
	case *ast.Blockquote:
		if width < minWidth {
			return s.blocks(n, width)
		}
		return styled.Prefix(styled.Faint.Paint("▏ "), s.blocks(n, width-2))
	case *ast.ListItem:
		return s.item(n, width)
	}
	if rows, ok := table(s.lines(n), width); ok {
		return rows
	}
	return styled.Wrap(width, s.inlines(n, styled.Normal)...)
}

// item draws a list item under its own number, which needs no knowledge of the items before it.
func (s source) item(n *ast.ListItem, width int) []string {
	marker := "• "
	if list, ok := n.Parent().(*ast.List); ok && list.IsOrdered() {
		number, _, _ := bytes.Cut(s[min(max(n.Pos(), 0), len(s)):], []byte{list.Marker})
		marker = string(bytes.TrimSpace(number)) + ". "
	}
	marker = styled.Normal.Paint(marker)
	if width-styled.Width(marker) < minWidth {
		return s.blocks(n, width)
	}
	rows := s.blocks(n, width-styled.Width(marker))
	if len(rows) == 0 {
		rows = []string{""}
	}
	return styled.Hang(marker, rows)
}

// code draws a code block with nothing beside it, so that it can be copied from the screen.
func (s source) code(n ast.Node, language string, width int) []string {
	var rows []string
	for _, line := range s.lines(n) {
		style := styled.Cyan
		if language == "diff" {
			style = diffStyle(line)
		}
		rows = append(rows, styled.Break(width, style.Of(line))...)
	}
	return rows
}

func diffStyle(line string) styled.Style {
	switch {
	case strings.HasPrefix(line, "+"):
		return styled.Green
	case strings.HasPrefix(line, "-"):
		return styled.Red
	}
	return styled.Normal
}

func (s source) lines(n ast.Node) []string {
	lines := make([]string, n.Lines().Len())
	for i := range lines {
		segment := n.Lines().At(i)
		lines[i] = strings.TrimRight(string(segment.Value(s)), "\r\n")
	}
	return lines
}
