// Package plain makes untrusted text safe to print on a terminal.
//
// Whatever could move the cursor, start an escape sequence or reorder a line is
// spelled out as Go would quote it: \x1b, \r, \u202e. Bytes that are not UTF-8
// appear as \xff. Nothing is dropped, so the reader can see that it was there.
package plain

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text returns s with only line feeds and tabs left as control characters.
// A CRLF counts as a line feed.
func Text(s string) string {
	return spell(strings.ReplaceAll(s, "\r\n", "\n"), func(r rune) bool {
		return r != '\n' && r != '\t' && acts(r)
	})
}

// Line returns s as one line: like [Text], with line ends and tabs spelled out too.
func Line(s string) string { return spell(s, acts) }

// Exact is [Line] for text that a person is asked to approve. It also spells out
// what prose needs but a reader cannot see: joiners, variation selectors,
// fillers, and every space but the ASCII one.
func Exact(s string) string {
	return spell(s, func(r rune) bool { return acts(r) || unseen(r) })
}

// JSON returns compact JSON with the controls that JSON allows in a string escaped too. Its value is the same.
func JSON(data []byte) string {
	var out strings.Builder
	for _, r := range string(data) {
		if acts(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// acts reports whether a terminal may do something with r other than draw it.
func acts(r rune) bool {
	if r < 0xa0 {
		return r < ' ' || r > '~'
	}
	return unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// unseen reports whether r is drawn as nothing, or as a space that it is not.
func unseen(r rune) bool {
	const blankBraille = '\u2800'
	return r >= 0xa0 && (!unicode.IsPrint(r) || r == blankBraille ||
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point))
}

// spell quotes the invalid bytes of s and the runes that unsafe picks.
// It allocates nothing when there are none.
func spell(s string, unsafe func(rune) bool) string {
	var out []byte
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if r == utf8.RuneError && size == 1 || unsafe(r) {
			quoted := strconv.QuoteToASCII(s[i : i+size])
			out = append(out, s[copied:i]...)
			out = append(out, quoted[1:len(quoted)-1]...)
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return s
	}
	return string(append(out, s[copied:]...))
}
