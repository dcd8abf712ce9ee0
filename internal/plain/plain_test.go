package plain_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"marex/internal/plain"
)

func TestSpelling(t *testing.T) {
	for _, c := range []struct{ in, text, line, exact string }{
		{`a "b" \n 日本語 é`, `a "b" \n 日本語 é`, `a "b" \n 日本語 é`, `a "b" \n 日本語 é`},
		{"\x1b[2J\a\x7f", `\x1b[2J\a\x7f`, `\x1b[2J\a\x7f`, `\x1b[2J\a\x7f`},
		{"a\tb\r\nc\rd", "a\tb\nc\\rd", `a\tb\r\nc\rd`, `a\tb\r\nc\rd`},
		{"\u009b\x9b\ufffd", "\\u009b\\x9b\ufffd", "\\u009b\\x9b\ufffd", "\\u009b\\x9b\ufffd"},
		{"\u202e\u2066\u061c\u2028", `\u202e\u2066\u061c\u2028`, `\u202e\u2066\u061c\u2028`, `\u202e\u2066\u061c\u2028`},
		{"می\u200cروم", "می\u200cروم", "می\u200cروم", `می\u200cروم`},
		{"\u00a0\u3164\ufe0f\U000e0041", "\u00a0\u3164\ufe0f\U000e0041", "\u00a0\u3164\ufe0f\U000e0041", `\u00a0\u3164\ufe0f\U000e0041`},
	} {
		if got := plain.Text(c.in); got != c.text {
			t.Errorf("Text(%q) = %q, want %q", c.in, got, c.text)
		}
		if got := plain.Line(c.in); got != c.line {
			t.Errorf("Line(%q) = %q, want %q", c.in, got, c.line)
		}
		if got := plain.Exact(c.in); got != c.exact {
			t.Errorf("Exact(%q) = %q, want %q", c.in, got, c.exact)
		}
	}
}

func FuzzWriter(f *testing.F) {
	for _, seed := range []string{"a\r\nb\r", "\r\r\n\x80", "日本\u202e語🙂", "\x1b]52;c;aGk=\a", "\xe2\x80", "\xf0\x9f\r\n\xc2\x9b"} {
		for size := range uint8(5) {
			f.Add(seed, size)
		}
	}
	f.Fuzz(func(t *testing.T, in string, size uint8) {
		var out strings.Builder
		w := plain.NewWriter(&out)
		for rest := in; rest != ""; {
			n := min(int(size)+1, len(rest))
			if _, err := w.Write([]byte(rest[:n])); err != nil {
				t.Fatal(err)
			}
			rest = rest[n:]
		}
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
		got := out.String()
		if want := plain.Text(in); got != want {
			t.Fatalf("streamed %q, whole %q", got, want)
		}
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool {
			return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control)
		}) {
			t.Fatalf("unsafe output %q", got)
		}
	})
}
