package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"marex/internal/plain"
	"marex/risk"
	"marex/runner"
)

// DayLayout is how a list of calls heads each day.
const DayLayout = "Monday 2 January 2006"

// Filter chooses calls. The zero value chooses all.
type Filter struct {
	// Session is a session's ID, or the start of one.
	Session string
	// Tool is a tool's name, in any case.
	Tool string
	// Decision, if set, is block for calls that were refused, allow for the others,
	// or prompt for those that a person was asked about.
	Decision *risk.Decision
	// Denied chooses the calls that are [Entry.Denied].
	Denied bool
	// Eventful may leave out calls that did nothing but run: no request, refusal or effect.
	Eventful bool
	// Text must occur, in any case, in what is shown of the call.
	Text string
	// Since and Until bound the time of the intent: from Since, and before Until.
	Since, Until time.Time
	// Span, if set, is the only part of the log that is read.
	Span Span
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

// chooser applies a filter. Decoding a call takes a hundred times as long as searching
// its bytes, so it first rules out what it can by those.
type chooser struct {
	Filter
	workspace string
	// needle is Text in lower case, and quoted a part of it that can be shown only if the record holds it.
	needle string
	quoted []byte
	// routine remembers which lists of denials hold only probes. On some machines every call has the same one.
	routine map[string]bool
	// undecodable counts the lines that began like records, and were not.
	undecodable int64
}

func newChooser(f Filter, workspace string) *chooser {
	needle := strings.ToLower(strings.Join(strings.Fields(f.Text), " "))
	// None of marex's own words on a call looks like a file's or a host's name.
	name := regexp.MustCompile(`[a-z]+[./_][a-z]+`).Find([]byte(needle))
	return &chooser{Filter: f, workspace: workspace, needle: needle, quoted: name, routine: map[string]bool{}}
}

// needsOutcome reports whether the intent alone is too little to choose by.
func (c *chooser) needsOutcome() bool {
	return c.Decision != nil || c.Denied || c.Eventful || c.needle != ""
}

// admits tests the session and the time of an intent.
func (c *chooser) admits(g *glimpse) bool {
	if !bytes.HasPrefix(g.session, []byte(c.Session)) {
		return false
	}
	if c.Since.IsZero() && c.Until.IsZero() {
		return true
	}
	var at time.Time
	return at.UnmarshalText(g.time) == nil && !at.Before(c.Since) && (c.Until.IsZero() || at.Before(c.Until))
}

// choose decodes an admitted call, and returns nil unless the filter chooses it. outcome is nil if there is none.
func (c *chooser) choose(intent, outcome []byte) *Entry {
	if c.rulesOut(intent, outcome) {
		return nil
	}
	call := c.decode(intent, outcome)
	switch {
	case call == nil, c.Tool != "" && !strings.EqualFold(c.Tool, call.Tool), c.Denied && !call.Denied():
		return nil
	case c.Decision != nil && !call.hasDecision(*c.Decision), c.needle != "" && !call.shows(c.needle):
		return nil
	}
	return call
}

func (c *chooser) rulesOut(intent, outcome []byte) bool {
	has := func(line []byte, text string) bool { return bytes.Contains(line, []byte(text)) }
	// These match the values of "state", "decision" and "allowed". A match elsewhere only costs a decoding.
	refused := func() bool { return has(outcome, `refused",`) || has(intent, `block",`) }
	asked := func() bool { return has(intent, `"approvals":[`) || has(outcome, `"approvals":[`) }
	before, denials, after := cutDenials(outcome)
	switch {
	case c.Denied && !refused() && !has(outcome, `false}`) && c.onlyProbes(denials) && !has(outcome, `moreDenials`):
		return true
	case c.Eventful && len(after) == 0 && endsAtDuration(before) && !refused() && !asked() && c.onlyProbes(denials):
		return true
	case c.Decision != nil && (*c.Decision == risk.Block && !refused() || *c.Decision == risk.Prompt && !asked()):
		return true
	}
	mayQuote := func(line []byte) bool {
		// Arguments keep their sender's escapes, which may spell any letter.
		return bytes.Contains(bytes.ToLower(line), c.quoted) || has(line, `\u`) || has(line, `\/`)
	}
	return c.quoted != nil && !mayQuote(intent) && !mayQuote(outcome)
}

// cutDenials splits an outcome's fields around its list of denials. A string
// that looks like the list's end gives a part of it, which does not decode.
func cutDenials(outcome []byte) (before, list, after []byte) {
	fields := outcome[:max(len(outcome)-macSuffix-len("}"), 0)]
	before, list, _ = bytes.Cut(fields, []byte(`,"denials":`))
	if end := bytes.Index(list, []byte(`}],"`)); end >= 0 {
		return before, list[:end+2], list[end+2:]
	}
	return before, list, nil
}

// endsAtDuration reports whether an outcome's fields stop before those that list what the call did.
func endsAtDuration(fields []byte) bool {
	return bytes.HasSuffix(bytes.TrimRight(fields, "0123456789"), []byte(`"durationNs":`))
}

func (c *chooser) onlyProbes(list []byte) bool {
	if len(list) == 0 {
		return true
	}
	routine, known := c.routine[string(list)]
	if !known {
		var denials []runner.Denial
		routine = json.Unmarshal(list, &denials) == nil && !slices.ContainsFunc(denials, func(d runner.Denial) bool { return !d.IsProbe(c.workspace) })
		if len(c.routine) < 1000 && len(list) < 4<<10 {
			c.routine[string(list)] = routine
		}
	}
	return routine
}

func (c *chooser) decode(intent, outcome []byte) *Entry {
	var start, end record
	if json.Unmarshal(intent, &start) != nil || start.Intent == nil {
		c.undecodable++
		return nil
	}
	at, _, _ := split(intent)
	call := &Entry{Seq: at.seq, Time: start.Time, Session: start.Session, Intent: *start.Intent, workspace: c.workspace}
	switch {
	case outcome == nil:
	case json.Unmarshal(outcome, &end) != nil || end.Outcome == nil:
		c.undecodable++
	default:
		call.end(end.Outcome)
	}
	return call
}

func (c *Entry) hasDecision(decision risk.Decision) bool {
	if decision == risk.Prompt {
		return prompts(c.Requests()) > 0
	}
	return c.Refused() == (decision == risk.Block)
}

// shows reports whether the call's row or one of its details holds the needle, which
// is in lower case. As on a page, any run of white space counts as one space.
func (c *Entry) shows(needle string) bool {
	holds := func(text string) bool {
		return strings.Contains(strings.ToLower(strings.Join(strings.Fields(text), " ")), needle)
	}
	row := []string{c.Time.Local().Format(time.DateTime), c.Tool, plain.Line(c.Subject()), c.Mark(), c.Level.String(), c.Ending()}
	if c.Session != "" {
		row = append(row, "session", c.Session)
	}
	return holds(strings.Join(row, " ")) || holds(c.Time.Local().Format(DayLayout)) || slices.ContainsFunc(append(c.Details(), c.Arguments()...), func(f Fact) bool {
		text := plain.Text(f.Text)
		return holds(f.Label+" "+text) || strings.Contains(needle, ":") && holds(f.Label+": "+text)
	})
}
