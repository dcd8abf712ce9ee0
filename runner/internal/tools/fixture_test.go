package tools

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// tree is a scratch workspace, whose bodies run in the test's own process.
type tree struct {
	testing.TB
	root string
}

// newTree takes pairs of a name and its content.
func newTree(t testing.TB, files ...string) tree {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	w := tree{t, root}
	for i := 0; i < len(files); i += 2 {
		w.put(files[i], files[i+1])
	}
	return w
}

func (w tree) path(name string) string { return filepath.Join(w.root, name) }

func (w tree) put(name, content string) {
	w.Helper()
	must(w, os.MkdirAll(filepath.Dir(w.path(name)), 0o755))
	must(w, os.WriteFile(w.path(name), []byte(content), 0o644))
}

func (w tree) holds(name, want string) {
	w.Helper()
	got, err := os.ReadFile(w.path(name))
	must(w, err)
	if string(got) != want {
		w.Fatalf("%s holds %.200q, want %.200q", name, got, want)
	}
}

func (w tree) request(name string, args Args) request {
	encoded, err := json.Marshal(args)
	must(w, err)
	return request{Tool: args.Tool().Name, Args: encoded, Workspace: []byte(w.root), Path: []byte(w.path(name))}
}

func (w tree) run(name string, args Args) Output {
	w.Helper()
	output, err := perform(w.request(name, args))
	must(w, err)
	return output
}

func (w tree) fails(name string, args Args, words string) {
	w.Helper()
	_, err := perform(w.request(name, args))
	wantError(w, err, words)
}

func writing(content string) WriteArgs { return WriteArgs{FilePath: "f", Content: &content} }

func editing(old, replacement string) EditArgs {
	return EditArgs{FilePath: "f", OldString: old, NewString: &replacement}
}

func editingAll(old, replacement string) EditArgs {
	args := editing(old, replacement)
	args.ReplaceAll = true
	return args
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one with %q", err, words)
	}
}

func wantText(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got\n%.2000s\nwant\n%.2000s", got, want)
	}
}

func wantWords(t testing.TB, got string, words ...string) {
	t.Helper()
	for _, want := range words {
		if !strings.Contains(got, want) {
			t.Fatalf("%q is missing from\n%.2000s", want, got)
		}
	}
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

// formats are the ways in which people save the same text.
var formats = map[string]func(string) string{
	"plain":    func(text string) string { return text },
	"CRLF":     crlf,
	"CR":       func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
	"BOM":      func(text string) string { return "\uFEFF" + text },
	"BOM CRLF": func(text string) string { return "\uFEFF" + crlf(text) },
	"UTF-16LE": func(text string) string { return utf16(unicode.LittleEndian, crlf(text)) },
	"UTF-16BE": func(text string) string { return utf16(unicode.BigEndian, text) },
}
