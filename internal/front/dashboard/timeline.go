package dashboard

import (
	"fmt"
	"maps"
	"net/url"
	"strings"
	"time"

	"marex/internal/records/audit"
	"marex/risk"
	"marex/runner"
)

const (
	callsPerPage = 50
	shownFacts   = 500
	// searchPatience keeps a search of a huge log from holding the page up. The page offers to go on.
	searchPatience = 500 * time.Millisecond
	cursorFormat   = "%d-%d"
)

// timeline is a search form and the calls that it found, newest first.
type timeline struct {
	frame
	// Text, Tool, Decision, Session, Since and Until are the form's fields.
	Text, Tool, Decision, Session, Since, Until string
	Denied                                      bool
	// Path is the page that the form leads to.
	Path string

	Tools   []string
	Entries []entry
	// Older leads to the next page, if there is one.
	Older string
	// Reached is set when the search ran out of time before it filled the page.
	Reached time.Time
	// Garbled counts the lines that the search passed and could not read.
	Garbled int64
}

type entry struct {
	*audit.Entry
	// Day is set on the first entry of each day.
	Day string
}

// Tone returns the class that colours the entry.
func (e entry) Tone() string {
	switch {
	case e.Denied():
		return "bad"
	case e.Own():
		return "own"
	case e.Outcome != nil && e.Outcome.State == runner.Done:
		return "good"
	}
	return "warn"
}

// Facts returns the call's first details.
func (e entry) Facts() []audit.Fact {
	facts := e.Details()
	if more := len(facts) - shownFacts; more > 0 {
		return append(facts[:shownFacts], audit.Fact{Label: "left out", Text: fmt.Sprintf("%d more lines, which marex audit -v shows", more)})
	}
	return facts
}

func (s *Server) auditPage(query url.Values) (*timeline, error) {
	return s.timeline("/audit", query, audit.Span{}, callsPerPage)
}

// timeline searches the span of the log. Its form and its link to older calls lead to path.
func (s *Server) timeline(path string, query url.Values, span audit.Span, limit int) (*timeline, error) {
	t := &timeline{
		frame: s.frame("Audit"), Path: path, Denied: query.Get("denied") != "",
		Text: strings.TrimSpace(query.Get("q")), Tool: query.Get("tool"), Decision: query.Get("decision"),
		Session: strings.TrimSpace(query.Get("session")), Since: query.Get("since"), Until: query.Get("until"),
	}
	search, err := t.search(query.Get("from"))
	if err != nil {
		return nil, badRequest{err}
	}
	search.Span = span
	search.Limit = limit
	page, err := audit.Find(s.store, search)
	if err != nil {
		return nil, err
	}
	metrics, err := audit.Metrics(s.store)
	if err != nil {
		return nil, err
	}
	for _, tool := range metrics {
		if tool.Tool != audit.OtherTools {
			t.Tools = append(t.Tools, tool.Tool)
		}
	}
	t.Garbled = page.Garbled
	var previous string
	for _, call := range page.Calls {
		e := entry{Entry: call}
		if day := call.Time.Local().Format(audit.DayLayout); day != previous {
			e.Day, previous = day, day
		}
		t.Entries = append(t.Entries, e)
	}
	if page.Next != (audit.Cursor{}) {
		next := maps.Clone(query)
		next.Set("from", fmt.Sprintf(cursorFormat, page.Next.Intents, page.Next.Outcomes))
		t.Older = path + "?" + next.Encode() + "#calls"
		if len(page.Calls) < limit {
			t.Reached = page.Reached
		}
	}
	return t, nil
}

func (t *timeline) search(cursor string) (search audit.Search, err error) {
	search = audit.Search{Filter: audit.Filter{Session: t.Session, Tool: t.Tool, Denied: t.Denied, Text: t.Text}, Patience: searchPatience}
	if t.Decision != "" {
		search.Decision = new(risk.Decision)
		if err := search.Decision.UnmarshalText([]byte(t.Decision)); err != nil {
			return search, err
		}
	}
	if cursor != "" {
		if _, err := fmt.Sscanf(cursor, cursorFormat, &search.From.Intents, &search.From.Outcomes); err != nil {
			return search, fmt.Errorf("%q is not a place in the log", cursor)
		}
	}
	return search, search.SetTimes(t.Since, t.Until, time.Now())
}
