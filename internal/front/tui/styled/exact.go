package styled

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"marex/internal/plain"
)

// Runs of white space longer than these are replaced by a count.
const (
	maxBlanks     = 64
	maxBlankLines = 2
)

// Exact returns text for a person to approve. Each character that cannot be
// seen is spelled out in reverse video, which also tells it from a typed
// backslash. Padding, which could push the rest out of sight, becomes a count.
func Exact(style Style, text string) []Span {
	var spans []Span
	kept := 0 // text before this is in spans
	for i := 0; i < len(text); {
		size, mark := next(text[i:])
		if mark != "" {
			spans = append(spans, style.Of(text[kept:i]), Reverse.Of(mark))
			kept = i + size
		}
		i += size
	}
	return append(spans, style.Of(text[kept:]))
}

// next measures the character or run of white space that text starts with, and
// returns what to show in its place, if anything.
func next(text string) (size int, mark string) {
	rest := strings.TrimLeft(text, " \t\n")
	if run := text[:len(text)-len(rest)]; run != "" {
		lines := strings.Count(run, "\n")
		switch {
		case lines > maxBlankLines+1:
			return len(run), fmt.Sprintf("\n[%d blank lines]\n", lines-1)
		case len(run)-lines <= maxBlanks:
			return len(run), ""
		case lines > 0:
			return len(run), fmt.Sprintf("\n[%d spaces]", len(run)-lines)
		}
		return len(run), fmt.Sprintf("[%d spaces]", len(run))
	}
	_, size = utf8.DecodeRuneInString(text)
	if shown := plain.Exact(text[:size]); shown != text[:size] {
		return size, shown
	}
	return size, ""
}

// ExactLine is [Exact] for a name or a phrase, in which a line feed or a tab is spelled out too.
func ExactLine(style Style, text string) []Span {
	return Exact(style, strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(text))
}
