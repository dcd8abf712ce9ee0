package audit

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"time"

	"marex/internal/records/store"
)

// Search asks for one page of calls, newest first.
type Search struct {
	Filter
	// Text must occur in the call's intent or outcome, in any case.
	Text string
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
	Calls []*Call
	// Next is the zero value once the start of the log has been reached.
	Next Cursor
	// Reached is the time of the oldest intent that was looked at.
	Reached time.Time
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
		from = Cursor{math.MaxInt64, math.MaxInt64}
	}
	type outcome struct {
		line, body []byte
		end        int64
	}
	var (
		page     Page
		reached  []byte
		outcomes = map[string]outcome{}
		holds    = matcher(search.Text)
		deadline = time.Now().Add(search.Patience)
	)
	err = snap.backward(from.Outcomes, func(line []byte, end int64) bool {
		if reached != nil && (len(page.Calls) >= search.Limit || time.Now().After(deadline)) {
			page.Next = Cursor{end, end}
			for _, waiting := range outcomes {
				page.Next.Outcomes = max(page.Next.Outcomes, waiting.end)
			}
			return false
		}
		switch g := glance(line); g.kind {
		case outcomeKind:
			outcomes[string(g.call)] = outcome{line, g.body, end}
		case intentKind:
			ended := outcomes[string(g.call)]
			delete(outcomes, string(g.call))
			if end > from.Intents {
				break
			}
			reached = g.time
			if !holds(g.body) && !holds(ended.body) {
				break
			}
			if call := search.call(g, line); call != nil {
				call.end(ended.line)
				page.Calls = append(page.Calls, call)
			}
		}
		return true
	})
	_ = page.Reached.UnmarshalText(reached) // It stays zero for an empty log.
	return &page, err
}

// matcher returns a test for whether the body of a record holds the text, in any case.
func matcher(text string) func(body []byte) bool {
	if text == "" {
		return func([]byte) bool { return true }
	}
	quoted, _ := encode(text) // A string always encodes.
	needle := bytes.ToLower(quoted[1 : len(quoted)-1])
	return func(body []byte) bool {
		if bytes.Contains(body, []byte(`\u`)) || bytes.Contains(body, []byte(`\/`)) {
			// Arguments keep their sender's escapes. Spell them as the needle is spelt.
			var value any
			if json.Unmarshal(slices.Concat(body, []byte("}")), &value) == nil {
				body, _ = encode(value)
			}
		}
		return bytes.Contains(bytes.ToLower(body), needle)
	}
}
