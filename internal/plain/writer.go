package plain

import (
	"io"
	"unicode/utf8"
)

// Writer applies [Text] to a stream. The output is the same however the input is
// split, even inside a character or a CRLF. It is not safe for concurrent use.
type Writer struct {
	out  io.Writer
	held []byte
}

// NewWriter returns a Writer that prints to out. Call Flush when the stream ends.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

// Write prints p, but for a last few bytes whose meaning depends on the next ones.
func (w *Writer) Write(p []byte) (int, error) {
	w.held = append(w.held, p...)
	if err := w.print(settled(w.held)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Flush prints the bytes that Write held back.
func (w *Writer) Flush() error { return w.print(len(w.held)) }

func (w *Writer) print(n int) error {
	if n == 0 {
		return nil
	}
	text := Text(string(w.held[:n]))
	w.held = append(w.held[:0], w.held[n:]...)
	_, err := io.WriteString(w.out, text)
	return err
}

// settled returns the length of p without a final CR or unfinished character.
func settled(p []byte) int {
	for i := len(p) - 1; i >= 0 && i > len(p)-utf8.UTFMax; i-- {
		if !utf8.RuneStart(p[i]) {
			continue
		}
		if !utf8.FullRune(p[i:]) || p[i] == '\r' && i == len(p)-1 {
			return i
		}
		break
	}
	return len(p)
}
