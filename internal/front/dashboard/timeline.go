package dashboard

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"marex/internal/records/audit"
	"marex/risk"
	"marex/runner"
)

const (
	callsPerPage = 50
	shownFacts   = 100
	// searchPatience keeps a search of a huge log from holding the page up. The page offers to go on.
	searchPatience = 500 * time.Millisecond
	cursorFormat   = "%d-%d"
)

// timeline is a search form and the calls that it found, newest first.
type timeline struct {
	frame
	// Text, Tool, Decision, Session, Since and Until are the form's fields.
	Text, Tool, Decision, Session, Since, Until string

	Tools   []string
	Entries []entry
	// Older leads to the next page, if there is one.
	Older string
	// Reached is set when the search ran out of time before it filled the page.
	Reached time.Time
}

type entry struct {
	*audit.Call
	// Day is set on the first entry of each day.
	Day string
}

// Tone returns the class that colours the entry.
func (e entry) Tone() string {
	switch {
	case e.Decision != risk.Allow:
		return "bad"
	case e.Outcome != nil && e.Outcome.State == runner.Done:
		return "good"
	}
	return "warn"
}

// Facts returns the call's first details.
func (e entry) Facts() []audit.Fact {
	facts := append(e.Grounds(), e.Effects()...)
	if more := len(facts) - shownFacts; more > 0 {
		return append(facts[:shownFacts], audit.Fact{Label: "and", Text: fmt.Sprintf("%d more, which `marex audit --json` shows", more)})
	}
	return facts
}

// Arguments returns each argument by name, with strings as the tool got them.
func (e entry) Arguments() []audit.Fact {
	var fields map[string]json.RawMessage
	if json.Unmarshal(e.Args, &fields) != nil || len(fields) > shownFacts {
		return []audit.Fact{{Label: "arguments", Text: string(e.Args)}}
	}
	var facts []audit.Fact
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		text := string(fields[name])
		_ = json.Unmarshal(fields[name], &text) // Any other value stays JSON.
		facts = append(facts, audit.Fact{Label: name, Text: text})
	}
	return facts
}

func (s *Server) auditPage(query url.Values) (*timeline, error) {
	return s.timeline(query, callsPerPage)
}

func (s *Server) timeline(query url.Values, limit int) (*timeline, error) {
	t := &timeline{
		frame: s.frame("Audit"),
		Text:  strings.TrimSpace(query.Get("q")), Tool: query.Get("tool"), Decision: query.Get("decision"),
		Session: strings.TrimSpace(query.Get("session")), Since: query.Get("since"), Until: query.Get("until"),
	}
	search, err := t.search(query.Get("from"))
	if err != nil {
		return nil, badRequest{err}
	}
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
	var previous string
	for _, call := range page.Calls {
		e := entry{Call: call}
		if day := call.Time.Local().Format("Monday 2 January 2006"); day != previous {
			e.Day, previous = day, day
		}
		t.Entries = append(t.Entries, e)
	}
	if page.Next != (audit.Cursor{}) {
		next := maps.Clone(query)
		next.Set("from", fmt.Sprintf(cursorFormat, page.Next.Intents, page.Next.Outcomes))
		t.Older = "/audit?" + next.Encode()
		if len(page.Calls) < limit {
			t.Reached = page.Reached
		}
	}
	return t, nil
}

func (t *timeline) search(cursor string) (search audit.Search, err error) {
	search = audit.Search{Filter: audit.Filter{Session: t.Session, Tool: t.Tool}, Text: t.Text, Patience: searchPatience}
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
