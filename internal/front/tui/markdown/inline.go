package markdown

import (
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/util"

	"marex/internal/front/tui/styled"
)

// inlines returns the text under parent. Entities are decoded here, before
// package styled makes the text safe, since "&#27;" spells a control character.
func (s source) inlines(parent ast.Node, style styled.Style) []styled.Span {
	var spans []styled.Span
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		switch n := n.(type) {
		case *ast.Text:
			value := n.Value(s)
			if !n.IsRaw() {
				value = util.UnescapePunctuations(util.ResolveEntityNames(util.ResolveNumericReferences(value)))
			}
			spans = append(spans, style.Of(strings.ReplaceAll(string(value), "\n", " ")))
			// Models end a line where they mean one to end.
			if n.SoftLineBreak() || n.HardLineBreak() {
				spans = append(spans, style.Of("\n"))
			}
		case *ast.CodeSpan:
			spans = append(spans, s.inlines(n, style|styled.Cyan)...)
		case *ast.Emphasis:
			emphasis := styled.Italic
			if n.Level > 1 {
				emphasis = styled.Bold
			}
			spans = append(spans, s.inlines(n, style|emphasis)...)
		case *ast.AutoLink:
			spans = append(spans, (style | styled.Underline).Of(string(n.URL(s))))
		case *ast.Link:
			spans = append(spans, s.link(n, string(n.Destination), style)...)
		case *ast.Image:
			spans = append(spans, s.link(n, string(n.Destination), style)...)
		}
	}
	return spans
}

// link shows where a link leads beside its label, unless they are the same.
func (s source) link(n ast.Node, destination string, style styled.Style) []styled.Span {
	label := s.inlines(n, style|styled.Underline)
	var text strings.Builder
	for _, span := range label {
		text.WriteString(span.Text)
	}
	if text.String() == destination {
		return label
	}
	return append(label, styled.Faint.Of(" ("+destination+")"))
}
