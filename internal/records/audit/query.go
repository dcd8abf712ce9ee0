package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"marex/internal/records/store"
	"marex/risk"
)

// Filter chooses calls. The zero value chooses all.
type Filter struct {
	// Session is a session's ID, or the start of one.
	Session string
	// Tool is a tool's name, in any case.
	Tool string
	// Decision, if set, is allow or block, or prompt for calls that a person was asked about before they ran.
	Decision *risk.Decision
	// Since and Until bound the time of the intent: from Since, and before Until.
	Since, Until time.Time
}

// SetTimes sets Since and Until from text, each of which may be empty, a local date or time, an
// RFC 3339 time, or an age such as 90m or 7d. A bare date in until means the end of that day.
func (f *Filter) SetTimes(since, until string, now time.Time) (err error) {
	if f.Since, err = parseTime(since, now, false); err == nil {
		f.Until, err = parseTime(until, now, true)
	}
	return err
}

func parseTime(text string, now time.Time, end bool) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, nil
	}
	if day, err := time.ParseInLocation(time.DateOnly, text, now.Location()); err == nil {
		if end {
			return day.AddDate(0, 0, 1), nil
		}
		return day, nil
	}
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return at, nil
		}
	}
	if digits, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(digits, 10, 16); err == nil {
			return now.AddDate(0, 0, -int(days)), nil
		}
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	return time.Time{}, fmt.Errorf("%q is not a time: give one such as 2026-03-01, \"2026-03-01 14:30\", 90m or 7d", text)
}

// call decodes an intent if the filter chooses it, and returns nil if not.
func (f *Filter) call(g glimpse, line []byte) *Call {
	if !bytes.HasPrefix(g.session, []byte(f.Session)) {
		return nil
	}
	if !f.Since.IsZero() || !f.Until.IsZero() {
		var at time.Time
		if at.UnmarshalText(g.time) != nil || at.Before(f.Since) || !f.Until.IsZero() && !at.Before(f.Until) {
			return nil
		}
	}
	var r record
	if json.Unmarshal(line, &r) != nil || r.Intent == nil || f.Tool != "" && !strings.EqualFold(f.Tool, r.Intent.Tool) {
		return nil
	}
	if d := f.Decision; d != nil && *d != r.Intent.Decision && (*d != risk.Prompt || prompts(r.Intent.Approvals) == 0) {
		return nil
	}
	return &Call{Seq: g.seq, Time: r.Time, Session: r.Session, Intent: *r.Intent}
}

// end adds the outcome that a line holds.
func (c *Call) end(line []byte) {
	var r record
	if json.Unmarshal(line, &r) == nil {
		c.Outcome = r.Outcome
	}
}

// Seen sums up a pass over the log.
type Seen struct {
	// Calls counts the calls that were chosen, and Garbled the lines that are not records.
	Calls, Garbled int64
	// unended holds the chosen calls that have no outcome, by ID.
	unended map[string]*Call
}

// walk visits, oldest first, the intent and the outcome of each call that the filter chooses.
func walk(s *store.Store, f Filter, visit func(call *Call, kind kind, line []byte) error) (Seen, error) {
	seen := Seen{unended: map[string]*Call{}}
	snap, err := takeSnapshot(s)
	if err != nil {
		return seen, err
	}
	defer snap.close()
	err = snap.forward(func(line store.Line) error {
		var call *Call
		g := glance(line.Text)
		switch {
		case line.Torn:
		case g.kind == intentKind:
			if call = f.call(g, line.Text); call != nil {
				seen.unended[string(g.call)] = call
				seen.Calls++
			}
		case g.kind == outcomeKind:
			call = seen.unended[string(g.call)]
			delete(seen.unended, string(g.call))
		case g.kind != breakKind:
			seen.Garbled++
		}
		if call == nil {
			return nil
		}
		return visit(call, g.kind, line.Text)
	})
	return seen, err
}

// Export copies the records of the chosen calls to w, as the log holds them.
func Export(w io.Writer, s *store.Store, f Filter) (Seen, error) {
	return walk(s, f, func(_ *Call, _ kind, line []byte) error {
		_, err := fmt.Fprintf(w, "%s\n", line)
		return err
	})
}

// EachCall visits the chosen calls in the order that they ended, and then those that have not.
func EachCall(s *store.Store, f Filter, visit func(*Call) error) (Seen, error) {
	seen, err := walk(s, f, func(call *Call, kind kind, line []byte) error {
		if kind != outcomeKind {
			return nil
		}
		call.end(line)
		return visit(call)
	})
	for _, call := range slices.SortedFunc(maps.Values(seen.unended), func(a, b *Call) int { return cmp.Compare(a.Seq, b.Seq) }) {
		if err == nil {
			err = visit(call)
		}
	}
	return seen, err
}
