package dashboard

import (
	"fmt"
	"net/url"
	"strconv"

	"marex/internal/records/session"
	"marex/internal/records/usage"
)

const sessionsPerPage = 100

// sessionList is some of the sessions, newest first.
type sessionList struct {
	frame
	Rows []sessionRow
	// Next is the index of the first session after these, or 0 if there is none.
	Next int
}

type sessionRow struct {
	usage.Group
	Title string
}

func (s *Server) sessionsPage(query url.Values) (*sessionList, error) {
	from, err := strconv.ParseUint("0"+query.Get("from"), 10, 30)
	if err != nil {
		return nil, badRequest{fmt.Errorf("%q is not a place in the list", query.Get("from"))}
	}
	report, err := usage.Load(s.store)
	if err != nil {
		return nil, err
	}
	return s.sessions(report.Sessions, int(from), sessionsPerPage), nil
}

func (s *Server) sessions(all []usage.Group, from, limit int) *sessionList {
	list := &sessionList{frame: s.frame("Sessions")}
	if from+limit < len(all) {
		list.Next = from + limit
	}
	for _, group := range all[min(from, len(all)):min(from+limit, len(all))] {
		list.Rows = append(list.Rows, sessionRow{group, session.Title(s.store, group.Name)})
	}
	return list
}
