package markdown_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"marex/internal/front/tui/markdown"
	"marex/internal/plain"
)

const reply = "# Title\n\nSome **bold**, `a<b` and Vec<T> in [docs](http://x.test).\n\n" +
	"1. first item, which is long enough to wrap\n   - nested\n2. second\n\n> quoted\n\n" +
	"```go\nfunc f() {\n\n\treturn\n}\n```\n\n| Name | Use |\n|---|--:|\n| `a\\|b` | one two three four five six seven |\n\n---\nend"

func stream(text string, size, width int) []string {
	var (
		s    markdown.Stream
		rows []string
	)
	for part := range slices.Chunk([]byte(text), size) {
		rows = append(rows, s.Write(string(part), width)...)
	}
	return append(rows, s.Close(width)...)
}

func TestReplyIsTheSameHoweverItIsSplit(t *testing.T) {
	const want = `Title

Some bold, a<b and Vec<T> in
docs (http://x.test).

1. first item, which is long
   enough to wrap
   • nested
2. second

▏ quoted

func f() {

    return
}

Name  Use
────  ────────────────────────
a|b   one two three four five
      six seven

────────────────────────
end`
	for _, text := range []string{reply, strings.ReplaceAll(reply, "\n", "\r\n")} {
		for size := 1; size <= len(text); size++ {
			if got := ansi.Strip(strings.Join(stream(text, size, 30), "\n")); got != want {
				t.Fatalf("in parts of %d bytes:\n%s", size, got)
			}
		}
	}
}

func TestEntitiesCannotSpellControlCharacters(t *testing.T) {
	got := stream("&#27;[2J &#x202e; &rlm; &amp; <!-- seen -->", 3, 80)
	if want := []string{`\x1b[2J \u202e \u200f & <!-- seen -->`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLongBlocksSettleAsTheyArrive(t *testing.T) {
	for _, c := range []struct{ start, unit string }{{"```\n", "é\n"}, {"", "- é\n"}, {"", "é "}, {"", "é"}} {
		const count = 30_000
		var s markdown.Stream
		settled := strings.Count(strings.Join(s.Write(c.start+strings.Repeat(c.unit, count), 80), ""), "é")
		open := strings.Count(strings.Join(s.Close(80), ""), "é")
		if settled+open != count || open > count/3 {
			t.Errorf("%q: %d settled and %d open, of %d", c.unit, settled, open, count)
		}
	}
}

func FuzzStream(f *testing.F) {
	f.Add(reply, uint8(7))
	f.Add(strings.Repeat("> 1. ", 40)+"\x1b]0;x\a [a](\x9b) ```\n|\n|-\n|", uint8(0))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		for _, row := range stream(text, int(size)+1, 40) {
			if bare := ansi.Strip(row); plain.Line(bare) != bare {
				t.Fatalf("unsafe row %q", row)
			}
		}
	})
}
