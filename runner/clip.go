package runner

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// clip keeps the start and the end of a stream of any length, in bounded memory.
type clip struct {
	head, tail []byte
	total      int64
}

func (c *clip) add(chunk []byte) {
	c.total += int64(len(chunk))
	room := min(len(chunk), MaxResultBytes-len(c.head))
	c.head = append(c.head, chunk[:room]...)
	chunk = chunk[max(room, len(chunk)-MaxResultBytes):]
	if len(c.tail)+len(chunk) > 2*MaxResultBytes {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-MaxResultBytes:]...)
	}
	c.tail = append(c.tail, chunk...)
}

// text returns the stream as valid UTF-8 of at most limit bytes: all of it, or
// its start, how much was left out, and its end.
func (c *clip) text(limit int) string {
	kept := string(c.head) + string(c.tail)
	if c.total <= int64(limit) {
		if whole := validUTF8(kept); len(whole) <= limit {
			return whole
		}
	}
	const gap = "\n[… %d bytes left out …]\n"
	half := (limit - len(fmt.Sprintf(gap, c.total))) / 2
	start := kept[:fit(kept, half, false)]
	end := kept[len(kept)-fit(kept, half, true):]
	return validUTF8(start) + fmt.Sprintf(gap, c.total-int64(len(start)+len(end))) + validUTF8(end)
}

// fit returns how many bytes from the start, or the end, of text fit in limit once they are valid UTF-8.
func fit(text string, limit int, fromEnd bool) (taken int) {
	for taken < len(text) {
		r, size := utf8.DecodeRuneInString(text[taken:])
		if fromEnd {
			r, size = utf8.DecodeLastRuneInString(text[:len(text)-taken])
		}
		if limit -= utf8.RuneLen(r); limit < 0 {
			break
		}
		taken += size
	}
	return taken
}

// validUTF8 replaces each byte that is not UTF-8, rather than each run of
// them, so that the result does not depend on where a stream was split.
func validUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.Map(func(r rune) rune { return r }, text)
}

func clipText(text string, limit int) string {
	if len(text) <= limit && utf8.ValidString(text) {
		return text
	}
	var c clip
	c.add([]byte(text))
	return c.text(limit)
}

// maxNoteBytes is the share of a result that marex's own remarks may take.
const maxNoteBytes = 8000

// compose returns a result's content: the tool's own text, cut to leave room for the notes after it.
func compose(text func(limit int) string, notes []string) string {
	if len(notes) == 0 {
		return text(MaxResultBytes)
	}
	footer := clipText(strings.Join(notes, "\n"), maxNoteBytes)
	body := text(MaxResultBytes - len(footer) - 1)
	if body != "" && !strings.HasSuffix(body, "\n") {
		body += "\n"
	}
	return body + footer
}
