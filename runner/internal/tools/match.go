package tools

import (
	"bytes"
	"fmt"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
)

// matcher finds the lines that match a pattern. It is safe for concurrent use.
type matcher struct {
	re      *regexp.Regexp
	needles []needle
	// plain is set when a line that holds a needle is sure to match.
	plain     bool
	multiline bool
}

func newMatcher(args GrepArgs) (*matcher, error) {
	flags := "(?m)"
	if args.IgnoreCase {
		flags += "(?i)"
	}
	if args.Multiline {
		flags += "(?s)"
	}
	parsed, err := syntax.Parse(flags+args.Pattern, syntax.Perl)
	var re *regexp.Regexp
	if err == nil {
		re, err = regexp.Compile(flags + args.Pattern)
	}
	if err != nil {
		if _, plainErr := syntax.Parse(args.Pattern, syntax.Perl); plainErr != nil {
			err = plainErr // which does not quote the flags
		}
		return nil, fmt.Errorf("%w (the syntax is RE2, without look-around or backreferences; put \\ before a literal bracket)", err)
	}
	if !args.Multiline && needsNewline(parsed) {
		return nil, fmt.Errorf("the pattern %q holds a line break: set multiline to match across lines", args.Pattern)
	}
	m := &matcher{re: re, needles: needlesOf(parsed), multiline: args.Multiline}
	m.plain = parsed.Op == syntax.OpLiteral && parsed.Flags&syntax.FoldCase == 0 && len(m.needles) == 1 &&
		string(m.needles[0].text) == string(parsed.Rune) && !slices.Contains(parsed.Rune, '\r')
	return m, nil
}

func needsNewline(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpLiteral:
		return slices.Contains(re.Rune, '\n')
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return slices.ContainsFunc(re.Sub, needsNewline)
	}
	return false
}

// lines yields the start and end of each matching line of data, its ending
// included. Across lines, data must be a whole file with LF endings.
func (m *matcher) lines(data []byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		needles := m.needles
		if misleads(needles, data) {
			needles = nil
		}
		var next [maxNeedles]int // where each needle is next found
		for i, n := range needles {
			next[i] = n.index(data, 0)
		}
		for from := 0; from < len(data); {
			candidate := from
			if needles != nil {
				for i, n := range needles {
					if next[i] < from {
						next[i] = n.index(data, from)
					}
				}
				if candidate = slices.Min(next[:len(needles)]); candidate == len(data) {
					return
				}
			}
			if m.multiline {
				m.spannedLines(data, yield)
				return
			}
			start, end := lineAround(data, from, candidate)
			if (m.plain || m.re.Match(trimEnding(data[start:end]))) && !yield(start, end) {
				return
			}
			from = end
		}
	}
}

// spannedLines yields each line that a match touches, once.
func (m *matcher) spannedLines(data []byte, yield func(start, end int) bool) {
	// Unlike FindAll, this visits the matches without holding millions of them at once.
	// Each is a slice of data, so its capacity tells where it starts.
	from := 0
	m.re.ReplaceAllFunc(data, func(match []byte) []byte {
		first := cap(data) - cap(match)
		for last := first + max(0, len(match)-1); from <= last && last < len(data); {
			start, end := lineAround(data, from, max(from, first))
			if from = end; !yield(start, end) {
				from = len(data)
			}
		}
		return nil
	})
}

// lineAround returns the line that holds an offset, and that starts no earlier than from.
func lineAround(data []byte, from, offset int) (start, end int) {
	start, end = from+bytes.LastIndexByte(data[from:offset], '\n')+1, len(data)
	if newline := bytes.IndexByte(data[offset:], '\n'); newline >= 0 {
		end = offset + newline + 1
	}
	return start, end
}

// excerpt returns a line for showing: whole, or the part around its first match.
func (m *matcher) excerpt(line []byte) string {
	if line = trimEnding(line); len(line) <= grepLineBytes {
		return validText(line)
	}
	var start int
	if match := m.re.FindIndex(line); match != nil {
		start = len(cut(line, max(0, match[0]-grepLineBytes/4)))
	}
	return fmt.Sprintf("%s [cut: from byte %d of %d]", validText(cut(line[start:], grepLineBytes)), start+1, len(line))
}
