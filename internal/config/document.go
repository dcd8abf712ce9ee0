package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes bounds the config file, the policy and .env.
const maxFileBytes = 1 << 20

// readText returns a regular file's text as UTF-8, whichever byte order mark it has.
func readText(path string) ([]byte, fs.FileInfo, error) {
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s is %w", path, errIrregular)
	}
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, nil, err
	}
	if len(content) > maxFileBytes {
		return nil, nil, tooLarge(path)
	}
	content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return content, info, err
}

// absent reports whether readText failed because there is nothing at path. A broken link is something.
func absent(path string, err error) bool {
	if !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	_, err = os.Lstat(path)
	return err != nil
}

var errIrregular = errors.New("not a regular file")

func tooLarge(path string) error { return fmt.Errorf("%s is past the limit of 1 MiB", path) }

// FileError is a mistake at one line of a file.
type FileError struct {
	Path    string
	Line    int
	Problem string
}

func (e *FileError) Error() string { return fmt.Sprintf("%s, line %d: %s", e.Path, e.Line, e.Problem) }

// Hint says what to do.
func (e *FileError) Hint() string { return "correct that line; marex has not changed the file" }

// maxNesting is encoding/json's own limit. hujson has none, and recurses.
const maxNesting = 10_000

// document is a JSON object, which may have comments and trailing commas. It remembers its exact text.
type document struct {
	path string
	root hujson.Value
	// members describes the object as it was read.
	members []member
	crlf    bool
}

type member struct {
	name string
	// value is standard JSON, with the line breaks that the file has.
	value json.RawMessage
	line  int
}

func emptyDocument(path string) *document {
	return &document{path: path, root: hujson.Value{Value: &hujson.Object{}}}
}

func (d *document) mistake(line int, format string, args ...any) error {
	return &FileError{Path: d.path, Line: line, Problem: fmt.Sprintf(format, args...)}
}

func parseDocument(path string, content []byte) (*document, error) {
	d := &document{path: path, crlf: bytes.Contains(content, []byte("\r\n"))}
	// hujson ends a comment only at a line feed, so one in a file with other line ends would swallow settings.
	content = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content)))
	if err := d.parse(content); err != nil {
		return nil, err
	}
	standard := d.root.Clone()
	standard.Standardize()
	object, ok := standard.Value.(*hujson.Object)
	if !ok {
		return nil, d.mistake(1, "the file must hold one JSON object, in { }")
	}
	firstAt := map[string]int{}
	line, counted := 1, 0
	for _, pair := range object.Members {
		line += bytes.Count(content[counted:pair.Name.StartOffset], []byte{'\n'})
		counted = pair.Name.StartOffset
		m := member{name: nameOf(pair), value: hujson.Value{Value: pair.Value.Value}.Pack(), line: line}
		if first, twice := firstAt[m.name]; twice {
			return nil, d.mistake(line, "%q is already set on line %d", m.name, first)
		}
		firstAt[m.name] = line
		d.members = append(d.members, m)
	}
	return d, nil
}

func nameOf(pair hujson.ObjectMember) string { return pair.Name.Value.(hujson.Literal).String() }

func (d *document) parse(content []byte) error {
	var lines [][]byte
	depth := 0
	for text := range bytes.Lines(content) {
		if lines = append(lines, text); !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			return d.mistake(len(lines), "this is not UTF-8: save the file as UTF-8")
		}
		for _, c := range text {
			switch c {
			case ']', '}':
				depth--
			case '[', '{':
				depth++
			}
			if depth > maxNesting {
				return d.mistake(len(lines), "brackets nest deeper than the limit of %d", maxNesting)
			}
		}
	}
	if len(bytes.TrimSpace(content)) == 0 {
		return d.mistake(1, "the file is empty: remove it, or write a JSON object in it")
	}
	if !bytes.HasSuffix(content, []byte{'\n'}) {
		content = append(slices.Clip(content), '\n') // for a comment on the last line
	}
	var err error
	if d.root, err = hujson.Parse(content); err == nil {
		return nil
	}
	// hujson gives the place only in its message.
	line, column, problem := 1, 1, errors.Unwrap(err).Error()
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
	if errors.Is(err, io.ErrUnexpectedEOF) || line > len(lines) {
		return d.mistake(min(line, len(lines)), "unexpected end of the file: a bracket, a quote or a comment is not closed")
	}
	switch found, _ := utf8.DecodeRune(lines[line-1][min(column-1, len(lines[line-1])):]); {
	case found == '#':
		problem = "a comment starts with //"
	case strings.ContainsRune("'‘’“”„", found):
		problem = `JSON needs straight double quotes (")`
	case found > '~':
		problem = fmt.Sprintf("the character %U does not belong here", found)
	case strings.HasPrefix(problem, "invalid literal"):
		// The message quotes the text, which may be a key.
		problem = `text needs double quotes around it, on one line, with \\ for a backslash; true, false and null are in lower case`
	}
	return d.mistake(line, "%s", problem)
}

func (d *document) has(name string) bool {
	return slices.ContainsFunc(d.members, func(m member) bool { return m.name == name })
}

// format returns the file's text. Plain JSON is indented afresh, and any other keeps the layout that its author gave it.
func (d *document) format() ([]byte, error) {
	text := d.root.Pack()
	if d.root.IsStandard() {
		var out bytes.Buffer
		if err := json.Indent(&out, append(bytes.TrimSpace(text), '\n'), "", "  "); err != nil {
			return nil, err
		}
		text = out.Bytes()
	}
	if d.crlf {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	return text, nil
}
