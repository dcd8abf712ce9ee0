package markdown

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
)

// maxOpen bounds the text that is parsed again for each frame. A longer block is drawn in parts.
const maxOpen = 16 << 10

// Stream turns a reply into rows as it arrives. The zero value is ready for use.
type Stream struct {
	open    source // the text whose rows may still change
	started bool
}

// Write adds text, and returns the rows that nothing to come can change.
func (s *Stream) Write(text string, width int) []string {
	if !s.started {
		text = strings.TrimLeft(text, "\r\n")
		s.started = text != ""
	}
	var rows []string
	for text != "" {
		part := text[:min(len(text), maxOpen/2)]
		text = text[len(part):]
		s.open = append(s.open, part...)
		if strings.Contains(part, "\n") {
			rows = append(rows, s.settle(width)...)
		}
		if len(s.open) > maxOpen {
			rows = append(rows, s.cut(s.overflow(), width)...)
		}
	}
	return rows
}

// Open returns the rows, as they stand, that Write has not yet returned.
func (s *Stream) Open(width int) []string { return s.open.render(width) }

// Close returns the last rows, and readies the stream for another reply.
func (s *Stream) Close(width int) []string {
	rows := s.Open(width)
	*s = Stream{}
	return rows
}

// settle draws all but the last block, list item or line of code. Only whole
// lines are considered, since a line's start does not tell what it is.
func (s *Stream) settle(width int) []string {
	lines := s.open[:s.open.lineStart(len(s.open))]
	last := lines.parse().LastChild()
	switch block := last.(type) {
	case nil:
		return nil
	case *ast.List:
		last = block.LastChild()
	case *ast.FencedCodeBlock:
		if code := block.Lines(); code.Len() > 1 {
			fence := slices.Clone(lines[lines.lineStart(block.Pos()):lines.lineStart(code.At(0).Start)])
			rows := s.cut(lines.lineStart(code.At(code.Len()-1).Start), width)
			s.open = append(fence, s.open...)
			return rows
		}
	}
	return s.cut(lines.gapStart(last), width)
}

// overflow returns where to cut a block that has grown too long: after a line, a word or a character.
func (s *Stream) overflow() int {
	for _, separator := range []byte("\n ") {
		if i := bytes.LastIndexByte(s.open, separator); i > len(s.open)/2 {
			return i + 1
		}
	}
	end := len(s.open) - 1
	for end > len(s.open)-utf8.UTFMax && !utf8.RuneStart(s.open[end]) {
		end--
	}
	return end
}

func (s *Stream) cut(end, width int) []string {
	rows := s.open[:end].render(width)
	s.open = s.open[end:]
	return rows
}
