package editor

// History steps through earlier entries, and keeps the draft that they replace.
// The zero value is empty.
type History struct {
	entries []string
	back    int // how many entries before the draft the one on show is
	draft   string
}

// Add records an entry, unless it repeats the last one.
func (h *History) Add(entry string) {
	if n := len(h.entries); n == 0 || h.entries[n-1] != entry {
		h.entries = append(h.entries, entry)
	}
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
