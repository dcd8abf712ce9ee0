// Package replace replaces a text in a stream, wherever the stream is split.
package replace

import (
	"bytes"
	"io"
	"slices"
)

// Writer returns a writer that passes its input on to next with old, which may not be empty, replaced.
// It holds back the end of the input while that may be the start of old. Closing it writes that, and closes next.
func Writer(next io.WriteCloser, old, replacement string) io.WriteCloser {
	return &writer{old: []byte(old), replacement: replacement, next: next}
}

type writer struct {
	old         []byte
	replacement string
	next        io.WriteCloser
	held        []byte
}

func (w *writer) Write(chunk []byte) (int, error) {
	text := chunk
	if len(w.held) > 0 {
		text = slices.Concat(w.held, chunk)
	}
	var clean []byte
	for {
		before, after, found := bytes.Cut(text, w.old)
		if !found {
			break
		}
		clean, text = append(append(clean, before...), w.replacement...), after
	}
	safe := max(0, len(text)-len(w.old)+1)
	for !bytes.HasPrefix(w.old, text[safe:]) {
		safe++
	}
	w.held = append(w.held[:0], text[safe:]...)
	if text = text[:safe]; clean != nil {
		text = append(clean, text...)
	}
	_, err := w.next.Write(text)
	return len(chunk), err
}

func (w *writer) Close() error {
	if _, err := w.next.Write(w.held); err != nil {
		return err
	}
	return w.next.Close()
}
