package tools

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"pgregory.net/rapid"
)

func TestEditSplicesBytes(t *testing.T) {
	for name, c := range map[string]struct {
		before string
		args   EditArgs
		after  string
	}{
		"Latin-1":                {"caf\xe9 = 1\r\n\xff", editing("= 1", "= 2"), "caf\xe9 = 2\r\n\xff"},
		"Shift JIS":              {"\x93\xfa\x96\x7b\nx\n", editing("x\n", "y\nz\n"), "\x93\xfa\x96\x7b\ny\nz\n"},
		"UTF-8 with a stray":     {"é \xff a", editing("a", "é"), "é \xff é"},
		"no final newline":       {"a\nb", editing("a", "c"), "c\nb"},
		"mixed endings":          {"a\r\nb\nc\r\nd\n", editing("a\nb\nc\nd", "a\nB\nc\nd"), "a\r\nB\nc\r\nd\n"},
		"each line's own ending": {"x\r\nx\n", editingAll("x", "y\nz"), "y\r\nz\r\ny\nz\n"},
		"starts at a CRLF":       {"a\r\nb\r\n", editing("\nb", ""), "a\r\n"},
		"CRLF text, LF file":     {"a\nb\n", editing("a\r\nb", "c\r\nd"), "c\nd\n"},
		"CRLF asked to be LF":    {"a\r\nb\r\n", editingAll("\r\n", "\n"), "a\nb\n"},
		"CRLF in new text only":  {"a\r\n", editing("a", "b\r\nc"), "b\r\nc\r\n"},
		"no expansion":           {"a", editing("a", `$1 \1 $&`), `$1 \1 $&`},
		"mark in old_string":     {"\uFEFFa", editing("\uFEFFa", "\uFEFFb"), "\uFEFFb"},
		"all, growing":           {"aaa", editingAll("a", "aa"), "aaaaaa"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTree(t, "f", c.before)
			w.run("f", c.args)
			w.holds("f", c.after)
		})
	}
}

func TestEditRefusesAndSaysWhatToDo(t *testing.T) {
	for words, c := range map[string]struct {
		before string
		args   EditArgs
	}{
		"read the file again":             {"a\n", editing("b", "c")},
		"2 times, at lines 1, 3: add":     {"a\nb\na\n", editing("a", "c")},
		"2 times, at lines 1, 1":          {"aaa", editing("aa", "c")},
		"line 2 differs from it only in":  {"x\n\tif a {\n", editing("    if a {", "c")},
		"leave out the line numbers":      {"a\n", editing("1\ta", "c")},
		"only stands for its bytes":       {"caf\xe9", editing("caf\uFFFD", "c")},
		"mix UTF-8 into its encoding":     {"caf\xe9 a", editing(" a", " é")},
		"binary":                          {"a\x00", editing("a", "b")},
		"damaged UTF-16":                  {"\xff\xfea\x00\x00\xd8", editing("a", "b")},
		"the result would be over 64 MiB": {strings.Repeat("a", 1<<20), editingAll("a", strings.Repeat("b", 65))},
	} {
		w := newTree(t, "f", c.before)
		w.fails("f", c.args, words)
		w.holds("f", c.before)
	}
	newTree(t).fails("f", editing("a", "b"), "Write makes a new file")
}

func TestEditIsReplaceInEveryFormat(t *testing.T) {
	text := func(least int) *rapid.Generator[string] {
		return rapid.StringOfN(rapid.RuneFrom([]rune("ab\né")), least, 6, -1)
	}
	rapid.Check(t, func(t *rapid.T) {
		old, replacement := text(1).Draw(t, "old"), text(0).Draw(t, "new")
		before := text(0).Draw(t, "head") + old + text(0).Draw(t, "tail") + "\n"
		for name, save := range formats {
			got, _, err := splice([]byte(save(before)), editingAll(old, replacement))
			if want := save(strings.ReplaceAll(before, old, replacement)); err != nil || string(got) != want {
				t.Fatalf("%s: got %q, %v; want %q", name, got, err, want)
			}
		}
	})
}

func FuzzSplice(f *testing.F) {
	f.Add([]byte("a\r\r\nb\n\xff"), "\r\nb", "c\n", true)
	f.Add([]byte("\xff\xfea\x00\n\x00"), "a\n", "", false)
	f.Fuzz(func(t *testing.T, content []byte, old, replacement string, all bool) {
		args := EditArgs{FilePath: "f", OldString: old, NewString: &replacement, ReplaceAll: all}
		if args.Validate() != nil {
			return
		}
		edited, lines, err := splice(content, args)
		if mark, _ := marked(content); err == nil && (lines.count == 0 || !strings.HasPrefix(string(edited), mark)) {
			t.Fatalf("%q became %q after %d matches", content, edited, lines.count)
		}
	})
}

func TestAFileThatChangedIsNotOverwritten(t *testing.T) {
	for _, padding := range []string{"", strings.Repeat("\n", hashedBytes)} {
		w := newTree(t, "f", "one"+padding)
		change := func(args Args, version Version) (Output, error) {
			r := w.request("f", args)
			r.Version = version
			return perform(r)
		}
		edited, err := change(editing("one", "two"), w.run("f", ReadArgs{Limit: 1}).Version)
		must(t, err)
		edited, err = change(editing("two", "six"), edited.Version)
		must(t, err)

		w.put("f", "ten"+padding)
		must(t, os.Chtimes(w.path("f"), time.Time{}, time.Now().Add(time.Minute)))
		for _, args := range []Args{editing("ten", "x"), writing("x")} {
			for _, version := range []Version{edited.Version, absent} {
				_, err = change(args, version)
				wantError(t, err, "changed since it was read: read it again")
			}
		}
		w.holds("f", "ten"+padding)
	}
}

func TestPreviewChangesNothing(t *testing.T) {
	w := newTree(t, "f", "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n", "crlf", "\uFEFFa\n", "binary", "\x00")
	preview := func(name string, args Args) Output {
		r := w.request(name, args)
		r.Preview = true
		output, err := perform(r)
		must(t, err)
		return output
	}
	edit := preview("f", editing("6", "six"))
	wantText(t, edit.Diff, "--- a/f\n+++ b/f\n@@ -3,7 +3,7 @@\n 3\n 4\n 5\n-6\n+six\n 7\n 8\n 9\n")
	wantText(t, string(edit.Version), string(w.run("f", ReadArgs{}).Version))
	wantText(t, w.run("f", editing("6", "six")).Diff, edit.Diff)

	wantText(t, preview("new/g", writing("a\n")).Diff, "--- /dev/null\n+++ b/new/g\n@@ -0,0 +1 @@\n+a\n")
	w.fails("new", ListDirArgs{}, "no such file")
	wantWords(t, preview("crlf", writing("a\n")).Diff, "only the format changes")
	wantWords(t, preview("binary", writing("a\n")).Diff, "replaces a binary file", "+a\n")
	wantWords(t, preview("big", writing(strings.Repeat("x", diffedBytes+1))).Diff, "too large to show")
}

func TestDiffHasTheHunksOfAWholeComparison(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var before, after string
		for i := range rapid.IntRange(1, 30).Draw(t, "lines") {
			line := fmt.Sprintf("%d\n", i)
			before += line
			after += rapid.SampledFrom([]string{line, line, line, line, line, line, line, line, "", "x" + line, line + "y" + line}).Draw(t, "line")
		}
		if before == after {
			return
		}
		got := diff(location{workspace: "/w", path: "/w/f"}, snapshot{file: &file{}, content: []byte(before)}, []byte(after))
		if want := udiff.Unified("a/f", "b/f", before, after); got != want {
			t.Fatalf("got\n%s\nwant\n%s", got, want)
		}
	})
}
