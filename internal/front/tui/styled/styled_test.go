package styled_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"marex/internal/front/tui/styled"
	"marex/internal/plain"
)

func want(t *testing.T, rows []string, text ...string) {
	t.Helper()
	if got := strings.Split(ansi.Strip(strings.Join(rows, "\n")), "\n"); !slices.Equal(got, text) {
		t.Errorf("got  %q\nwant %q", got, text)
	}
}

func TestWrap(t *testing.T) {
	want(t, styled.Wrap(7, styled.Normal.Of("one two th"), styled.Bold.Of("ree abcdefghij \n\n日本語です")),
		"one two", "three", "abcdefg", "hij", "", "日本語", "です")
	want(t, styled.Break(6, styled.Normal.Of("a\tb   c")), "a   b ", "  c")
}

func TestEachRowClosesItsStyles(t *testing.T) {
	got := styled.Wrap(3, (styled.Bold | styled.Red).Of("ab cd"))
	if !slices.Equal(got, []string{"\x1b[1;31mab\x1b[m", "\x1b[1;31mcd\x1b[m"}) {
		t.Errorf("got %q", got)
	}
}

func TestExact(t *testing.T) {
	text := "ls\u200b\r" + strings.Repeat(" ", 900) + "; a" + strings.Repeat(" \n", 51) + "b\n\n  c\u202e"
	want(t, styled.Break(80, styled.Exact(styled.Normal, text)...),
		`ls\u200b\r[900 spaces]; a`, "[50 blank lines]", "b", "", `  c\u202e`)
}

func TestDiff(t *testing.T) {
	const diff = "--- a/q.sql\n+++ b/q.sql\n@@ -9,2 +9,2 @@\n keep\n--- comment\n+++ x\x1b\n@@ -40 +40 @@\n-old\n+a line that wraps\n" +
		"--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-bye\nBinary file x\n"
	want(t, styled.Diff(20, diff),
		"q.sql", "   9   keep", "  10 - -- comment", `  10 + ++ x\x1b`, "   ⋮", "  40 - old", "  40 + a line that w", "       raps",
		"", "gone (deleted)", "   1 - bye", "Binary file x")
}

func TestChanges(t *testing.T) {
	const diff = "diff --git a/x y b/x y\nnew mode 100755\n--- a/x y\n+++ b/x y\n@@ -1,3 +1,2 @@\n a\n-b\n c\n"
	want(t, styled.Changes(20, diff), "x y", "new mode 100755", "   2 - b")
}

func TestDiffShowsLineEndsOnlyWhereTheyChange(t *testing.T) {
	want(t, styled.Diff(20, "@@ -1 +1 @@\n-a\r\n+b\r\n@@ -5 +5 @@\n-c\n+c\r\n"), "   1 - a", "   1 + b", "   ⋮", "   5 - c", `   5 + c\r`)
}

func FuzzLayout(f *testing.F) {
	f.Add("wide 日本語 👩‍👩‍👧 e\u0301 \x1b[31m\u202e\xff\ttab\r\n  next", uint8(3))
	f.Add("@@ -1,2 +1 @@\n-a\n\n+b\n--- x\n+++ y\n", uint8(0))
	f.Fuzz(func(t *testing.T, text string, extra uint8) {
		width := 8 + int(extra)
		squeeze := strings.NewReplacer(" ", "", "\t", "", "\n", "").Replace
		for _, rows := range [][]string{styled.Wrap(width, styled.Bold.Of(text)), styled.Break(width, styled.Bold.Of(text))} {
			if got := squeeze(strings.NewReplacer("\x1b[1m", "", "\x1b[m", "").Replace(strings.Join(rows, ""))); got != squeeze(plain.Text(text)) {
				t.Fatalf("%q became %q", text, got)
			}
		}
		for _, row := range styled.Diff(width, text) {
			if bare := ansi.Strip(row); plain.Exact(bare) != bare {
				t.Fatalf("unsafe row %q", row)
			}
		}
	})
}
