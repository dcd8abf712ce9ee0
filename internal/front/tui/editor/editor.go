// Package editor is a text field with the usual shell keys.
package editor

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	tea "charm.land/bubbletea/v2"

	"marex/internal/front/tui/styled"
)

// MaxBytes is the most text that a field holds.
const MaxBytes = 1 << 20

// reach is how far, in bytes, the editor looks on each side of the cursor, so
// that a key costs the same in a text of any size.
const reach = 2048

// Editor is a text and a cursor in it. The zero value is an empty field.
type Editor struct {
	// Masked draws a dot for each character.
	Masked bool

	text   []byte
	cursor int
	killed string // what Ctrl-Y puts back
}

// Text returns the whole text.
func (e *Editor) Text() string { return string(e.text) }

// Empty reports whether there is no text.
func (e *Editor) Empty() bool { return len(e.text) == 0 }

// IsPrefixOf reports whether s starts with the text.
func (e *Editor) IsPrefixOf(s string) bool { return bytes.HasPrefix([]byte(s), e.text) }

// Set replaces the text, and puts the cursor at its end.
func (e *Editor) Set(text string) { e.text, e.cursor = []byte(text), len(text) }

// Insert adds text at the cursor, with any kind of line end as a line feed.
// It adds nothing and reports false if the field would pass [MaxBytes].
func (e *Editor) Insert(text string) bool {
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	if len(e.text)+len(text) > MaxBytes {
		return false
	}
	e.text = slices.Insert(e.text, e.cursor, []byte(text)...)
	e.cursor += len(text)
	return true
}

// Word returns the text between the last white space and the cursor.
func (e *Editor) Word() string {
	near := e.text[max(0, e.cursor-reach):e.cursor]
	return string(near[bytes.LastIndexAny(near, " \t\n")+1:])
}

// ReplaceWord puts text in the place of [Editor.Word].
func (e *Editor) ReplaceWord(text string) {
	e.remove(e.cursor - len(e.Word()))
	e.Insert(text)
}

// Press applies a key that types, moves or deletes, and ignores any other.
func (e *Editor) Press(key tea.KeyPressMsg) {
	switch key.Keystroke() {
	case "left", "ctrl+b":
		e.cursor = e.previous()
	case "right", "ctrl+f":
		e.cursor = e.next()
	case "alt+left", "ctrl+left", "alt+b":
		e.cursor = e.wordStart(isWord)
	case "alt+right", "ctrl+right", "alt+f":
		e.cursor = e.wordEnd()
	case "home", "ctrl+a":
		e.cursor = e.lineStart()
	case "end", "ctrl+e":
		e.cursor = e.lineEnd()
	case "backspace", "shift+backspace", "ctrl+h":
		e.remove(e.previous())
	case "delete", "ctrl+d":
		e.remove(e.next())
	case "ctrl+w":
		e.killed = e.remove(e.wordStart(func(r rune) bool { return !unicode.IsSpace(r) }))
	case "alt+backspace", "ctrl+backspace":
		e.killed = e.remove(e.wordStart(isWord))
	case "alt+d":
		e.killed = e.remove(e.wordEnd())
	case "ctrl+u":
		e.killed = e.remove(e.lineStart())
	case "ctrl+k":
		e.killed = e.remove(e.lineEnd())
	case "ctrl+y":
		e.Insert(e.killed)
	default:
		e.Insert(key.Text)
	}
}

// remove deletes and returns the text between the cursor and an offset on either side of it.
func (e *Editor) remove(offset int) string {
	from, to := min(offset, e.cursor), max(offset, e.cursor)
	removed := string(e.text[from:to])
	e.text, e.cursor = slices.Delete(e.text, from, to), from
	return removed
}

func (e *Editor) previous() int {
	offset := e.windowStart()
	for rest := string(e.text[offset:e.cursor]); rest != ""; {
		char, _ := styled.Next(rest)
		if rest = rest[len(char):]; rest != "" {
			offset += len(char)
		}
	}
	return offset
}

func (e *Editor) next() int {
	if e.cursor == len(e.text) {
		return e.cursor
	}
	char, _ := styled.Next(string(e.text[e.cursor:e.windowEnd()]))
	return e.cursor + len(char)
}

func isWord(r rune) bool { return unicode.In(r, unicode.L, unicode.N, unicode.M) }

func (e *Editor) wordStart(inWord func(rune) bool) int {
	before := bytes.TrimRightFunc(e.text[:e.cursor], func(r rune) bool { return !inWord(r) })
	return len(bytes.TrimRightFunc(before, inWord))
}

func (e *Editor) wordEnd() int {
	after := bytes.TrimLeftFunc(e.text[e.cursor:], func(r rune) bool { return !isWord(r) })
	return len(e.text) - len(bytes.TrimLeftFunc(after, isWord))
}

func (e *Editor) lineStart() int { return bytes.LastIndexByte(e.text[:e.cursor], '\n') + 1 }

func (e *Editor) lineEnd() int {
	line, _, _ := bytes.Cut(e.text[e.cursor:], []byte("\n"))
	return e.cursor + len(line)
}
