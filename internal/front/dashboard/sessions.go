package dashboard

import (
	"fmt"
	"net/url"
	"strconv"

	"marex/internal/records/summary"
)

const (
	sessionsPerPage = 100
	shownItems      = 200
	shownTurns      = 100
)

// sessionList is some of the sessions, newest first.
type sessionList struct {
	frame
	Rows []summary.Row
	// Next is the index of the first session after these, or 0 if there is none.
	Next int
	// Garbled counts the lines of the audit log that are not records.
	Garbled int64
}

func (s *Server) sessionsPage(query url.Values) (*sessionList, error) {
	from, err := strconv.ParseUint("0"+query.Get("from"), 10, 30)
	if err != nil {
		return nil, badRequest{fmt.Errorf("%q is not a place in the list", query.Get("from"))}
	}
	index, err := summary.Load(s.store)
	if err != nil {
		return nil, err
	}
	return s.sessions(index, int(from), sessionsPerPage)
}

func (s *Server) sessions(index *summary.Index, from, limit int) (list *sessionList, err error) {
	list = &sessionList{frame: s.frame("Sessions"), Garbled: index.Garbled}
	if from+limit < index.Len() {
		list.Next = from + limit
	}
	list.Rows, err = index.Rows(from, limit)
	return list, err
}

// sessionPage is a session's summary, and then its calls.
type sessionPage struct {
	frame
	Summary  *summary.Summary
	Sections []summary.Section
	// Turns holds the last turns, and Earlier counts the rest.
	Turns   []summary.Turn
	Earlier int64
	Calls   *timeline
}

func (s *Server) sessionPage(query url.Values) (*sessionPage, error) {
	index, err := summary.Load(s.store)
	if err != nil {
		return nil, err
	}
	sum, err := index.Summarize(query.Get("session"))
	if err != nil {
		return nil, err
	}
	earlier := max(len(sum.Turns)-shownTurns, 0)
	page := &sessionPage{frame: s.frame("Session"), Summary: sum, Sections: sum.Sections(shownItems), Turns: sum.Turns[earlier:], Earlier: int64(earlier)}
	if sum.Span.IsZero() {
		return page, nil
	}
	query.Set("session", sum.ID)
	page.Calls, err = s.timeline("/session", query, sum.Span, callsPerPage)
	return page, err
}

// outcomeTone returns the class that colours an outcome. A session with denied calls is never green.
func outcomeTone(outcome summary.Outcome, denied int64) string {
	switch outcome {
	case summary.Done:
		if denied > 0 {
			return "warn"
		}
		return "good"
	case summary.Running:
		return "live"
	case summary.Failed, summary.Killed:
		return "bad"
	case summary.Interrupted:
		return "warn"
	}
	return "own"
}
