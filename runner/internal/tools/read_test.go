package tools

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestEveryFormatGivesTheSameResult(t *testing.T) {
	const text = "naïve\n日本語 𝄞 end\n\nlast"
	for name, save := range formats {
		t.Run(name, func(t *testing.T) {
			w := newTree(t, "f", save(text))
			wantText(t, w.run("f", ReadArgs{}).Text, "1\tnaïve\n2\t日本語 𝄞 end\n3\t\n4\tlast\n")
			wantText(t, w.run(".", GrepArgs{Pattern: "^naïve$|𝄞 end$"}).Text, "f:1:naïve\nf:2:日本語 𝄞 end\n")
			wantText(t, w.run("f", GrepArgs{Pattern: `ve\n日`, Multiline: true}).Text, "f:1:naïve\nf:2:日本語 𝄞 end\n")
			w.run("f", editing("naïve\n日本", "один\nдва\n日本"))
			w.run("f", editing("last", "last\nmore"))
			w.holds("f", save("один\nдва\n日本語 𝄞 end\n\nlast\nmore"))
		})
	}
}

func TestReadPagesThroughAFile(t *testing.T) {
	var text, want strings.Builder
	for i := 1; i <= 12_000; i++ {
		line := fmt.Sprintf("%d %s\n", i, strings.Repeat("é", i%100))
		text.WriteString(line)
		fmt.Fprintf(&want, "%d\t%s", i, line)
	}
	for _, format := range []string{"plain", "UTF-16LE"} {
		w := newTree(t, "f", formats[format](text.String()))
		var got strings.Builder
		for offset := 1; offset > 0; {
			page := w.run("f", ReadArgs{Offset: offset}).Text
			if len(page) > 49_000 {
				t.Fatalf("a page of %d bytes", len(page))
			}
			lines, note, _ := strings.Cut(page, "[")
			got.WriteString(lines)
			_, next, _ := strings.Cut(note, "offset ")
			offset = 0
			_, _ = fmt.Sscan(strings.TrimSuffix(next, ".]\n"), &offset)
		}
		wantText(t, got.String(), want.String())
		w.fails("f", ReadArgs{Offset: 12_001}, "has 12000 lines")
	}
}

func TestReadLimits(t *testing.T) {
	fits := strings.Repeat("x", readLineBytes)
	w := newTree(t, "long", fits+"\n"+fits+"y\nend\n", "many", strings.Repeat("\n", defaultReadLines+1),
		"endless", strings.Repeat("x", skippedLineBytes+200_000)+"\nend\n")
	wantWords(t, w.run("long", ReadArgs{}).Text, "1\t"+fits+"\n", "2\t"+fits+" [cut: 1 more bytes]\n3\tend\n", "limit 1")
	wantWords(t, w.run("long", ReadArgs{Offset: 2, Limit: 1}).Text, "2\t"+fits+"y\n")
	wantWords(t, w.run("many", ReadArgs{}).Text, "continue with offset 2001")
	wantWords(t, w.run("endless", ReadArgs{}).Text, "Stopped in line 1")
	wantText(t, w.run("endless", ReadArgs{Offset: 2}).Text, "2\tend\n")
	w.fails("endless", editing("end", "x"), "over 64 MiB")
	w.fails("endless", GrepArgs{Pattern: "end"}, "a line of over 32 MiB")
	wantWords(t, w.run(".", GrepArgs{Pattern: "end"}).Text, "long:3:end", "1 file not searched to the end: endless")
}

func TestWhatIsNotTextIsAnsweredAtOnce(t *testing.T) {
	w := newTree(t, "empty", "", "binary", "\x7fELF\x00", "latin", "caf\xe9\n", "sparse", "", "dir/f", "")
	must(t, unix.Mkfifo(w.path("fifo"), 0o600))
	must(t, os.Symlink("latin", w.path("link")))
	must(t, os.Truncate(w.path("sparse"), 100<<30))

	wantWords(t, w.run("empty", ReadArgs{}).Text, "empty")
	wantWords(t, w.run("binary", ReadArgs{}).Text, "binary file of 5 bytes")
	wantWords(t, w.run("sparse", ReadArgs{}).Text, "binary file of 100 GiB")
	wantWords(t, w.run("latin", ReadArgs{}).Text, "1\tcaf\uFFFD\n", "not UTF-8")
	wantText(t, w.run(".", GrepArgs{Pattern: "caf|ELF"}).Text, "latin:1:caf\uFFFD\n")
	for _, args := range []Args{ReadArgs{}, writing("x"), editing("a", "b")} {
		w.fails("fifo", args, "FIFO")
		w.fails("dir", args, "is a folder")
		w.fails("link", args, "symbolic link")
	}
	w.fails("fifo", GrepArgs{Pattern: "x"}, "FIFO")
	w.fails("fifo", ListDirArgs{}, "not a folder")
	w.fails("missing", ReadArgs{}, "no such file")
	_, err := read(location{workspace: w.root, path: os.DevNull}, ReadArgs{})
	wantError(t, err, "a device")
}

func TestListDir(t *testing.T) {
	w := newTree(t, "b.go", "", ".dot", "", "a/x", "", ".marex/x", "", "two\nlines", "")
	must(t, os.Symlink("b.go", w.path("link")))
	wantText(t, w.run(".", ListDirArgs{}).Text, ".dot\na/\nb.go\nlink -> b.go\n\"two\\nlines\"\n")

	for i := range 241 {
		w.put(fmt.Sprintf("full/%0199d", i), "")
	}
	wantWords(t, w.run("full", ListDirArgs{}).Text, "[1 more not shown")
}

func TestValidate(t *testing.T) {
	for words, args := range map[string]Args{
		"file_path is required":  ReadArgs{},
		"cannot be negative":     ReadArgs{FilePath: "f", Offset: -1},
		"content is required":    WriteArgs{FilePath: "f"},
		"over 64 MiB":            writing(strings.Repeat("x", maxFileBytes+1)),
		"new_string is required": EditArgs{FilePath: "f", OldString: "a"},
		"old_string is empty":    editing("", "a"),
		"are the same":           editing("a", "a"),
		"pattern is over 16 KiB": GlobArgs{Pattern: strings.Repeat("x", maxPatternBytes+1)},
		"output_mode must be":    GrepArgs{Pattern: "x", OutputMode: "lines"},
		"from 0 to 1000":         GrepArgs{Pattern: "x", After: maxContextLines + 1},
		"narrow the search":      GrepArgs{Pattern: "x", Offset: maxGrepOffset + 1},
		"start with http":        WebFetchArgs{URL: "file:///notes.txt"},
		"url is over 16 KiB":     WebFetchArgs{URL: "http://a.test/" + strings.Repeat("x", maxURLBytes)},
		"query is required":      WebSearchArgs{Query: " "},
	} {
		wantError(t, args.Validate(), words)
	}
}
