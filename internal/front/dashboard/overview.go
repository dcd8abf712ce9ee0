package dashboard

import (
	"net/url"
	"time"

	"marex/internal/records/audit"
	"marex/internal/records/summary"
	"marex/internal/records/usage"
)

const (
	shownModels   = 100
	shownSessions = 6
	shownCalls    = 8
)

// overview is the front page.
type overview struct {
	frame
	Report *usage.Report
	// Calls is the sum of all tools' metrics.
	Calls        audit.ToolMetrics
	SessionCount int64
	Days         period
	Cost, Tokens dayChart
	// Models has bars by cost, or by tokens if nothing has a cost.
	Models   []bar
	Sessions *sessionList
	Recent   *timeline
}

func (s *Server) overview(query url.Values) (*overview, error) {
	index, err := summary.Load(s.store)
	if err != nil {
		return nil, err
	}
	if index.UsageErr != nil {
		return nil, index.UsageErr
	}
	report := index.Usage
	o := &overview{frame: s.frame("Overview"), Report: report, SessionCount: int64(index.Len()), Days: newPeriod(report.Days, query.Get("days"), time.Now())}
	o.Cost, o.Tokens = o.Days.chart("Cost by day", cost()), o.Days.chart("Tokens by day", tokens())
	share := tokens()
	if report.Cost > 0 {
		share = cost()
	}
	o.Models = share.bars(usage.Top(report.Models, shownModels))
	for _, tool := range report.Tools {
		o.Calls.Calls += tool.Calls
		o.Calls.Refusals += tool.Refusals
		o.Calls.Denials += tool.Denials
	}
	if o.Sessions, err = s.sessions(index, 0, shownSessions); err != nil {
		return nil, err
	}
	o.Recent, err = s.timeline("/audit", url.Values{"token": {s.token}}, audit.Span{}, shownCalls)
	return o, err
}

// ToolLink returns the address of the list of a tool's calls. The metrics' row for invented tools has no filter of its own.
func (o *overview) ToolLink(tool string) string {
	query := url.Values{"token": {o.Token}}
	if tool != audit.OtherTools {
		query.Set("tool", tool)
	}
	return "/audit?" + query.Encode()
}
