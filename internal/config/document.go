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

// document is a JSON object that remembers the order, the line and the exact value of each member.
type document struct {
	path    string
	members []member
}

type member struct {
	name  string
	value json.RawMessage
	line  int
}

func (d *document) mistake(line int, format string, args ...any) error {
	return &FileError{Path: d.path, Line: line, Problem: fmt.Sprintf(format, args...)}
}

func parseDocument(path string, content []byte) (*document, error) {
	d := &document{path: path}
	if err := d.checkSyntax(content); err != nil {
		return nil, err
	}
	// The syntax is sound, so the decoder cannot fail.
	decoder := json.NewDecoder(bytes.NewReader(content))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil, d.mistake(1, "the file must hold one JSON object, in { }")
	}
	firstAt := map[string]int{}
	for line, counted := 1, int64(0); decoder.More(); {
		token, _ := decoder.Token()
		line += bytes.Count(content[counted:decoder.InputOffset()], []byte{'\n'})
		counted = decoder.InputOffset()
		m := member{name: fmt.Sprint(token), line: line}
		_ = decoder.Decode(&m.value)
		if first, twice := firstAt[m.name]; twice {
			return nil, d.mistake(line, "%q is already set on line %d", m.name, first)
		}
		firstAt[m.name] = line
		d.members = append(d.members, m)
	}
	return d, nil
}

func (d *document) checkSyntax(content []byte) error {
	line := 0
	for text := range bytes.Lines(content) {
		if line++; !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			return d.mistake(line, "this is not UTF-8: save the file as UTF-8")
		}
	}
	if len(bytes.TrimSpace(content)) == 0 {
		return d.mistake(1, "the file is empty: remove it, or write a JSON object in it")
	}
	var syntax *json.SyntaxError
	if !errors.As(json.Unmarshal(content, new(json.RawMessage)), &syntax) {
		return nil
	}
	at := max(int(syntax.Offset)-1, 0)
	problem := syntax.Error()
	switch found, _ := utf8.DecodeRune(content[at:]); {
	case strings.HasPrefix(problem, "unexpected end"):
	case found == '/' || found == '#':
		problem = "JSON has no comments"
	case strings.ContainsRune("}]", found) && bytes.HasSuffix(bytes.TrimSpace(content[:at]), []byte{','}):
		at, problem = bytes.LastIndexByte(content[:at], ','), "JSON allows no comma after the last entry"
	case strings.ContainsRune("'‘’“”„", found):
		problem = `JSON needs straight double quotes (")`
	case found > '~':
		problem = fmt.Sprintf("the character %U does not belong here", found)
	}
	return d.mistake(1+bytes.Count(content[:at], []byte{'\n'}), "%s", problem)
}

func (d *document) index(name string) int {
	return slices.IndexFunc(d.members, func(m member) bool { return m.name == name })
}

func (d *document) has(name string) bool { return d.index(name) >= 0 }

// set changes a member in place, adds it at the end, or for a nil value removes it.
func (d *document) set(name string, value json.RawMessage) {
	switch i := d.index(name); {
	case i >= 0 && value == nil:
		d.members = slices.Delete(d.members, i, i+1)
	case i >= 0:
		d.members[i].value = value
	case value != nil:
		d.members = append(d.members, member{name: name, value: value})
	}
}

// format returns the object as indented JSON.
func (d *document) format() ([]byte, error) {
	var pairs []string
	for _, m := range d.members {
		pairs = append(pairs, string(marshal(m.name))+":"+string(m.value))
	}
	var out bytes.Buffer
	err := json.Indent(&out, []byte("{"+strings.Join(pairs, ",")+"}\n"), "", "  ")
	return out.Bytes(), err
}
