package styled

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Diff lays out a unified diff in colour, with line numbers in place of its
// hunk headers. Lines that belong to no hunk, such as a note on a binary file,
// are kept. The signs stay, so it reads the same without colour.
func Diff(width int, diff string) []string { return layOutDiff(width, diff, true) }

// Changes is [Diff] without the unchanged lines around each change.
func Changes(width int, diff string) []string { return layOutDiff(width, diff, false) }

func layOutDiff(width int, diff string, context bool) []string {
	var (
		rows    []string
		h       hunk
		oldName string
		headed  bool // a "diff --git" line has named the file
	)
	head := func(name string) {
		if len(rows) > 0 {
			rows = append(rows, "")
		}
		rows, h = append(rows, Break(width, Exact(Bold, name)...)...), hunk{}
	}
	lines := slices.Collect(strings.Lines(diff))
	for i, line := range lines {
		line = strings.TrimSuffix(line, "\n")
		next, startsHunk := parseHunk(line)
		switch {
		case h.takes(line) && line[0] == ' ' && !context:
			h.advance(line)
		case h.takes(line):
			rows = append(rows, h.rows(width, line)...)
		case startsHunk:
			if h != (hunk{}) && context {
				rows = append(rows, Faint.Paint("   ⋮"))
			}
			h = next
			h.crlf = h.keepsCRLF(lines[i+1:])
		case strings.HasPrefix(line, gitHeader):
			head(gitHeading(line[len(gitHeader):]))
			headed = true
		case strings.HasPrefix(line, "--- "):
			oldName = line[4:]
		case strings.HasPrefix(line, "+++ "):
			if !headed {
				head(heading(oldName, line[4:]))
			}
			headed = false
		default:
			rows = append(rows, Wrap(width, Exact(Normal, line)...)...)
		}
	}
	return rows
}

const gitHeader = "diff --git "

// gitHeading returns x for "a/x b/x", and any other pair of names as it is.
func gitHeading(names string) string {
	if name := strings.TrimPrefix(names[:len(names)/2], "a/"); names == "a/"+name+" b/"+name {
		return name
	}
	return names
}

func heading(oldName, newName string) string {
	switch {
	case oldName == "/dev/null":
		return strings.TrimPrefix(newName, "b/") + " (new)"
	case newName == "/dev/null":
		return strings.TrimPrefix(oldName, "a/") + " (deleted)"
	case strings.HasPrefix(oldName, "a/"):
		return strings.TrimPrefix(newName, "b/")
	}
	return newName
}

// span is one side of a hunk: the number of its next line, and how many are left.
type span struct{ line, left int }

func (s *span) take() int {
	s.line++
	s.left--
	return s.line - 1
}

// hunk counts its lines, so that a removed "-- x" is never taken for a file's header.
type hunk struct {
	old, new span
	crlf     bool
}

func parseHunk(line string) (hunk, bool) {
	fields := strings.SplitN(line, " ", 4)
	if len(fields) < 4 || fields[0] != "@@" {
		return hunk{}, false
	}
	before, oldOK := parseSpan(strings.TrimPrefix(fields[1], "-"))
	after, newOK := parseSpan(strings.TrimPrefix(fields[2], "+"))
	return hunk{old: before, new: after}, oldOK && newOK
}

func parseSpan(field string) (span, bool) {
	start, count, counted := strings.Cut(field, ",")
	if !counted {
		count = "1"
	}
	line, startErr := strconv.Atoi(start)
	left, countErr := strconv.Atoi(count)
	return span{line, left}, startErr == nil && countErr == nil
}

func (h *hunk) takes(line string) bool {
	return (h.old.left > 0 || h.new.left > 0) && strings.IndexAny(line, "+- ") == 0
}

// keepsCRLF reports whether the hunk, which lines start with, edits a file with
// CRLF line ends and keeps to them. Only then is a CR not worth showing.
func (h hunk) keepsCRLF(lines []string) bool {
	if h.old.left == 0 {
		return false
	}
	for _, line := range lines {
		if !h.takes(line) {
			break
		}
		if !strings.HasSuffix(line, "\r\n") {
			return false
		}
		h.advance(line)
	}
	return true
}

// advance counts a line, and returns its style and number.
func (h *hunk) advance(line string) (Style, int) {
	switch line[0] {
	case '+':
		return Green, h.new.take()
	case '-':
		return Red, h.old.take()
	}
	h.old.take()
	return Normal, h.new.take()
}

func (h *hunk) rows(width int, line string) []string {
	style, number := h.advance(line)
	if h.crlf {
		line = strings.TrimSuffix(line, "\r")
	}
	gutter := Faint.Paint(fmt.Sprintf("%4d ", number)) + style.Paint(line[:1]+" ")
	return Hang(gutter, Break(width-Width(gutter), Exact(style, line[1:])...))
}
