package tools

import (
	"bytes"
	"fmt"
	"math/rand"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"marex/internal/testkit/testhost"
)

func TestGrepOffersPlainNamesAndTakesFlagsToo(t *testing.T) {
	want := GrepArgs{IgnoreCase: true, After: 1, Before: 2, Context: 3}
	for _, args := range []string{`{"ignore_case":true,"after":1,"before":2,"context":3}`, `{"-i":true,"-A":1,"-B":2,"-C":3}`} {
		if got, err := Decode(GrepArgs{}, []byte(args)); err != nil || got != want {
			t.Errorf("%s gives %+v, %v", args, got, err)
		}
	}
	if schema := string(want.Tool().Schema); strings.Contains(schema, `"-`) {
		t.Errorf("Gemini refuses %s", schema)
	}
}

func TestGrepOptions(t *testing.T) {
	w := newTree(t, "a.go", "one\nTwo\nthree\ntwo two\n", "doc/b.md", "two\n", "doc/c d.txt", "two", ".gitignore", "skip\n",
		"skip/e.go", "two\n", ".git/f", "two\n", ".marex/g", "two\n")
	must(t, os.Symlink("a.go", w.path("link.go")))
	for _, c := range []struct {
		path string
		args GrepArgs
		want string
	}{
		{".", GrepArgs{}, "a.go:4:two two\ndoc/b.md:1:two\ndoc/c d.txt:1:two\n"},
		{".", GrepArgs{OutputMode: ShowFiles}, "a.go\ndoc/b.md\ndoc/c d.txt\n"},
		{".", GrepArgs{OutputMode: ShowCount, IgnoreCase: true, Type: "go"}, "a.go:2\n"},
		{".", GrepArgs{Glob: "*.md", LineNumbers: new(false)}, "doc/b.md:two\n"},
		{".", GrepArgs{Glob: "*.{md,rs},c d.txt", OutputMode: ShowFiles}, "doc/b.md\ndoc/c d.txt\n"},
		{".", GrepArgs{Glob: "!doc", OutputMode: ShowFiles}, "a.go\n"},
		{"doc", GrepArgs{Glob: "doc/*.md"}, "doc/b.md:1:two\n"},
		{"skip", GrepArgs{}, "skip/e.go:1:two\n"},
		{"a.go", GrepArgs{Context: 1}, "a.go-3-three\na.go:4:two two\n"},
		{".", GrepArgs{Offset: 1, HeadLimit: new(1)}, "doc/b.md:1:two\n[More results follow: narrow the search, or continue with offset 2.]\n"},
		{".", GrepArgs{Offset: 2, HeadLimit: new(1)}, "doc/c d.txt:1:two\n"},
		{".", GrepArgs{Offset: 3}, "No results past offset 3: there are 3.\n"},
	} {
		c.args.Pattern = "two"
		wantText(t, w.run(c.path, c.args).Text, c.want)
	}
	wantText(t, w.run("a.go", GrepArgs{Pattern: `wo\nt|two$`, Multiline: true}).Text, "a.go:2:Two\na.go:3:three\na.go:4:two two\n")
	wantText(t, w.run("a.go", GrepArgs{Pattern: `^`, Multiline: true, OutputMode: ShowCount}).Text, "a.go:4\n")
	wantWords(t, w.run(".", GrepArgs{Pattern: "absent"}).Text, "No matches")
	w.fails(".", GrepArgs{Pattern: "f("}, "missing closing ): `f(`")
	w.fails(".", GrepArgs{Pattern: `a\nb`}, "set multiline")
	w.fails(".", GrepArgs{Pattern: "a", Type: "cobol"}, "one of asm, c,")
	w.fails("missing", GrepArgs{Pattern: "a"}, "no such file")
}

func TestGrepBoundsItsOutput(t *testing.T) {
	w := newTree(t, "many", strings.Repeat("x\n", 50_000), "wide", strings.Repeat("é", 300_000)+"needle"+strings.Repeat("é", 1000))
	wantWords(t, w.run(".", GrepArgs{Pattern: "x"}).Text, "many:500:x\n[More results follow", "offset 500")
	wantText(t, w.run(".", GrepArgs{Pattern: "x", OutputMode: ShowCount, Multiline: true}).Text, "many:50000\n")
	if text := w.run(".", GrepArgs{Pattern: "x", HeadLimit: new(0)}).Text; len(text) < 47_000 || len(text) > 49_000 {
		t.Fatalf("got %d bytes", len(text))
	}
	wantWords(t, w.run(".", GrepArgs{Pattern: "needle"}).Text, "wide:1:éé", "éneedleé", "é [cut: from byte 599875 of 602006]")
}

// Files of several chunks and folders of several batches, against the system's grep.
func TestGrepAgreesWithGrep(t *testing.T) {
	testhost.Need(t, "grep")
	random := rand.New(rand.NewSource(1))
	w := newTree(t)
	var names []string
	for i := range 2*batchSize + 5 {
		var text strings.Builder
		lines := 20
		if i%50 == 0 {
			lines = 5 * scanBytes / 150
		}
		for range lines {
			fmt.Fprintf(&text, "%s Word%d\n", strings.Repeat("-", random.Intn(300)), random.Intn(1000))
		}
		names = append(names, fmt.Sprintf("f%03d", i))
		w.put(names[i], text.String())
	}
	for _, args := range []GrepArgs{
		{Pattern: "Word12"},
		{Pattern: "word(77|5)$", IgnoreCase: true, Before: 3},
		{Pattern: "Word999|d123", After: 2},
		{Pattern: "^ [A-Z][a-z]+[0-9]", Before: 4, After: 4},
		{Pattern: "Word500", Before: 100, After: 70},
	} {
		flags := []string{"-nE", args.Pattern}
		if args.IgnoreCase {
			flags = append(flags, "-i")
		}
		if args.Before+args.After > 0 {
			flags = append(flags, fmt.Sprint("-B", args.Before), fmt.Sprint("-A", args.After))
		}
		command := exec.Command("grep", append(flags, names...)...)
		command.Dir = w.root
		want, err := command.Output()
		must(t, err)
		var got string
		for more := true; more; args.Offset = strings.Count(got, "\n") {
			var page string
			page, _, more = strings.Cut(w.run(".", args).Text, "[More results")
			got += page
		}
		wantText(t, got, string(want))
	}
}

// checkMatcher compares the matcher and its short cuts with the expression tried on each line.
func checkMatcher(args GrepArgs, text []byte) error {
	m, err := newMatcher(args)
	if err != nil {
		return nil //nolint:nilerr // a pattern that is refused has nothing to compare
	}
	var got, want []string
	for start, end := range m.lines(text) {
		got = append(got, string(text[start:end]))
	}
	for line := range bytes.Lines(text) {
		if m.re.Match(trimEnding(line)) {
			want = append(want, string(line))
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("%+v in %q: got %q, want %q", args, text, got, want)
	}
	return nil
}

func TestNeedlesLoseNoMatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(label string, most int, parts ...string) string {
			return strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 1, most).Draw(t, label), "")
		}
		for range 20 {
			pattern := draw("pattern", 5, "a", "K", "s", "é", "語", "|", "(a|sk)", "?", "+", "{0,2}", ".", "^", "$", `\r`, "(?i)", "[kK]", "\uFFFD")
			text := draw("text", 30, "a", "A", "k", "K", "\u212a", "s", "S", "\u017f", "é", "É", "語", "\n", "\r\n", "\xff")
			if err := checkMatcher(GrepArgs{Pattern: pattern, IgnoreCase: rapid.Bool().Draw(t, "fold")}, []byte(text)); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestEveryLetterIsFoundInEachOfItsCases(t *testing.T) {
	for r := range unicode.MaxRune {
		if unicode.In(r, unicode.Lu, unicode.Ll, unicode.Lt) {
			cases := string([]rune{r, '\n', unicode.ToLower(r), '\n', unicode.ToUpper(r), '\n', unicode.SimpleFold(r)})
			must(t, checkMatcher(GrepArgs{Pattern: string(r), IgnoreCase: true}, []byte(cases)))
		}
	}
}

func FuzzMatcher(f *testing.F) {
	f.Add("foo|ba+r", false, []byte("foo\r\nbaar\nbr"))
	f.Add(`Task\(é`, true, []byte("ta\u017f\u212a(É\n"))
	f.Add("İ", true, []byte("İ"))
	f.Fuzz(func(t *testing.T, pattern string, fold bool, text []byte) {
		must(t, checkMatcher(GrepArgs{Pattern: pattern, IgnoreCase: fold}, text))
	})
}
