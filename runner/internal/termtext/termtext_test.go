package termtext

import (
	"strings"
	"testing"
)

type buffer struct{ strings.Builder }

func (*buffer) Close() error { return nil }

// clean writes the text in pieces of that size.
func clean(text string, size int) (final, live string, redrawn bool) {
	var kept, shown buffer
	w := NewWriter(&kept, &shown)
	for ; text != ""; text = text[min(size, len(text)):] {
		_, _ = w.Write([]byte(text[:min(size, len(text))]))
	}
	w.Close()
	return kept.String(), shown.String(), w.Redrawn()
}

func TestWhatRemains(t *testing.T) {
	for _, c := range []struct {
		printed, want string
		redrawn       bool
	}{
		{"\x1b[1;31mFAIL\x1b[0m x\x1b(B\x1b[m\n", "FAIL x\n", false},
		{"\x1b]8;;file:///a\x1b\\a\x1b]8;;\x1b\\ \x1b]0;title\ab", "a b", false},
		{"dos\r\nlines\x1b[0m\r\x1b[K\n", "dos\r\nlines\r\n", false},
		{"\rfirst\n", "first\n", false},
		{"start\n 10%\r 50%\r100%\r", "start\n100%", true},
		{"⠋ work\x1b[2K\x1b[1G⠙ work\x1b[2K\x1b[Gdone\n", "done\n", true},
		{"top\na 1\nb 1\n\x1b[2Aa 2\nb 2\n", "top\na 2\nb 2\n", true},
		{"x\n\x1b[99999999999999999999Ay", "y", true},
		{"wait |\b/\bé\bok", "wait ok", true},
		{"\x1b]never ends\nnext \x1b\xff \x1b[1", "\x1b]never ends\nnext \x1b\xff \x1b[1", false},
		{strings.Repeat("long line\n", 9000) + "a\rb", strings.Repeat("long line\n", 9000) + "b", true},
	} {
		for _, size := range []int{1, 3, 1 << 20} {
			if got, _, redrawn := clean(c.printed, size); got != c.want || redrawn != c.redrawn {
				t.Errorf("%.80q in pieces of %d: got %.80q, %v", c.printed, size, got, redrawn)
			}
		}
	}
	if _, live, _ := clean("\x1b[32m1%\r2%\x1b[0m", 1); live != "1%\r2%" {
		t.Errorf("live output is %q", live)
	}
}

func FuzzWriter(f *testing.F) {
	f.Add("a\x1b[2Ab\r\nc\rd\b\x1b]0;t\a\x1b(B")
	f.Fuzz(func(t *testing.T, text string) {
		whole, _, _ := clean(text, len(text))
		if split, _, _ := clean(text, 1); len(text) < reach && split != whole || len(whole) > len(text) {
			t.Errorf("%q whole, and %q in pieces", whole, split)
		}
		if !strings.ContainsAny(text, "\x1b\r\b") && whole != text {
			t.Errorf("plain text became %q", whole)
		}
	})
}
