package editor

import "slices"

// History steps through earlier entries, and keeps the draft that they replace.
// The zero value is empty.
type History struct {
	entries []string
	back    int // how many entries before the draft the one on show is
	draft   string
}

// Add records an entry, in place of any earlier one that is the same.
func (h *History) Add(entry string) {
	h.entries = append(slices.DeleteFunc(h.entries, func(earlier string) bool { return earlier == entry }), entry)
	h.back = 0
}

// Step shows in e the entry that is so many later, or earlier if negative.
// The draft comes after the last entry.
func (h *History) Step(e *Editor, by int) {
	back := h.back - by
	if back < 0 || back > len(h.entries) {
		return
	}
	if h.back == 0 {
		h.draft = e.Text()
	}
	if h.back = back; back == 0 {
		e.Set(h.draft)
	} else {
		e.Set(h.entries[len(h.entries)-back])
	}
}
