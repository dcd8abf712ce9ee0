package model

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"
)

// event is one server-sent event. Its data is valid until the next.
type event struct {
	name string
	data []byte
}

// events reads server-sent events. It also takes what servers send against the standard:
// JSON lines with no blank line between them or after the last, and llama.cpp's "error:" field.
func events(r io.Reader) iter.Seq2[event, error] {
	return func(yield func(event, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(nil, maxReply)
		lines.Split(splitLines())
		var next event
		flush := func() bool {
			ready := next
			next = event{data: next.data[:0]}
			ready.data = bytes.TrimSpace(ready.data)
			return len(ready.data) == 0 || yield(ready, nil)
		}
		for lines.Scan() {
			field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
			whole := len(lines.Bytes()) == 0
			switch string(field) {
			case "event":
				next.name = string(bytes.TrimSpace(value))
			case "error":
				next.name = "error"
				fallthrough
			case "data":
				whole = len(next.data) == 0 && (json.Valid(value) || string(bytes.TrimSpace(value)) == doneMark)
				next.data = append(append(next.data, value...), '\n')
			}
			if len(next.data) > maxReply {
				yield(event{}, errTooLong)
				return
			}
			if whole && !flush() {
				return
			}
		}
		switch err := lines.Err(); {
		case err == bufio.ErrTooLong: //nolint:errorlint // The scanner does not wrap it.
			yield(event{}, errTooLong)
		case err != nil:
			yield(event{}, fmt.Errorf("%w: %w", errCutShort, err))
		case json.Valid(next.data) || next.name == "error":
			flush()
		case len(next.data) > 0:
			yield(event{}, errCutShort)
		}
	}
}

// splitLines ends a line at LF, CR or CRLF. It looks at each byte once, however the input is split.
func splitLines() bufio.SplitFunc {
	searched, afterCR := 0, false
	return func(data []byte, atEOF bool) (int, []byte, error) {
		start := 0
		if afterCR && len(data) > 0 && data[0] == '\n' {
			start = 1
		}
		searched = max(searched, start)
		if i := bytes.IndexAny(data[searched:], "\r\n"); i >= 0 {
			end := searched + i
			searched, afterCR = 0, data[end] == '\r'
			return end + 1, data[start:end], nil
		}
		if atEOF && len(data) > start {
			searched = 0
			return len(data), data[start:], nil
		}
		searched = len(data)
		return 0, nil, nil
	}
}
