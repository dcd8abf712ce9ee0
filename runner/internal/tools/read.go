package tools

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf8"

	"marex/risk"
	"marex/runner/internal/notes"
)

const (
	defaultReadLines = 2000
	// readLineBytes is how much of a line Read shows, unless it is the only line asked for.
	readLineBytes = 2000
	// skippedLineBytes is how far Read looks for the end of a line that it has cut.
	skippedLineBytes = 64 << 20
)

// ReadArgs asks for lines of a file. Offset counts from 1; 0 means the default for either.
type ReadArgs struct {
	FilePath string `json:"file_path"`
	Offset   int    `json:"offset,omitempty"`
	Limit    int    `json:"limit,omitempty"`
}

// Validate implements [Args].
func (a ReadArgs) Validate() error {
	if a.Offset < 0 || a.Limit < 0 {
		return errors.New("offset and limit cannot be negative: offset is the first line to show, counted from 1")
	}
	return required("file_path", a.FilePath)
}

// Tool implements [Args].
func (ReadArgs) Tool() Tool {
	return Tool{
		Name: "Read", Level: risk.Low, Reason: "only reads", Needs: ReadFile,
		Description: "Read a text file, with line numbers, or see a PNG, JPEG, GIF or WebP image. Paths are relative to the workspace, or absolute.",
		Schema: Schema(`"file_path"`, `"file_path":{"type":"string"},`+
			`"offset":{"type":"integer","description":"First line, from 1"},`+
			`"limit":{"type":"integer","description":"Number of lines"}`),
	}
}

// Operands implements [Args].
func (a ReadArgs) Operands() (subject, path string) { return a.FilePath, a.FilePath }

func (a ReadArgs) run(r request) (Output, error) { return read(r.location(), a) }

func read(at location, args ReadArgs) (Output, error) {
	f, err := at.open()
	if err != nil {
		return Output{}, err
	}
	defer f.close()
	head, err := f.head(hashedBytes)
	if err != nil {
		return Output{}, at.failed("read", err)
	}
	output := Output{Version: versionOf(&f.stat, head)}
	if format, ok := imageFormatOf(head); ok {
		output.Text, output.Image, err = readImage(at, format, io.MultiReader(bytes.NewReader(head), f))
		return output, err
	}
	text := decode(head)
	switch {
	case len(text) == 0:
		output.Text = "[The file is empty.]"
		return output, nil
	case isBinary(text):
		output.Text = fmt.Sprintf("[%s is a binary file of %s, and is not shown. It holds NUL bytes, as UTF-16 text without a byte order mark also does.]",
			at, size(f.stat.Size))
		return output, nil
	}
	lines := bufio.NewReaderSize(bytes.NewReader(withoutLoneCR(text)), min(len(text)+1, 64<<10))
	if len(head) > hashedBytes {
		lines = bufio.NewReaderSize(decoding(io.MultiReader(bytes.NewReader(head), f)), 64<<10)
	}
	p := page{lines: lines, text: make([]byte, 0, min(len(text)+len(text)/4, pageBytes)+256)}
	if err := p.fill(args); err != nil {
		return Output{}, at.failed("read", err)
	}
	output.Text = string(p.text)
	return output, nil
}

// page gathers numbered lines.
type page struct {
	// lines has a buffer larger than a page, or than the whole file.
	lines *bufio.Reader
	text  []byte
	// What the notes at the end must mention.
	cutLine, replaced bool
}

func (p *page) fill(args ReadArgs) error {
	first, limit := max(args.Offset, 1), cmp.Or(args.Limit, defaultReadLines)
	width := readLineBytes
	if limit == 1 {
		width = pageBytes
	}
	number := 1
	for ; number < first && p.more(); number++ {
		_, err := p.lines.ReadSlice('\n')
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = p.lines.ReadSlice('\n')
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	if !p.more() {
		return fmt.Errorf("offset %d is past the end: the file has %s", first, notes.Count(number-1, "line"))
	}
	for ; p.more(); number++ {
		if number-first == limit || number > first && len(p.text)+width > pageBytes {
			p.text = fmt.Appendf(p.text, "[Lines %d to %d shown. The file goes on: continue with offset %d.]\n", first, number-1, number)
			break
		}
		if ended, err := p.addLine(number, width); err != nil {
			return err
		} else if !ended {
			p.text = fmt.Appendf(p.text, "[Stopped in line %d, which is over %s long.]\n", number, size(skippedLineBytes))
			break
		}
	}
	if p.cutLine && limit > 1 {
		p.text = append(p.text, "[To see more of a line that was cut, read it alone, with limit 1.]\n"...)
	}
	if p.replaced {
		p.text = append(p.text, "[The file is not UTF-8: \uFFFD stands for bytes of another encoding. Edit keeps them, if old_string avoids them.]\n"...)
	}
	return nil
}

// more is also true before an error, which the next read then reports.
func (p *page) more() bool {
	_, err := p.lines.Peek(1)
	return !errors.Is(err, io.EOF)
}

// addLine shows the next line, and reports whether it found the line's end.
func (p *page) addLine(number, width int) (ended bool, err error) {
	line, err := p.lines.ReadSlice('\n')
	line = trimEnding(line)
	shown := cut(line, width)
	if !utf8.Valid(shown) {
		p.replaced = true
		line = []byte(validText(line))
		shown = cut(line, width)
	}
	p.text = append(append(strconv.AppendInt(p.text, int64(number), 10), '\t'), shown...)
	left := len(line) - len(shown)
	for errors.Is(err, bufio.ErrBufferFull) && left <= skippedLineBytes {
		line, err = p.lines.ReadSlice('\n')
		left += len(trimEnding(line))
	}
	if errors.Is(err, bufio.ErrBufferFull) {
		p.text = append(p.text, " [cut]\n"...)
		return false, nil
	}
	if left > 0 {
		p.cutLine = true
		p.text = fmt.Appendf(p.text, " [cut: %d more bytes]", left)
	}
	p.text = append(p.text, '\n')
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return true, err
}
