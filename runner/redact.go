package runner

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"
)

const (
	redacted = "[redacted]"
	// Local model servers take stand-in keys such as "none" or "ollama".
	// Redacting those would garble ordinary text.
	minKeyBytes = 8
)

// keyring is an immutable list of secrets, longest first, so that a key that holds another goes whole.
type keyring []string

func (k keyring) with(key string) keyring {
	key = strings.TrimSpace(key)
	if len(key) < minKeyBytes || slices.Contains(k, key) {
		return k
	}
	k = append(slices.Clone(k), key)
	slices.SortStableFunc(k, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return k
}

func (k keyring) redact(text string) string {
	for _, key := range k {
		text = strings.ReplaceAll(text, key, redacted)
	}
	return text
}

func (k keyring) redactAll(texts []string) []string {
	texts = slices.Clone(texts)
	for i, text := range texts {
		texts[i] = k.redact(text)
	}
	return texts
}

// filter returns a writer that redacts what passes through it, wherever the
// writes are split. Closing it writes what it has held back, and closes next.
func (k keyring) filter(next io.WriteCloser) io.WriteCloser {
	for _, key := range slices.Backward(k) {
		next = &keyFilter{key: []byte(key), next: next}
	}
	return next
}

type keyFilter struct {
	key  []byte
	next io.WriteCloser
	held []byte // the end of the input, while it may be the start of the key
}

func (f *keyFilter) Write(chunk []byte) (int, error) {
	text := chunk
	if len(f.held) > 0 {
		text = slices.Concat(f.held, chunk)
	}
	var clean []byte
	for {
		before, after, found := bytes.Cut(text, f.key)
		if !found {
			break
		}
		clean, text = append(append(clean, before...), redacted...), after
	}
	safe := max(0, len(text)-len(f.key)+1)
	for !bytes.HasPrefix(f.key, text[safe:]) {
		safe++
	}
	f.held = append(f.held[:0], text[safe:]...)
	if text = text[:safe]; clean != nil {
		text = append(clean, text...)
	}
	_, err := f.next.Write(text)
	return len(chunk), err
}

func (f *keyFilter) Close() error {
	if _, err := f.next.Write(f.held); err != nil {
		return err
	}
	return f.next.Close()
}
