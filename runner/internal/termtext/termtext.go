// Package termtext turns what a command writes for a terminal into the text that would remain on one.
package termtext

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"unicode/utf8"
)

const (
	escape = 0x1b
	// reach is how far back, in bytes, a command can always draw over its output.
	reach = 16 << 10
	// maxSequence is the length at which an escape sequence is taken never to end, and is kept as text.
	maxSequence = 4096
)

// Writer drops escape sequences, and the lines that a carriage return or a move of the cursor
// draws over. CRLF stays as it is. Its destinations must not fail. It is safe for concurrent use.
type Writer struct {
	mu          sync.Mutex
	final, live io.WriteCloser
	// held is the end of the text, which may yet be drawn over. shown is what live has yet to get.
	held, shown []byte
	// sequence is an escape sequence that has not ended.
	sequence []byte
	// returned is set after a carriage return, until what follows shows whether it redraws.
	returned, redrawn bool
}

// NewWriter returns a writer to final. Unless it is nil, live gets the text at once, redrawn lines included.
func NewWriter(final, live io.WriteCloser) *Writer { return &Writer{final: final, live: live} }

func (w *Writer) Write(chunk []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for rest := chunk; len(rest) > 0; {
		if len(w.sequence) == 0 {
			if n := plainPrefix(rest); n > 0 {
				w.add(rest[:n])
				rest = rest[n:]
				continue
			}
		}
		switch {
		case len(w.sequence) > 0 && !continues(w.sequence, rest[0]):
			w.abandonSequence()
			continue
		case len(w.sequence) > 0, rest[0] == escape:
			if w.sequence = append(w.sequence, rest[0]); complete(w.sequence) {
				w.apply()
			}
		case rest[0] == '\r':
			w.carriageReturn()
		default:
			w.backspace()
		}
		rest = rest[1:]
	}
	w.release(reach)
	return len(chunk), nil
}

// plainPrefix returns how many bytes come before the first that needs a look.
func plainPrefix(text []byte) int {
	// Searching in blocks keeps the time linear when one of the three is frequent and another absent.
	text = text[:min(len(text), 512)]
	for _, special := range []byte{escape, '\r', '\b'} {
		if i := bytes.IndexByte(text, special); i >= 0 {
			text = text[:i]
		}
	}
	return len(text)
}

// isString reports whether a sequence carries text up to a terminator, as a title or a link does.
func isString(sequence []byte) bool {
	return len(sequence) > 1 && bytes.IndexByte([]byte("]P_^X"), sequence[1]) >= 0
}

func continues(sequence []byte, next byte) bool {
	return len(sequence) < maxSequence && (' ' <= next && next <= '~' || isString(sequence) && next != '\n')
}

func complete(sequence []byte) bool {
	switch last := sequence[len(sequence)-1]; {
	case len(sequence) == 1:
		return false
	case isString(sequence):
		return last == '\a' || bytes.HasSuffix(sequence, []byte{escape, '\\'})
	case sequence[1] == '[':
		return len(sequence) > 2 && last >= '@'
	default:
		return last >= '0'
	}
}

// abandonSequence keeps what only looked like a sequence.
func (w *Writer) abandonSequence() {
	w.add(w.sequence)
	w.sequence = w.sequence[:0]
}

// apply acts on the sequences with which progress bars go back, and drops the rest.
func (w *Writer) apply() {
	sequence := w.sequence
	if w.sequence = sequence[:0]; sequence[1] != '[' {
		return
	}
	count := 0
	for _, digit := range sequence[2 : len(sequence)-1] {
		if digit < '0' || digit > '9' {
			return
		}
		count = min(10*count+int(digit-'0'), reach)
	}
	switch sequence[len(sequence)-1] {
	case 'G': // to a column
		if count <= 1 {
			w.carriageReturn()
		}
	case 'A', 'F': // up
		w.eraseLine()
		for count = max(count, 1); count > 0 && len(w.held) > 0; count-- {
			w.held = w.held[:len(w.held)-1]
			w.eraseLine()
		}
	}
}

func (w *Writer) carriageReturn() {
	w.returned = true
	w.show([]byte{'\r'})
}

// backspace takes a character back, as a spinner does, and man for bold type.
func (w *Writer) backspace() {
	if last, size := utf8.DecodeLastRune(w.held); size > 0 && last != '\n' {
		w.held, w.redrawn = w.held[:len(w.held)-size], true
	}
}

func (w *Writer) eraseLine() {
	start := bytes.LastIndexByte(w.held, '\n') + 1
	w.held, w.redrawn = w.held[:start], w.redrawn || start < len(w.held)
}

func (w *Writer) add(text []byte) {
	switch {
	case w.returned && text[0] == '\n':
		w.held = append(w.held, '\r')
	case w.returned:
		w.eraseLine()
	}
	w.held, w.returned = append(w.held, text...), false
	w.show(text)
}

func (w *Writer) show(text []byte) {
	if w.live != nil {
		w.shown = append(w.shown, text...)
	}
}

// release passes on what is due, holding back at least keep bytes.
func (w *Writer) release(keep int) {
	if len(w.shown) > 0 {
		_, _ = w.live.Write(w.shown)
		w.shown = w.shown[:0]
	}
	if n := len(w.held) - keep; n > keep {
		_, _ = w.final.Write(w.held[:n])
		w.held = append(w.held[:0], w.held[n:]...)
	}
}

// Flush passes on the text so far, which can then no longer be drawn over.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.release(0)
}

// Redrawn reports whether any text was drawn over.
func (w *Writer) Redrawn() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.redrawn
}

// Close flushes, and closes both destinations.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.sequence) > 0 {
		w.abandonSequence()
	}
	if w.release(0); w.live == nil {
		return w.final.Close()
	}
	return errors.Join(w.final.Close(), w.live.Close())
}
