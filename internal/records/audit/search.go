package audit

import (
	"cmp"
	"time"

	"marex/internal/records/store"
)

// Search asks for one page of calls, newest first.
type Search struct {
	Filter
	// From is where to go on from; the zero value is the end of the log.
	From Cursor
	// Limit is the most calls to return, and Patience the longest time to look for them.
	Limit    int
	Patience time.Duration
}

// Cursor is a place in the log to go on from.
type Cursor struct {
	// Intents is the offset before which intents are still to be looked at. Outcomes is the
	// same or a later one, before which their outcomes lie.
	Intents, Outcomes int64
}

// Page is the answer to a [Search].
type Page struct {
	Calls []*Entry
	// Next is the zero value once the start of the log has been reached.
	Next Cursor
	// Reached is the time of the oldest intent that was looked at.
	Reached time.Time
	// Garbled counts the lines that were passed on the way and are not records.
	Garbled int64
}

// Find reads the log backwards, so its time does not depend on the log's size.
func Find(s *store.Store, search Search) (*Page, error) {
	snap, err := takeSnapshot(s)
	if err != nil {
		return nil, err
	}
	defer snap.close()
	from := search.From
	if from == (Cursor{}) {
		end := cmp.Or(search.Span.end, snap.size)
		from = Cursor{end, end}
	}
	type outcome struct {
		line []byte
		end  int64
	}
	var (
		page     Page
		reached  []byte
		outcomes = map[string]outcome{}
		chooser  = newChooser(search.Filter, s.Workspace())
		deadline = time.Now().Add(search.Patience)
	)
	err = snap.backward(from.Outcomes, func(line []byte, end int64) bool {
		if end <= search.Span.start {
			return false
		}
		if reached != nil && (len(page.Calls) >= search.Limit || time.Now().After(deadline)) {
			page.Next = Cursor{end, end}
			for _, waiting := range outcomes {
				page.Next.Outcomes = max(page.Next.Outcomes, waiting.end)
			}
			return false
		}
		switch g := glance(line); g.kind {
		case outcomeKind:
			outcomes[string(g.call)] = outcome{line, end}
		case intentKind:
			ended := outcomes[string(g.call)]
			delete(outcomes, string(g.call))
			if end > from.Intents {
				break
			}
			reached = g.time
			if !chooser.admits(&g) {
				break
			}
			if call := chooser.choose(line, ended.line); call != nil {
				page.Calls = append(page.Calls, call)
			}
		case breakKind:
		default:
			// A last line without its newline was still being written.
			if end <= from.Intents && (end < snap.size || snap.endsInNewline()) {
				page.Garbled++
			}
		}
		return true
	})
	page.Garbled += chooser.undecodable
	_ = page.Reached.UnmarshalText(reached) // It stays zero for an empty log.
	return &page, err
}
