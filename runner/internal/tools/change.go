package tools

import (
	"bytes"
	"fmt"
	"io/fs"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/sys/unix"
)

const (
	diffContext = 3
	// diffedBytes is the most changed text, old and new together, that a diff shows.
	diffedBytes = 2 << 20
)

// change is a Write or an Edit.
type change struct {
	at       location
	expected Version
	preview  bool
}

func describeFormat(content []byte) string {
	text := decode(content)
	format := "UTF-8"
	switch mark, rest := marked(content); {
	case isBinary(text):
		return "binary"
	case rest != nil:
		format = "UTF-16"
	case mark != "":
		format = "UTF-8 with a byte order mark"
	case isLegacy(text):
		format = "text in a legacy encoding"
	}
	if bytes.Contains(text, []byte("\r\n")) {
		format += " (CRLF)"
	} else if endsLinesInCR(text) {
		format += " (CR)"
	}
	return format
}

// apply gives the file the content that compute derives from what it holds now.
func (c change) apply(compute func(before snapshot) (content []byte, summary string, err error)) (Output, error) {
	before, err := c.at.snapshot()
	if err != nil {
		return Output{}, err
	}
	defer before.release()
	if c.expected != "" && c.expected != before.version && before.file != nil {
		return Output{}, c.at.stale()
	}
	content, summary, err := compute(before)
	if err != nil {
		return Output{}, err
	}
	if before.file != nil && bytes.Equal(content, before.content) {
		return Output{Text: fmt.Sprintf("%s already holds that content.", c.at), Version: before.version}, nil
	}
	// A rename would replace the file whatever its mode.
	if before.file != nil && before.stat.Mode&0o222 == 0 {
		return Output{}, fmt.Errorf("%s is read-only (%v): if it should be changed, chmod it first", c.at, fs.FileMode(before.stat.Mode).Perm())
	}
	output := Output{Diff: diff(c.at, before, content), Version: before.version}
	if c.preview {
		return output, nil
	}
	if err := c.at.save(before, content); err != nil {
		return Output{}, err
	}
	var stat unix.Stat_t
	_ = unix.Lstat(c.at.path, &stat) // if it has gone already, any version will do
	output.Text, output.Version = summary, versionOf(&stat, content)
	return output, nil
}

func (p location) stale() error {
	return fmt.Errorf("%s has changed since it was read: read it again, then repeat the change", p)
}

// diff returns a unified diff of the decoded texts.
func diff(at location, before snapshot, content []byte) string {
	from, to := "a/"+strings.TrimPrefix(at.String(), "/"), "b/"+strings.TrimPrefix(at.String(), "/")
	if before.file == nil {
		from = "/dev/null"
	}
	header := fmt.Sprintf("--- %s\n+++ %s\n", from, to)
	old, current := withoutLoneCR(decode(before.content)), withoutLoneCR(decode(content))
	if isBinary(old) {
		header += fmt.Sprintf("[replaces a binary file of %s]\n", size(before.stat.Size))
		old = nil
	}
	if before.file != nil && bytes.Equal(old, current) {
		return header + fmt.Sprintf("[only the format changes, from %s to %s]\n", describeFormat(before.content), describeFormat(content))
	}

	// Only the part that differs is compared, so that the cost follows the change.
	start, tail := commonEnds(old, current)
	for range diffContext + 1 {
		start = max(0, bytes.LastIndexByte(old[:start], '\n'))
		if next := bytes.IndexByte(old[len(old)-tail:], '\n'); next >= 0 {
			tail -= next + 1
		} else {
			tail = 0
		}
	}
	if start > 0 {
		start++
	}
	skipped := bytes.Count(old[:start], []byte("\n"))
	old, current = old[start:len(old)-tail], current[start:len(current)-tail]
	if len(old)+len(current) > diffedBytes {
		return header + fmt.Sprintf("[too large to show: %s from line %d become %s]\n", size(int64(len(old))), skipped+1, size(int64(len(current))))
	}
	unified, err := udiff.ToUnifiedDiff(from, to, string(old), udiff.Lines(string(old), string(current)), diffContext)
	if err != nil {
		return header + fmt.Sprintf("[cannot be shown: %v]\n", err)
	}
	for _, hunk := range unified.Hunks {
		hunk.FromLine += skipped
		hunk.ToLine += skipped
	}
	return header + strings.TrimPrefix(unified.String(), fmt.Sprintf("--- %s\n+++ %s\n", from, to))
}

// commonEnds returns the lengths of the prefix and the suffix that a and b share. They do not overlap.
func commonEnds(a, b []byte) (prefix, suffix int) {
	shorter := min(len(a), len(b))
	for prefix < shorter && a[prefix] == b[prefix] {
		prefix++
	}
	for prefix+suffix < shorter && a[len(a)-1-suffix] == b[len(b)-1-suffix] {
		suffix++
	}
	return prefix, suffix
}
