package tools

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"marex/risk"
	"marex/runner/internal/notes"
)

// EditArgs asks for text in a file to be replaced.
type EditArgs struct {
	FilePath  string `json:"file_path"`
	OldString string `json:"old_string"`
	// NewString is a pointer so that leaving it out does not delete the text.
	NewString  *string `json:"new_string"`
	ReplaceAll bool    `json:"replace_all,omitempty"`
}

// Validate implements [Args].
func (a EditArgs) Validate() error {
	switch {
	case a.OldString == "":
		return errors.New("old_string is empty: give the text to replace, or use Write to make a whole file")
	case a.NewString == nil:
		return errors.New(`new_string is required; give "" to delete the text`)
	case a.OldString == *a.NewString:
		return errors.New("old_string and new_string are the same, so there is nothing to change")
	}
	return required("file_path", a.FilePath)
}

// Tool implements [Args].
func (EditArgs) Tool() Tool {
	return Tool{
		Name: "Edit", Level: risk.Medium, Reason: "changes a file", Needs: ChangeFile,
		Description: "Replace exact text in a file. old_string must match once, unless replace_all; leave out Read's line numbers.",
		Schema: Schema(`"file_path","old_string","new_string"`,
			`"file_path":{"type":"string"},"old_string":{"type":"string"},"new_string":{"type":"string"},"replace_all":{"type":"boolean"}`),
	}
}

// Operands implements [Args].
func (a EditArgs) Operands() (subject, path string) { return a.FilePath, a.FilePath }

// Texts implements [Change].
func (a EditArgs) Texts() (before, after string) { return a.OldString + "\n", *a.NewString + "\n" }

func (a EditArgs) run(r request) (Output, error) { return r.change().edit(a) }

func (c change) edit(args EditArgs) (Output, error) {
	return c.apply(func(before snapshot) ([]byte, string, error) {
		if before.file == nil {
			return nil, "", fmt.Errorf("%w; Write makes a new file", c.at.failed("edit", unix.ENOENT))
		}
		content, lines, err := splice(before.content, args)
		if err != nil {
			return nil, "", fmt.Errorf("cannot edit %s: %w", c.at, err)
		}
		return content, fmt.Sprintf("Edited %s: %s, at %s.", c.at, notes.Count(lines.count, "replacement"), lines), nil
	})
}

// splice makes the replacements in a file's bytes, and leaves every other byte as it is.
func splice(content []byte, args EditArgs) ([]byte, lineList, error) {
	mark, encoding := marked(content)
	text := decode(content)
	encode := func(text []byte) []byte {
		if encoding != nil {
			text, _ = encoding.NewEncoder().Bytes(text) // UTF-16 can hold any text
		}
		return slices.Concat([]byte(mark), text)
	}
	switch {
	case isBinary(text):
		return nil, lineList{}, errBinary
	case encoding != nil && !bytes.Equal(encode(text), content):
		return nil, lineList{}, errors.New("it is damaged UTF-16, and saving it would change other parts")
	}
	inCR := endsLinesInCR(text) && !strings.Contains(args.OldString, "\r")
	if inCR {
		text = withoutLoneCR(text)
	}
	edited, lines, err := replace(text, args)
	if err != nil {
		return nil, lineList{}, err
	}
	if inCR {
		edited = bytes.ReplaceAll(edited, []byte("\n"), []byte("\r"))
	}
	if isLegacy(text) && addsNonASCII(text, *args.NewString) {
		return nil, lineList{}, errors.New("it is not UTF-8, and new_string would mix UTF-8 into its encoding: keep new_string to ASCII, or convert the file with iconv")
	}
	if edited = encode(edited); len(edited) > maxFileBytes {
		return nil, lineList{}, errTooLarge()
	}
	return edited, lines, nil
}

func errTooLarge() error { return fmt.Errorf("the result would be over %s", size(maxFileBytes)) }

func isLegacy(text []byte) bool { return !utf8.Valid(text) }

// addsNonASCII reports whether addition has a character beyond ASCII that text does not already hold as UTF-8.
func addsNonASCII(text []byte, addition string) bool {
	held := map[rune]bool{}
	for rest := text; len(rest) > 0; {
		r, width := utf8.DecodeRune(rest)
		if width > 1 {
			held[r] = true
		}
		rest = rest[width:]
	}
	return strings.ContainsFunc(addition, func(r rune) bool { return r >= utf8.RuneSelf && !held[r] })
}

func withLF(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) }

// replace matches with CRLF and LF counted as one, and gives new lines the
// ending of the line that they go into. An old_string that spells out its
// carriage returns, and is found so, is replaced exactly as given.
func replace(text []byte, args EditArgs) ([]byte, lineList, error) {
	view, old, replacement := text, []byte(strings.TrimPrefix(args.OldString, "\uFEFF")), []byte(*args.NewString)
	if len(old) == 0 {
		return nil, lineList{}, errors.New("old_string is only a byte order mark, which Edit always keeps")
	} else if len(old) < len(args.OldString) {
		replacement = bytes.TrimPrefix(replacement, []byte("\uFEFF"))
	}
	exact := bytes.ContainsRune(old, '\r') && bytes.Contains(text, old)
	if !exact {
		view, old, replacement = withLF(text), withLF(old), withLF(replacement)
	}
	lines := findLines(view, old, args.ReplaceAll)
	switch {
	case lines.count == 0:
		return nil, lineList{}, explainMiss(view, old)
	case lines.count > 1 && !args.ReplaceAll:
		return nil, lineList{}, fmt.Errorf("old_string matches %d times, at %s: add surrounding lines to make it unique, or set replace_all", lines.count, lines)
	case len(text)+lines.count*(len(replacement)-len(old)) > maxFileBytes:
		return nil, lineList{}, errTooLarge()
	case exact:
		return bytes.ReplaceAll(text, old, replacement), lines, nil
	}

	// What old and new have in common is not touched, so mixed endings survive there too.
	prefix, suffix := commonEnds(old, replacement)
	insertLF := replacement[prefix : len(replacement)-suffix]
	insertCRLF := bytes.ReplaceAll(insertLF, []byte("\n"), []byte("\r\n"))
	edited := make([]byte, 0, len(text)+len(insertCRLF))
	at := cursor{text: text, lineEnd: -1}
	copied := 0
	for from, left := 0, lines.count; left > 0; left-- {
		start := from + bytes.Index(view[from:], old)
		from = start + len(old)
		edited = append(edited, text[copied:at.seek(start+prefix)]...)
		if at.inCRLF() {
			edited = append(edited, insertCRLF...)
		} else {
			edited = append(edited, insertLF...)
		}
		copied = at.seek(from - suffix)
	}
	return append(edited, text[copied:]...), lines, nil
}

// cursor moves forward through a text by offsets that count CRLF as one byte.
type cursor struct {
	text         []byte
	offset, seen int
	// lineEnd is where the line that inCRLF last looked at ends, and crlf its answer.
	lineEnd int
	crlf    bool
}

// seek returns the offset in the text itself.
func (c *cursor) seek(target int) int {
	for ; c.seen < target; c.seen++ {
		if c.text[c.offset] == '\r' && c.offset+1 < len(c.text) && c.text[c.offset+1] == '\n' {
			c.offset++
		}
		c.offset++
	}
	return c.offset
}

// inCRLF reports whether the current line ends in CRLF or, if it has no ending, the line before does.
func (c *cursor) inCRLF() bool {
	if c.offset > c.lineEnd {
		newline := bytes.IndexByte(c.text[c.offset:], '\n')
		if newline >= 0 {
			newline += c.offset
			c.lineEnd = newline
		} else {
			newline, c.lineEnd = bytes.LastIndexByte(c.text, '\n'), len(c.text)
		}
		c.crlf = newline > 0 && c.text[newline-1] == '\r'
	}
	return c.crlf
}

// lineList counts matches, and holds the line numbers of the first few.
type lineList struct {
	count int
	first []string
}

func (l lineList) String() string {
	list := strings.Join(l.first, ", ")
	switch {
	case l.count == 1:
		return "line " + list
	case l.count > len(l.first):
		list += " and more"
	}
	return "lines " + list
}

// findLines counts the matches. Unless all are wanted, one that overlaps the only other counts too.
func findLines(text, wanted []byte, all bool) lineList {
	list, step := lineList{count: bytes.Count(text, wanted)}, len(wanted)
	if list.count == 1 && !all && bytes.Contains(text[bytes.Index(text, wanted)+1:], wanted) {
		list.count, step = 2, 1
	}
	for from := 0; len(list.first) < min(list.count, 10); from += step {
		from += bytes.Index(text[from:], wanted)
		list.first = append(list.first, strconv.Itoa(1+bytes.Count(text[:from], []byte("\n"))))
	}
	return list
}

// explainMiss looks for the usual reasons why old_string is not in the file.
func explainMiss(text, old []byte) error {
	const miss = "old_string was not found"
	if bytes.ContainsRune(old, utf8.RuneError) && isLegacy(text) {
		return errors.New(miss + ": the file is not UTF-8, and \uFFFD only stands for its bytes; choose text that avoids them")
	}
	squeeze := func(text []byte) []byte {
		return slices.DeleteFunc(slices.Clone(text), func(b byte) bool { return b == ' ' || b == '\t' })
	}
	if loose := bytes.TrimSpace(squeeze(old)); len(loose) > 0 {
		if lines := findLines(squeeze(text), loose, true); lines.count > 0 {
			return fmt.Errorf("%s, but the text at %s differs from it only in white space: read it again and copy it exactly", miss, lines)
		}
	}
	if number, _, found := bytes.Cut(bytes.TrimLeft(old, " "), []byte("\t")); found && len(number) > 0 && len(bytes.Trim(number, "0123456789")) == 0 {
		return errors.New(miss + ": leave out the line numbers and the tab that Read puts before each line")
	}
	return errors.New(miss + ": read the file again and copy the text exactly")
}
