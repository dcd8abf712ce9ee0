package audit

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"marex/internal/records/store"
	"marex/runner"
)

// Span is a part of the log, from the start of one line to the end of another.
type Span struct{ start, end int64 }

// IsZero reports whether the span is unset.
func (s Span) IsZero() bool { return s == Span{} }

// Union returns the least span that holds both.
func (s Span) Union(other Span) Span {
	if s.IsZero() || other.IsZero() {
		return cmp.Or(s, other)
	}
	return Span{min(s.start, other.start), max(s.end, other.end)}
}

// pair is the two lines of a call. outcome is nil if there is none.
type pair struct {
	intent, outcome []byte
	span            Span
}

// eachPair visits the calls whose intents keep accepts: in the order that they ended, and then
// those that have not. A pair is valid only during the visit. It counts the lines that are not records.
func eachPair(s *store.Store, span Span, keep func(g *glimpse, line []byte) bool, visit func(*pair) error) (garbled int64, err error) {
	snap, err := takeSnapshot(s)
	if err != nil {
		return 0, err
	}
	defer snap.close()
	var (
		// Most outcomes follow their intent at once, so the latest waits in a buffer that is used again.
		latest   pair
		latestID []byte
		earlier  = map[string]pair{}
		offset   = span.start
		g        glimpse
	)
	setAside := func() {
		if len(latest.intent) > 0 {
			earlier[string(latestID)] = pair{intent: bytes.Clone(latest.intent), span: latest.span}
		}
	}
	err = snap.forward(span, func(line store.Line) error {
		start := offset
		offset += line.Size
		switch g = glance(line.Text); {
		case line.Torn, g.kind == breakKind:
		case g.kind == intentKind:
			if keep(&g, line.Text) {
				setAside()
				latest, latestID = pair{intent: append(latest.intent[:0], line.Text...), span: Span{start, offset}}, append(latestID[:0], g.call...)
			}
		case g.kind != outcomeKind:
			garbled++
		case len(latest.intent) > 0 && bytes.Equal(latestID, g.call):
			latest.outcome, latest.span.end = line.Text, offset
			err := visit(&latest)
			latest.intent = latest.intent[:0]
			return err
		case earlier[string(g.call)].intent != nil:
			p := earlier[string(g.call)]
			delete(earlier, string(g.call))
			return visit(&pair{p.intent, line.Text, Span{p.span.start, offset}})
		}
		return nil
	})
	setAside()
	for _, p := range slices.SortedFunc(maps.Values(earlier), func(a, b pair) int { return cmp.Compare(a.span.start, b.span.start) }) {
		if err == nil {
			err = visit(&p)
		}
	}
	return garbled, err
}

// Seen sums up a pass over the log.
type Seen struct {
	// Calls counts the calls that were chosen, and Garbled the lines that are not records.
	Calls, Garbled int64
}

func eachChosen(s *store.Store, c *chooser, visit func(*Entry, *pair) error) (seen Seen, err error) {
	seen.Garbled, err = eachPair(s, c.Span, func(g *glimpse, _ []byte) bool { return c.admits(g) }, func(p *pair) error {
		call := c.choose(p.intent, p.outcome)
		if call == nil {
			return nil
		}
		seen.Calls++
		return visit(call, p)
	})
	seen.Garbled += c.undecodable
	return seen, err
}

// EachCall visits the chosen calls in the order that they ended, and then those that have not.
func EachCall(s *store.Store, f Filter, visit func(*Entry) error) (Seen, error) {
	return eachChosen(s, newChooser(f, s.Workspace()), func(call *Entry, _ *pair) error { return visit(call) })
}

// Export copies the records of the chosen calls to w, as the log holds them. They are in the log's
// order, unless the filter goes by how a call ended: then each intent comes just before its outcome.
func Export(w io.Writer, s *store.Store, f Filter) (seen Seen, err error) {
	var writeErr error
	write := func(lines ...[]byte) error {
		for _, line := range lines {
			if line != nil && writeErr == nil {
				_, writeErr = fmt.Fprintf(w, "%s\n", line)
			}
		}
		return writeErr
	}
	c := newChooser(f, s.Workspace())
	if c.needsOutcome() {
		return eachChosen(s, c, func(_ *Entry, p *pair) error { return write(p.intent, p.outcome) })
	}
	seen.Garbled, err = eachPair(s, f.Span, func(g *glimpse, line []byte) bool {
		if !c.admits(g) || c.choose(line, nil) == nil {
			return false
		}
		seen.Calls++
		_ = write(line) // The next visit returns the error.
		return true
	}, func(p *pair) error { return write(p.outcome) })
	seen.Garbled += c.undecodable
	return seen, err
}

// Activity is what the log holds of one session.
type Activity struct {
	// First and Last are the times of its first and last records.
	First, Last time.Time
	// Calls leaves out the OwnCalls, which marex made for itself. Unended counts those of either that have no outcome.
	Calls, OwnCalls, Unended int64
	// Span holds all its records.
	Span Span
}

// Sessions returns the activity of each session in the log, and counts the lines that are not records.
func Sessions(s *store.Store) (sessions map[string]*Activity, garbled int64, err error) {
	type tally struct {
		Activity
		// last is the start of the latest line. Its time is parsed once, at the end.
		last []byte
	}
	tallies := map[string]*tally{}
	garbled, err = eachPair(s, Span{}, func(g *glimpse, _ []byte) bool { return len(g.session) > 0 }, func(p *pair) error {
		g := glance(p.intent)
		t := tallies[string(g.session)]
		if t == nil {
			t = &tally{}
			tallies[string(g.session)] = t
		}
		// The origin comes before the arguments, so the first match is the intent's own.
		if _, origin, _ := bytes.Cut(g.body, []byte(`,"origin":"`)); bytes.HasPrefix(origin, []byte(runner.FromMarex)) {
			t.OwnCalls++
		} else {
			t.Calls++
		}
		last := p.outcome
		if last == nil {
			t.Unended++
			last = p.intent
		}
		if t.last == nil || p.span.start < t.Span.start {
			_ = t.First.UnmarshalText(g.time) // A damaged time stays zero.
		}
		if p.span.end > t.Span.end {
			t.last = append(t.last[:0], last[:min(len(last), 128)]...)
		}
		t.Span = t.Span.Union(p.span)
		return nil
	})
	sessions = make(map[string]*Activity, len(tallies))
	for id, t := range tallies {
		_, rest, _ := bytes.Cut(t.last, []byte(`"time":"`))
		text, _, _ := bytes.Cut(rest, []byte(`"`))
		_ = t.Last.UnmarshalText(text)
		sessions[id] = &t.Activity
	}
	return sessions, garbled, err
}
