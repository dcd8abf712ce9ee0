package dashboard

import (
	"net/url"
	"time"

	"marex/internal/records/audit"
	"marex/internal/records/usage"
)

const (
	shownModels   = 8
	shownSessions = 6
	shownCalls    = 8
)

// overview is the front page.
type overview struct {
	frame
	Report *usage.Report
	// Calls is the sum of all tools' metrics.
	Calls audit.ToolMetrics
	// CachedShare is the percentage of input that was read from the cache.
	CachedShare float64
	Days        dayChart
	Models      []bar
	Sessions    *sessionList
	Recent      *timeline
}

func (s *Server) overview(query url.Values) (*overview, error) {
	report, err := usage.Load(s.store)
	if err != nil {
		return nil, err
	}
	o := &overview{
		frame:       s.frame("Overview"),
		Report:      report,
		CachedShare: percent(report.Cached, report.Input),
		Days:        newDayChart(report.Days, query.Get("days"), time.Now()),
		Models:      modelBars(report.Models[:min(len(report.Models), shownModels)]),
		Sessions:    s.sessions(report.Sessions, 0, shownSessions),
	}
	for _, tool := range report.Tools {
		o.Calls.Calls += tool.Calls
		o.Calls.Refusals += tool.Refusals
	}
	o.Recent, err = s.timeline(url.Values{"token": {s.token}}, shownCalls)
	return o, err
}
