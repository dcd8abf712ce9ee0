package tools

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"marex/runner/internal/notes"
)

const (
	// maxFileBytes is the largest file that Write and Edit make or change.
	maxFileBytes = 64 << 20
	// pageBytes is the most that a tool lists at once. It leaves room in a result for notes.
	pageBytes = 48_000
	// sniffBytes is how far into a file a NUL makes it binary, as in git.
	sniffBytes = 8000
)

// marked returns the byte order mark that data starts with, if any, and the
// encoding of what follows it; nil stands for bytes that are taken as they are.
func marked(data []byte) (mark string, rest encoding.Encoding) {
	switch {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		return "\xef\xbb\xbf", nil
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return "\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return "\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return "", nil
}

// decoding drops a byte order mark and turns UTF-16 into UTF-8. Other bytes pass unchanged.
func decoding(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// decode is [decoding] for bytes in memory.
func decode(data []byte) []byte {
	if mark, rest := marked(data); rest == nil {
		return data[len(mark):]
	}
	text, _ := io.ReadAll(decoding(bytes.NewReader(data))) // the decoder replaces what it cannot read
	return text
}

var errBinary = errors.New("it is a binary file, or UTF-16 without a byte order mark")

// isBinary is given the start of a file, decoded.
func isBinary(text []byte) bool { return bytes.IndexByte(text[:min(len(text), sniffBytes)], 0) >= 0 }

// validText replaces each run of bytes that are not UTF-8.
func validText(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	return strings.ToValidUTF8(string(data), "\uFFFD")
}

// cut returns at most limit bytes of text, without splitting a character.
func cut[Bytes string | []byte](text Bytes, limit int) Bytes {
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > max(0, limit-utf8.UTFMax) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// endsLinesInCR reports whether a whole file's only line ending is the lone CR of old Macs.
func endsLinesInCR(text []byte) bool {
	return bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') >= 0
}

// withoutLoneCR gives such a file LF endings, and returns any other as it is.
func withoutLoneCR(text []byte) []byte {
	if endsLinesInCR(text) {
		return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return text
}

// trimEnding drops the LF or CRLF from a line.
func trimEnding(line []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
}

func size(n int64) string {
	switch {
	case n >= 1<<30:
		return fmt.Sprintf("%.4g GiB", float64(n)/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%.4g MiB", float64(n)/(1<<20))
	case n >= 1<<10:
		return fmt.Sprintf("%.4g KiB", float64(n)/(1<<10))
	}
	return notes.Count(int(n), "byte")
}
